# The published sizes. Completion defaults to EoRaS's training, which the other methods share unless
# their own papers say otherwise.
base: {method: mask-rcnn} # the detector that completion methods lean on
train: {validations: 10, val_frames: 500}
completion:
  crop: {size: 128, mask_size: 121, frames: 12}
  backbone: {blocks: [3, 4, 6, 3], width: 64, channels: 256, groups: 16, pretrained: timm/resnet50.tv_in1k}
  # The EoRaS authors' code holds the rate constant on MOVi. `lr_decay: epochs` gives their paper's decay.
  train: {epochs: 50, batch_size: 4, optimizer: adamw, lr: 1.0e-5, weight_decay: 5.0e-4, lr_decay: none, gamma: 0.95}
  prior: {steps: 20000, batch_size: 128, lr: 1.0e-3, lr_decay: cosine}
  heads:
    crop: {mask_size: 28}
  datasets:
    movi-b: {crop: &as-their-loaders {antialias: true}}
    movi-d: {crop: *as-their-loaders}
    kitti:
      crop: *as-their-loaders
      # Each of their 50 epochs passes over the training set twice.
      train: {lr: 1.0e-4, epochs: 100, lr_decay: epochs, gamma_epochs: 2}
