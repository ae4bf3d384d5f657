description: 5 photos of COCOA's validation set, things and stuff
sample_of: cocoa
origin: The demo data of XiaohangZhan/deocclusion, joined into one file with an `images` list.
labelled_by: Zhu et al. 2017
licence: COCO's annotations are reported as CC BY 4.0; the photos keep their Flickr terms
downloads:
  - what: the demo's photos and regions
    url: https://github.com/XiaohangZhan/deocclusion
counts_source: the sample's file
splits:
  test:
    annotations: [cocoa/COCO_amodal_val2014.excerpt.json]
    images: cocoa/val2014
    counts: {images: 5, instances: 48}
