all:
  model: {threshold: 0.4, open_threshold: 0.95} # chosen with the shipped weights, on validation data
  completion:
    crop: {size: 64, mask_size: 64, frames: 1, augment: true}
# The schedules are read only with `model.weights=tuned` or `scratch`.
mini:
  completion:
    train: {steps: 3400, batch_size: 16, lr: 5.0e-3, warmup_steps: 50}
# At the rates for training from scratch, a few scenes would wreck the shipped weights.
tuning:
  train: {lr: 1.0e-4}
paper:
  completion:
    train:
      steps: 60000
      epochs: null
      batch_size: 32
      lr: 4.0e-3
      weight_decay: 0.05
      decay_norm_layers: false
      warmup_steps: 200
      lr_decay: cosine
      clip_norm: 1.0
