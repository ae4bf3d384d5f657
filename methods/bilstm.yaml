smoke:
  model: {dim: 8}
  completion:
    crop: {frames: 3}

mini:
  model: {dim: 48, decoder_width: 24, norm_per_step: false, quick_start: true}
  completion:
    crop: {mask_size: 41, frames: 4}
    train: {steps: 2600, batch_size: 8}

# The paper gives one schedule, and calls this baseline a variant of EoRaS.
paper:
  completion:
    crop: {size: 128, mask_size: 121, frames: 12, augment: false}
    backbone: {pretrained: timm/resnet50.tv_in1k}
    train: {epochs: 50, batch_size: 4, optimizer: adamw, lr: 1.0e-5, weight_decay: 5.0e-4, lr_decay: epochs, gamma: 0.95}
    datasets:
      movi-b: {model: &released {released_paste: true}}
      movi-d: {model: *released}
      kitti: {model: *released, train: {lr: 1.0e-4}}
