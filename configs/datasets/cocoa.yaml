description: COCO photos, things and stuff, no classes
licence: COCO's annotations are reported as CC BY 4.0; the photos keep their Flickr terms
downloads:
  - what: the COCOA annotations of Zhu et al., which the PCNet authors' instructions link to
    url: https://github.com/XiaohangZhan/deocclusion
  - what: COCO's 2014 train and val images (link not checked)
    url: https://cocodataset.org/#download
counts_source: a third party's dataset loader
splits:
  train:
    annotations: [COCOA/annotations/COCO_amodal_train2014.json]
    images: COCOA/train2014
    counts: {images: 2500}
  test: # the validation file, as for COCOA-cls; COCO_amodal_test2014.json opens by its path
    annotations: [COCOA/annotations/COCO_amodal_val2014.json]
    images: COCOA/val2014
    counts: {images: 1323}
