title: COCOA-cls heavy
description: the 543 objects of COCOA-cls's test set that are at least 30% hidden, without photos
sample_of: cocoa-cls
origin: A third party's two excerpts of COCOA-cls, joined. The other 1,040 objects serve as neighbours.
labelled_by: Zhu et al. 2017, with classes by Follmann et al. 2019
licence: COCO's annotations are CC BY 4.0
downloads:
  - what: the heavily hidden objects
    url: https://raw.githubusercontent.com/YN24601/Occluded-Object-Detection-using-Neural-Networks-BCNet-/c5a48cf85ef859c6ed376e55fb3544506a8f79d7/data/cocoa-cls/annotations/COCOA_val_occluded_30.json
    size: 1074941
    sha256: d13ed581836967cd8b4546f95debdc65f70c40df1b5a6a327322f52edaee0c5e
    gives: [cocoa-cls-heavy/parts/occluded.json]
  - what: all objects' visible masks
    url: https://raw.githubusercontent.com/YN24601/Occluded-Object-Detection-using-Neural-Networks-BCNet-/c5a48cf85ef859c6ed376e55fb3544506a8f79d7/data/cocoa-cls/annotations/cocoa_val2014_visible_eval.json
    size: 2912141
    sha256: 8ca2bec5ba5a97a8f3bcbd6f60c40d3e6b68ed1a4d57752f6e12c3bae695b241
    gives: [cocoa-cls-heavy/parts/visible.json]
counts_source: the sample's file
splits:
  test:
    annotations: [cocoa-cls-heavy/annotations.json]
    photos: 0
    counts: {images: 337, instances: 1583}
