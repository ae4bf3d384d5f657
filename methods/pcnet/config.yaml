smoke:
  model: {widths: [4, 8, 8], confine: true}
  completion:
    crop: {size: 16, mask_size: 16, frames: 1, augment: true}
mini:
  # At 32 pixels a threshold of 0.2 would put a halo round the whole mask, hence `confine`.
  model: {widths: [12, 24, 48, 64, 64], confine: true, precise_crops: true}
  completion:
    crop: {size: 32, mask_size: 32, frames: 1, augment: true}
    train: {steps: 3000, batch_size: 16, lr: 3.0e-3}
paper:
  completion:
    crop: {size: 256, mask_size: 256, frames: 1, augment: true}
    train:
      steps: 32000
      epochs: null
      batch_size: 256
      device_batch: 32 # the authors ran eight GPUs, each with its own BatchNorm statistics
      optimizer: sgd
      lr: 1.0e-3
      momentum: 0.9
      weight_decay: 1.0e-4
      lr_decay: none
    datasets:
      kins: {model: {class_numbers: [1, 2, 4, 5, 6, 7, 8]}} # the file's class ids
      cocoa: &cocoa
        model: {use_category: false}
        train: {steps: 56000, lr_decay: milestones, milestones: [32000, 48000], gamma: 0.1}
      cocoa-cls: *cocoa
