all:
  # The method is given the true visible mask, and its decoder has no skip connection to copy it through.
  completion: {post: true-visible}
smoke:
  model: {width: 2, dim: 8}
  completion:
    crop: {size: 16, mask_size: 16, aspect: 2, frames: 3}
mini:
  model: {width: 12, dim: 128, margin: 2.0}
  completion:
    crop: {size: 32, mask_size: 32, frames: 8}
    train: {steps: 2300, batch_size: 4, lr: 1.0e-3}
    datasets:
      # Vehicles need the published wide patch. A step costs more, so there are fewer.
      street: {model: {margin: 1.5}, crop: {aspect: 2}, train: {steps: 1900}}
paper:
  completion:
    crop: {size: 64, mask_size: 64, aspect: 2, frames: 24, augment: false}
    train:
      epochs: 50
      batch_size: 8
      optimizer: adam
      lr: 1.0e-4
      weight_decay: 0.0
      lr_decay: epochs
      gamma: 0.5
      gamma_epochs: 20
    datasets:
      kitti: {crop: {frames: 30}}
