description: street photos, 7 classes; the 2019 labels that AISFormer's tables use
licence: none found for the annotations; KITTI's images are CC BY-NC-SA 3.0 (from memory, not checked)
downloads:
  - what: instances_train.json and instances_val.json, from the KINS authors
    url: https://github.com/qqlu/Amodal-Instance-Segmentation-through-KINS-Dataset
  - what: the left colour images of KITTI's object benchmark (link not checked)
    url: https://www.cvlibs.net/datasets/kitti/eval_object.php
counts_source: the AISFormer paper; KINS's author says 7,475 training images
splits:
  train:
    annotations: [KINS/instances_train.json]
    images: KINS/training/image_2
    counts: {images: 7474, instances: 95311}
  test:
    annotations: [KINS/instances_val.json]
    images: KINS/testing/image_2
    counts: {images: 7517, instances: 92492}
