title: COCOA
description: COCO photos, things and stuff, no classes
licence: COCO's annotations are CC BY 4.0, and its photos keep their Flickr terms
downloads:
  - what: the labels, which Wakeupbuddy/amodalAPI links to; access is reported to be on request
    url: https://drive.google.com/uc?id=0B8e3LNo7STslZURoTzhhMFpCelE
    by_hand: true
    file: annotations.tar.gz
    gives: [COCOA/annotations]
  - what: COCO's 2014 training photos
    url: http://images.cocodataset.org/zips/train2014.zip
    size: 13510573713
    sha256: ede4087e640bddba550e090eae701092534b554b42b05ac33f0300b984b31775
    gives: [COCOA/train2014]
  - what: COCO's 2014 validation photos
    url: http://images.cocodataset.org/zips/val2014.zip
    size: 6645013297
    sha256: fe9be816052049c34717e077d9e34aa60814a55679f804cd043e3cbee3b9fde0
    gives: [COCOA/val2014]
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
