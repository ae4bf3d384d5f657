smoke: {model: {width: 8, convs: 1, tower_width: 8, tower_convs: 2, tower_features: 16}}
mini:
  completion: {model: {width: 24, convs: 2, tower_width: 32, tower_convs: 2, tower_features: 128}}
  detection: {model: {width: 32, tower_width: 32, tower_features: 384}}
paper:
  model: {occluded_weight: 6.0}  # of the config that its author names for the published numbers
  detection:
    datasets:
      # The authors' schedule, with one image on each of eight GPUs.
      # The other datasets' rows were retrained by AISFormer's authors.
      kins: &kins {train: {batch_size: 8, device_batch: 1, lr: 2.0e-2, steps: 24000, milestones: [20000, 22000]}}
      kins-2020: *kins
