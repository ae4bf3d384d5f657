smoke: {model: {width: 8, convs: 1}}
mini: {model: {width: 32}}
paper:
  detection:
    datasets:
      # The published rows are those of VRSP-Net's authors.
      d2sa: {train: {batch_size: 3, lr: 1.0e-2}}
      cocoa-cls: {model: {convs: 12}, train: {milestones: [8000]}}
