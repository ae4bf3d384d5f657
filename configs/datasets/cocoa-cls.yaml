title: COCOA-cls
description: COCO photos, COCO's 80 classes
origin: The labels are a third party's copy, like those that AISFormer links to. They were not compared with MVTec's.
labelled_by: Zhu et al. 2017, with classes by Follmann et al. 2019
licence: COCO's annotations are CC BY 4.0, and its photos keep their Flickr terms
downloads:
  - what: the training labels
    url: https://raw.githubusercontent.com/YN24601/Occluded-Object-Detection-using-Neural-Networks-BCNet-/c5a48cf85ef859c6ed376e55fb3544506a8f79d7/data/cocoa-cls/annotations/COCO_amodal_train2014_with_classes.json
    git_blob: b694293c506ab111e8e5f93b80aa2c6ce4f1203d
    gives: [COCOA/COCOA_annotations_detectron/COCO_amodal_train2014_with_classes.json]
  - what: the test labels
    url: https://raw.githubusercontent.com/YN24601/Occluded-Object-Detection-using-Neural-Networks-BCNet-/c5a48cf85ef859c6ed376e55fb3544506a8f79d7/data/cocoa-cls/annotations/COCO_amodal_val2014_with_classes.json
    git_blob: 0c69f0556577a56ad70338d7a54973c7745f7845
    gives: [COCOA/COCOA_annotations_detectron/COCO_amodal_val2014_with_classes.json]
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
