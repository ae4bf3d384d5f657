# The schedules of AISFormer's authors. `Detector`'s defaults are their architecture.
detector:
  backbone: resnet50
train:
  optimizer: sgd
  momentum: 0.9
  weight_decay: 1.0e-4
  decay_norm_layers: false
  warmup_steps: 1000
  warmup_factor: 0.001
  lr_decay: milestones
  gamma: 0.1
  # KINS's, which also serve a dataset that has none of its own below.
  steps: 48000
  milestones: [30000, 40000]
  batch_size: 1
  lr: 0.0025
# No schedule is published for the shape priors: this one is ours.
prior: {steps: 10000, batch_size: 256, optimizer: adam, lr: 1.0e-3, lr_decay: cosine}
datasets:
  kins: &kins
    detector: {max_long_side: 3000}
  kins-2020: *kins
  d2sa:
    detector: {short_sides: [640, 672, 704, 736, 768, 800], occluder_boxes: amodal}
    train: {steps: 70000, milestones: [40000, 60000], batch_size: 2, lr: 0.005}
  cocoa-cls:
    # The authors started from a COCO detector: save one under this name in the data folder.
    detector:
      short_sides: [640, 672, 704, 736, 768, 800]
      occluder_boxes: amodal
      start_from: detector
      pretrained: coco-detector.pth
    # The paper's 10,000 steps; the released config says 20,000, with the same milestones.
    train: {steps: 10000, milestones: [5000, 8000], batch_size: 2, lr: 0.0005}
