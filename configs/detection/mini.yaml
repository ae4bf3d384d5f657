# A small detector trained from scratch. Every head gets the same steps.
detector:
  backbone: resnet-small
  conventions: mmdet
  empty_images: true
  channels: 32
  roi_size: 8
  roi_samples: 1
  box_width: 128
  short_sides: []
  test_short_side: null
  max_long_side: 256
  anchor_scale: 4
  train_proposals: [60, 60]
  test_proposals: [100, 50]
  rois: 32
  positive_share: 0.5
  box_weight: 0.3
  mask_rois: 8
  max_detections: 30
train:
  steps: 3000
  batch_size: 4
  optimizer: adamw
  lr: 3.0e-3
  weight_decay: 0.05
  decay_norm_layers: false
  warmup_steps: 100
  lr_decay: cosine
  clip_norm: 5.0
prior: {steps: 600, batch_size: 64, optimizer: adam, lr: 3.0e-3, lr_decay: cosine}
