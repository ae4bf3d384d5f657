# Seconds a run. It proves the wiring, and is never a result.
base: {method: mask-rcnn} # the detector that completion methods lean on
completion:
  crop: {size: 32, mask_size: 16, augment: true}
  backbone: {blocks: [1, 1], width: 8, channels: 16, groups: 4}
  train: {steps: 3, batch_size: 2}
  prior: {steps: 3, batch_size: 8}
