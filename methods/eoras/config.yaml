all:
  completion:
    # Read only with `geometry: released`. A generated set takes those of the set that it stands in for.
    datasets:
      movi-d: &tilted {model: {released_tilt: 7.543807}}
      orbit-complex: *tilted
      kitti: &pixels {model: {released_camera: kitti}}
      street: *pixels

smoke:
  model: {dim: 8, heads: 2, layers: 1, hidden: 16, bev_cells: 8, bev_heights: 2, bev_width: 4}
  completion:
    crop: {frames: 3}

mini:
  model:
    dim: 48
    heads: 2
    layers: 1
    hidden: 96
    dropout: 0.0
    bev_cells: 16
    bev_width: 8
    decoder_width: 24
    norm_per_step: false
    quick_start: true
  completion:
    crop: {mask_size: 41, frames: 4}
    train: {steps: 1700, batch_size: 8}

# The crops and the schedule are the tier's, in configs/tiers/paper.yaml, so that its rivals share them.
paper:
  model: {copy_layers: true, released_targets: true}
  completion:
    crop: {antialias: true}
    datasets:
      movi-b: {model: &released {geometry: released, released_paste: true}}
      movi-d: {model: *released}
      kitti: {model: *released}
