title: MOViD-A
description: rendered videos of scanned objects, from C2F-Seg
licence: none found
downloads:
  - what: the C2F-Seg authors' release
    url: https://data.dgl.ai/dataset/C2F-Seg/MOViD_A.tar
    gives: [MOViD_A/train, MOViD_A/test, MOViD_A/train_instance.txt, MOViD_A/test_instance.txt]
splits:
  train:
    annotations: [MOViD_A/train]
    also: [MOViD_A/train_instance.txt]
    at_least: {videos: 50}
  test:
    annotations: [MOViD_A/test]
    also: [MOViD_A/test_instance.txt]
    at_least: {videos: 20}
