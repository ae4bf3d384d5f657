title: YCB-Video
description: hand-held videos of household objects on tables, 21 classes, in BOP's layout
labelled_by: poses by Xiang et al. 2018; masks rendered by BOP
licence: MIT (as third parties report it)
downloads:
  - what: the test videos, with every frame
    url: https://huggingface.co/datasets/bop-benchmark/ycbv/resolve/5c2c4aa229800355648cd268040aa814f8dc94f0/ycbv_test_all.zip
    size: 14969383039
    sha256: fea2ab5f18aba1857acd320827cec10d9dbf258e4940ea4b52f5dd51cb2356a7
    gives: [ycbv/test]
  - what: the training videos; fetch ycbv_train_real.zip and .z01, and join them with `zip -s0`
    url: https://huggingface.co/datasets/bop-benchmark/ycbv
    size: 75723114327
    by_hand: true
    file: ycbv_train_real_joined.zip
    gives: [ycbv/train_real]
counts_source: BOP's description, from memory
splits:
  train:
    annotations: [ycbv/train_real]
    counts: {videos: 80}
    at_least: {images: 50000}
  test: # BOP's shorter test set skips most frames, so it is no video
    annotations: [ycbv/test]
    counts: {videos: 12}
    at_least: {images: 10000}
