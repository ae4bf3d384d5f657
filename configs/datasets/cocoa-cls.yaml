description: COCO photos, COCO's 80 classes
licence: COCO's annotations are reported as CC BY 4.0; the photos keep their Flickr terms
downloads:
  - what: the COCOA-cls annotations of Follmann et al., which section 2.3 of AISFormer's README links to
    url: https://github.com/UARK-AICV/AISFormer
  - what: COCO's 2014 train and val images (link not checked)
    url: https://cocodataset.org/#download
counts_source: a third party's converted copy; the AISFormer paper says 2,476 training images
splits:
  train:
    annotations: [COCOA/COCOA_annotations_detectron/COCO_amodal_train2014_with_classes.json]
    images: COCOA/train2014
    counts: {images: 2276, instances: 6763}
  test:
    annotations: [COCOA/COCOA_annotations_detectron/COCO_amodal_val2014_with_classes.json]
    images: COCOA/val2014
    counts: {images: 1223, instances: 3799}
