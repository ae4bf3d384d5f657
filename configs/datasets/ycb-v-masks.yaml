title: YCB-V masks
description: every third keyframe of YCB-Video's 12 test videos, without photos; 10 videos are scored
sample_of: ycb-v
origin: >-
  The masks are not BOP's own, and are not published. They were rendered from the poses in
  DLR-RM/3DObjectTracking and the meshes in carlocolizzi/YCB-Video_Augmented_Dataset.
labelled_by: poses and meshes by Xiang et al. 2018
licence: MIT (as third parties report it)
counts_source: the sample's files
splits:
  val:
    annotations: [ycb-v-masks/val.json]
    photos: 0
    counts: {images: 208, instances: 964}
  test:
    annotations: [ycb-v-masks/test.json]
    photos: 0
    counts: {images: 779, instances: 3729}
