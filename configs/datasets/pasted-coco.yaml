description: objects of 542 COCO photos laid over each other; pasted, not real occlusion
origin: >-
  Made on first use by `data paste`'s code from two small sets of COCO photos. coco128 is
  developer0hye/COCO128. coco-more joins 415 others from Obmutescence/COCO-MINI, zzowenzz/COCO_Tiny and
  lizhogn/tiny_coco_dataset. None of the photos used is in `cocoa-sample`, but they were not compared with
  the whole of COCOA. `amodalbench data paste` makes such a set from any COCO file.
labelled_by: COCO's annotators drew the outlines; what hides what follows from the pasting
licence: COCO's annotations are reported as CC BY 4.0; the photos keep their Flickr terms
downloads:
  - what: coco128
    url: https://github.com/developer0hye/COCO128
pasting:
  sources:
    coco128/instances_train2017.json: coco128/images
    coco-more/instances.json: coco-more/images
  photos: 542
  count: 2000
  size: 256
  seed: 0
  without: [000000000544.jpg] # it is in COCOA-cls's test set
