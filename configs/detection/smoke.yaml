# Enough to prove the wiring, and no more.
detector:
  backbone: resnet-small
  conventions: mmdet
  empty_images: true
  channels: 16
  roi_size: 8
  box_width: 16
  short_sides: []
  test_short_side: null
  max_long_side: 128
  anchor_scale: 4
  train_proposals: [20, 20]
  test_proposals: [10, 5]
  rois: 8
  positive_share: 0.5
  min_score: 0.0  # an untrained detector still gives its mask head something to do
  max_detections: 4
train: {steps: 2, batch_size: 2}
prior: {steps: 2, batch_size: 8}
