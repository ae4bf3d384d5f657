smoke: {model: {width: 8, convs: 1}}
mini: {model: {width: 32}}
paper:
  detection:
    datasets:
      d2sa: {train: {batch_size: 3, lr: 1.0e-2}}
      cocoa-cls: {model: {convs: 12}, train: {steps: 10000, milestones: [8000]}}
