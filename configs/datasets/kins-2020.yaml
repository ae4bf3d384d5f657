description: KINS with the 2020 labels, which aistron uses
licence: none found for the annotations; KITTI's images are CC BY-NC-SA 3.0 (from memory, not checked)
downloads:
  - what: update_train_2020.json and update_test_2020.json, from the KINS authors
    url: https://github.com/qqlu/Amodal-Instance-Segmentation-through-KINS-Dataset
  - what: the left colour images of KITTI's object benchmark (link not checked)
    url: https://www.cvlibs.net/datasets/kitti/eval_object.php
counts_source: the AISFormer paper, for the same photos
splits:
  train:
    annotations: [KINS/update_train_2020.json]
    images: KINS/training/image_2
    counts: {images: 7474}
  test:
    annotations: [KINS/update_test_2020.json]
    images: KINS/testing/image_2
    counts: {images: 7517}
