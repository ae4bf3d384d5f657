smoke:
  # `boundary` is on so that the gate covers it.
  model: {widths: [4, 8, 8], confine: true, boundary: true, boundary_kernel: 3, min_sigma: 1.0e-2}
  completion:
    crop: {size: 16, mask_size: 16, frames: 1, augment: true}
mini:
  model: {widths: [12, 24, 48, 64, 64], confine: true, precise_crops: true, boundary_kernel: 3, min_sigma: 1.0e-2}
  completion:
    crop: {size: 32, mask_size: 32, frames: 1, augment: true}
    train: {steps: 3000, batch_size: 16, lr: 3.0e-3}
paper:
  completion:
    crop: {size: 256, mask_size: 256, frames: 1, augment: true}
    train:
      steps: 32000
      epochs: null
      batch_size: 64
      device_batch: 32 # the authors ran two GPUs, each with its own BatchNorm statistics
      optimizer: sgd
      lr: 1.0e-3
      momentum: 0.9
      weight_decay: 1.0e-4
      lr_decay: none
    datasets:
      kins: {model: {class_numbers: [1, 2, 4, 5, 6, 7, 8]}} # the file's class ids
      cocoa: &cocoa
        model: {use_category: false, order_threshold: 0.5, amodal_threshold: 0.5}
        train: {steps: 56000, lr_decay: milestones, milestones: [32000, 48000], gamma: 0.1}
      cocoa-cls: *cocoa
