title: D2SA
description: groceries on a table, 60 classes
licence: CC BY-NC-SA 4.0 (as third parties report it)
downloads:
  - what: the labels
    url: https://www.mydrive.ch/shares/39000/993e79a47832a8ea7208a14d8b277c35/download/420938643-1629954673/d2s_amodal_annotations_v1.tar.xz
    size: 15300000 # rounded
    gives:
      - D2SA/d2s_amodal_annotations_v1/D2S_amodal_training_rot0.json
      - D2SA/d2s_amodal_annotations_v1/D2S_amodal_augmented.json
      - D2SA/d2s_amodal_annotations_v1/D2S_amodal_validation.json
  - what: the photos, whose server is reported to answer only browsers
    url: https://www.mydrive.ch/shares/39000/993e79a47832a8ea7208a14d8b277c35/download/420939124-1629954676/d2s_amodal_images_v1.tar.xz
    size: 4200000000 # rounded
    by_hand: true
    gives: [D2SA/d2s_amodal_images_v1/images]
counts_source: a third party's notes on the files
splits:
  train:
    annotations:
      - D2SA/d2s_amodal_annotations_v1/D2S_amodal_training_rot0.json
      - D2SA/d2s_amodal_annotations_v1/D2S_amodal_augmented.json
    images: D2SA/d2s_amodal_images_v1/images
    counts: {images: 2000, instances: 13066}
  test: # the official test set has no public labels, so papers test on the validation set
    annotations: [D2SA/d2s_amodal_annotations_v1/D2S_amodal_validation.json]
    images: D2SA/d2s_amodal_images_v1/images
    counts: {images: 3600, instances: 15654}
