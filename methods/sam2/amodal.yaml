all:
  crop: {frames: 1, augment: false} # mirrored frames would double the cost of encoding
  train: {lr: 3.0e-4, lr_decay: cosine, weight_decay: 1.0e-2, clip_norm: 1.0}
smoke:
  model: {size: 32, train_size: 32, tiny: true}
mini:
  # Most of the encoder's attention windows are 224 pixels wide, so other sizes pay for padding.
  model: {size: 448, train_size: 224}
  crop: {size: 192, mask_size: 96}
  train: {scenes: 600, steps: 1500, batch_size: 8, warmup_steps: 20, validations: 2, val_frames: 16}
  datasets:
    orbit-simple: &videos
      model: {size: 224}
      crop: {size: 160, mask_size: 80}
      train: {scenes: 25, steps: 500}
    orbit-complex: *videos
    street: *videos
    tabletop:
      <<: *videos
      train: {scenes: 200, steps: 500}
paper:
  crop: {size: 512, mask_size: 256}
  train: {steps: 20000, epochs: null, batch_size: 32, lr: 1.0e-4, warmup_steps: 250}
