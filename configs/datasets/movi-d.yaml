title: MOVi-D
description: rendered videos of scanned objects, orbiting camera
licence: that of Kubric's MOVi, which its README does not name
downloads:
  - what: the EoRaS authors' release
    url: https://data.dgl.ai/dataset/EoRas/MOVi-D.tar.gz
    gives: [movid_bev/train, movid_bev/test]
splits:
  train:
    annotations: [movid_bev/train]
    at_least: {videos: 50}
  test:
    annotations: [movid_bev/test]
    at_least: {videos: 20}
