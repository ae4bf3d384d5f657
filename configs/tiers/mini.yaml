# Minutes a run on one core, from scratch, with every mechanism kept.
base: {method: mask-rcnn} # the detector that completion methods lean on
train: {validations: 4, val_frames: 32}
completion:
  crop: {size: 48, mask_size: 32, augment: true}
  backbone: {blocks: [1, 1, 1], width: 16, channels: 32, groups: 4}
  train:
    steps: 3000
    batch_size: 32
    lr: 3.0e-3
    weight_decay: 1.0e-2
    warmup_steps: 100
    lr_decay: cosine
    clip_norm: 1.0
  prior: {steps: 600, batch_size: 64, lr: 3.0e-3, lr_decay: cosine}
  heads:
    crop: {mask_size: 16}
    train: {steps: 3400, batch_size: 16}
