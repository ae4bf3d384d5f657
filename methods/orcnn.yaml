smoke: {model: {width: 8, convs: 1}}
mini: {model: {width: 32}}
paper:
  detection:
    # The published rows are those of VRSP-Net's authors.
    detector: {rois: 256}
    datasets:
      kins: &kins {train: {milestones: [40000, 44000]}}
      kins-2020: *kins
