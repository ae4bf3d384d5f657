title: COCOA sample
description: 5 photos of COCOA's validation set, things and stuff
sample_of: cocoa
origin: The demo data of XiaohangZhan/deocclusion, joined into one file with an `images` list.
labelled_by: Zhu et al. 2017
licence: COCO's annotations are CC BY 4.0, and its photos keep their Flickr terms
downloads:
  - what: the regions of photo 188819
    url: https://raw.githubusercontent.com/XiaohangZhan/deocclusion/ac543f9a54f4cb8baf0774bdb5f8638eadf8b57c/demos/demo_data/COCOA/1.json
    size: 6761
    sha256: faa42c62d6de062d73b63a58f6afa597b952b4a984d7e27f42d0bc1e04e74ae8
    gives: [cocoa/parts/1.json]
  - what: photo 188819
    url: https://raw.githubusercontent.com/XiaohangZhan/deocclusion/ac543f9a54f4cb8baf0774bdb5f8638eadf8b57c/demos/demo_data/COCOA/1.jpg
    size: 146248
    sha256: e48554dd13b3c7845a29e71869b1f5afd663b64249b83d7ba29e6907093eef88
    gives: [cocoa/val2014/COCO_val2014_000000188819.jpg]
  - what: the regions of photo 343254
    url: https://raw.githubusercontent.com/XiaohangZhan/deocclusion/ac543f9a54f4cb8baf0774bdb5f8638eadf8b57c/demos/demo_data/COCOA/2.json
    size: 20296
    sha256: c3d721f64a9ed9754a055cf821ced1971ed2f729e522f0517cae15243e946261
    gives: [cocoa/parts/2.json]
  - what: photo 343254
    url: https://raw.githubusercontent.com/XiaohangZhan/deocclusion/ac543f9a54f4cb8baf0774bdb5f8638eadf8b57c/demos/demo_data/COCOA/2.jpg
    size: 140438
    sha256: 4853aff4e9c5e398a664799056513b2d50cc1ec29f2dc3cb7bc4937c327b13e2
    gives: [cocoa/val2014/COCO_val2014_000000343254.jpg]
  - what: the regions of photo 6608
    url: https://raw.githubusercontent.com/XiaohangZhan/deocclusion/ac543f9a54f4cb8baf0774bdb5f8638eadf8b57c/demos/demo_data/COCOA/3.json
    size: 24243
    sha256: 3bccc31529f4e0d914e0e4d8c9388ab1a093d674c5a6a64b4da0488e104db70f
    gives: [cocoa/parts/3.json]
  - what: photo 6608
    url: https://raw.githubusercontent.com/XiaohangZhan/deocclusion/ac543f9a54f4cb8baf0774bdb5f8638eadf8b57c/demos/demo_data/COCOA/3.jpg
    size: 204055
    sha256: 3f0f71662b26236f82f9732fd362915dd1f1918fb578a475ca240d1113b5ad01
    gives: [cocoa/val2014/COCO_val2014_000000006608.jpg]
  - what: the regions of photo 328805
    url: https://raw.githubusercontent.com/XiaohangZhan/deocclusion/ac543f9a54f4cb8baf0774bdb5f8638eadf8b57c/demos/demo_data/COCOA/4.json
    size: 24028
    sha256: f7e4bade2610d4769e2713bdcd7b2afa6ee2e911ab1216ddaab4f262f52d0beb
    gives: [cocoa/parts/4.json]
  - what: photo 328805
    url: https://raw.githubusercontent.com/XiaohangZhan/deocclusion/ac543f9a54f4cb8baf0774bdb5f8638eadf8b57c/demos/demo_data/COCOA/4.jpg
    size: 68835
    sha256: 3cc50604804e8df44d96b803cc5a84d5edee9a663c2e0ebc64abd02f566d0c5a
    gives: [cocoa/val2014/COCO_val2014_000000328805.jpg]
  - what: the regions of photo 200752
    url: https://raw.githubusercontent.com/XiaohangZhan/deocclusion/ac543f9a54f4cb8baf0774bdb5f8638eadf8b57c/demos/demo_data/COCOA/5.json
    size: 20265
    sha256: 9086a0f25cab2b1484a129df35164da335f330e17fc9dc788bf3cec1dcff12af
    gives: [cocoa/parts/5.json]
  - what: photo 200752
    url: https://raw.githubusercontent.com/XiaohangZhan/deocclusion/ac543f9a54f4cb8baf0774bdb5f8638eadf8b57c/demos/demo_data/COCOA/5.jpg
    size: 163552
    sha256: 0b48970c451e8068cf78571d1e12dfd41546c5db0d7969d74a940a3e02a9c994
    gives: [cocoa/val2014/COCO_val2014_000000200752.jpg]
counts_source: the sample's file
splits:
  test:
    annotations: [cocoa/COCO_amodal_val2014.excerpt.json]
    images: cocoa/val2014
    counts: {images: 5, instances: 48}
