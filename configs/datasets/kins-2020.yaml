title: KINS 2020
description: KINS with the 2020 labels, which aistron uses
licence: none found for the annotations; KITTI's images are CC BY-NC-SA 3.0
downloads:
  - what: update_train_2020.json, from the KINS authors' folder
    url: https://drive.google.com/drive/folders/1FuXz1Rrv5rrGG4n7KcQHVWKvSyr3Tkyo
    by_hand: true
    file: update_train_2020.json
    gives: [KINS/update_train_2020.json]
  - what: update_test_2020.json, from the KINS authors' folder
    url: https://drive.google.com/drive/folders/1FuXz1Rrv5rrGG4n7KcQHVWKvSyr3Tkyo
    by_hand: true
    file: update_test_2020.json
    gives: [KINS/update_test_2020.json]
  - what: KITTI's left colour images, from its public bucket; KITTI's website asks for a login
    url: https://s3.eu-central-1.amazonaws.com/avg-kitti/data_object_image_2.zip
    size: 12569945557
    sha256: 351c5a2aa0cd9238b50174a3a62b846bc5855da256b82a196431d60ff8d43617
    gives: [KINS/training, KINS/testing]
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
