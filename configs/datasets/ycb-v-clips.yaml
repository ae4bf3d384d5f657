title: YCB-V clips
description: the first 20 frames of five of YCB-Video's videos, with photos and little motion
sample_of: ycb-v
origin: >-
  The photos, poses and meshes are those in carlocolizzi/YCB-Video_Augmented_Dataset. The masks were rendered
  from them, and are not published. The visible ones match the set's label images at an IoU of 0.997.
labelled_by: poses and meshes by Xiang et al. 2018
licence: MIT (as third parties report it)
counts_source: the sample's file
splits:
  test:
    annotations: [ycb-v-clips/annotations.json]
    counts: {images: 100, instances: 440}
