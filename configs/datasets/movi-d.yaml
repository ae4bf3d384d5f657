description: rendered videos of scanned objects, orbiting camera
licence: that of Kubric's MOVi, which its README does not name
downloads:
  - what: the EoRaS authors' release (link from their README, not checked)
    url: https://data.dgl.ai/dataset/EoRas/MOVi-D.tar.gz
splits:
  train:
    annotations: [movid_bev/train]
    at_least: {videos: 50}
  test:
    annotations: [movid_bev/test]
    at_least: {videos: 20}
