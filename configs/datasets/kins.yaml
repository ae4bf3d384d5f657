title: KINS
description: street photos, 7 classes; the 2019 labels that AISFormer's tables use
licence: none found for the annotations; KITTI's images are CC BY-NC-SA 3.0
downloads:
  - what: the training labels
    url: https://raw.githubusercontent.com/qqlu/Amodal-Instance-Segmentation-through-KINS-Dataset/052a548c585ddc60ff5188cfe2345343903daf73/instances_train.json
    git_blob: e1fec28b9093edd7ba4e5fcee97df528497fefc7
    gives: [KINS/instances_train.json]
  - what: the test labels
    url: https://raw.githubusercontent.com/qqlu/Amodal-Instance-Segmentation-through-KINS-Dataset/052a548c585ddc60ff5188cfe2345343903daf73/instances_val.json
    git_blob: 7438a4677814710965c90a06a10eb623d07b00e8
    gives: [KINS/instances_val.json]
  - what: KITTI's left colour images, from its public bucket; KITTI's website asks for a login
    url: https://s3.eu-central-1.amazonaws.com/avg-kitti/data_object_image_2.zip
    size: 12569945557
    sha256: 351c5a2aa0cd9238b50174a3a62b846bc5855da256b82a196431d60ff8d43617
    gives: [KINS/training, KINS/testing]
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
