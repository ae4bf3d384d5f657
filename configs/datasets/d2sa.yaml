description: groceries on a table, 60 classes
licence: CC BY-NC-SA 4.0 (from memory, not checked)
downloads:
  - what: the amodal images and amodal annotations of MVTec D2S (link not checked)
    url: https://www.mvtec.com/company/research/datasets/mvtec-d2s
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
