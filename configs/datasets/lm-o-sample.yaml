title: LM-O sample
description: 100 photos of LM-O's test set, one desk with eight objects; masks rendered again
sample_of: lm-o
origin: >-
  The photos and poses are those in yufu-wang/6D_Pose. The masks are not BOP's own: they were rendered from
  the poses, and are not published. They miss occluders that have no 3D model.
  So only the 404 objects whose visible area is within
  5% of BOP's have an amodal label, and the other 352 serve as neighbours.
labelled_by: poses by Brachmann et al. 2014, objects by Hinterstoisser et al. 2012
licence: CC BY-SA 4.0
counts_source: the sample's file
splits:
  test:
    annotations: [lm-o-sample/annotations.json]
    counts: {images: 100, instances: 756}
