smoke:
  model: {widths: [4, 8, 8], confine: true, boundary: true, boundary_kernel: 3} # so that the gate covers it
  completion:
    crop: {size: 16, mask_size: 16, frames: 1, augment: true}
mini:
  model: {widths: [12, 24, 48, 64, 64], confine: true, boundary_kernel: 3}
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
