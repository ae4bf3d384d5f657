title: The authors' released weights
quotes: eoras-1
task: completion
metrics: [mIoU_full, mIoU_occ]
columns:
  - {name: MOVi-B, official: movi-b}
  - {name: MOVi-D, official: movi-d}
  - {name: KITTI, official: kitti}
rows:
  - name: EoRaS
    method: eoras
    download: released-checkpoints
    weights:
      movi-b: checkpoints/eoras-movi-b.pth
      movi-d: checkpoints/eoras-movi-d.pth
      kitti: checkpoints/eoras-kitti.pth
