description: hand-held videos of household objects on tables, 21 classes, in BOP's layout
labelled_by: poses by Xiang et al. 2018; masks rendered by BOP
licence: MIT (from memory, not checked)
downloads:
  - what: ycbv_test_all.zip and ycbv_train_real.zip, unpacked into ycbv/ (link and names not checked)
    url: https://huggingface.co/datasets/bop-benchmark/ycbv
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
