title: MOVi-B
description: rendered videos of regular shapes, orbiting camera
licence: that of Kubric's MOVi, which its README does not name; the KuBasic shapes are CC BY-SA 4.0
downloads:
  - what: the EoRaS authors' release
    url: https://data.dgl.ai/dataset/EoRas/MOVi-B.tar.gz
    gives: [movib_bev/train, movib_bev/test]
splits:
  train:
    annotations: [movib_bev/train]
    at_least: {videos: 50}
  test:
    annotations: [movib_bev/test]
    at_least: {videos: 20}
