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
  model: {released_targets: true}
  completion:
    crop: {antialias: true}
    datasets:
      movi-b: {model: &released {released_paste: true}}
      movi-d: {model: *released}
      kitti: {model: *released}
