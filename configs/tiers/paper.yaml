# The published sizes. Completion defaults to EoRaS's training, which the other methods share unless
# their own papers say otherwise.
base: {method: mask-rcnn} # the detector that completion methods lean on
train: {validations: 10, val_frames: 500}
completion:
  crop: {size: 128, mask_size: 121, frames: 12}
  backbone: {blocks: [3, 4, 6, 3], width: 64, channels: 256, groups: 16, pretrained: timm/resnet50.tv_in1k}
  train: {epochs: 50, batch_size: 4, optimizer: adamw, lr: 1.0e-5, weight_decay: 5.0e-4, lr_decay: epochs, gamma: 0.95}
  prior: {steps: 20000, batch_size: 128, lr: 1.0e-3, lr_decay: cosine}
  heads:
    crop: {mask_size: 28}
  datasets:
    kitti:
      crop: {antialias: true} # as the EoRaS authors' KITTI loader
      train: {lr: 1.0e-4}
