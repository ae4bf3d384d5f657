title: Released checkpoints
description: the weights that the authors of EoRaS and AISFormer released
licence: those of amazon-science/efficient-object-centric-representation-amodal-segmentation and UARK-AICV/AISFormer
downloads:
  # Despite their ending, EoRaS's files are plain torch.save files.
  - what: EoRaS for MOVi-B
    url: https://data.dgl.ai/dataset/EoRas/checkpoints/wd_5e-4_full_wobevgt_bid_vislam%3D1_occlam%3D0_bevlambda%3D0_movib_slot8_possincos/checkpoint-0050.pth.gz
    file: eoras-movi-b.pth
    gives: [checkpoints/eoras-movi-b.pth]
  - what: EoRaS for MOVi-D
    url: https://data.dgl.ai/dataset/EoRas/checkpoints/wd_5e-4_full_wobevgt_bid_vislam%3D1_occlam%3D0_bevlambda%3D0_movid_slot8_possincos/checkpoint-0050.pth.gz
    file: eoras-movi-d.pth
    gives: [checkpoints/eoras-movi-d.pth]
  - what: EoRaS for KITTI
    url: https://data.dgl.ai/dataset/EoRas/checkpoints/wd_5e-4_full_wobevgt_bid_vislam%3D1_occlam%3D0_bevlambda%3D0_kitti_slot8_possincos/checkpoint-0050.pth.gz
    file: eoras-kitti.pth
    gives: [checkpoints/eoras-kitti.pth]
  - what: AISFormer with ResNet-50 for KINS, whose link opens in a browser
    url: https://uark-my.sharepoint.com/:u:/g/personal/minht_uark_edu/EVlbF-R4dUpPnypJNggm8foBkGWohOg7L5IhrRg2vNHESQ?e=iq1fnF
    by_hand: true
    file: aisformer-kins.pth
    gives: [checkpoints/aisformer-kins.pth]
