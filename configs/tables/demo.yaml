title: Two baselines, an image method and a video method
task: completion
metrics: [mIoU_full, mIoU_occ]
columns:
  - {official: orbit-simple}
rows:
  - {name: VM, method: vm}
  - {name: Convex, method: convex}
  - {name: AISFormer, method: aisformer}
  - {name: EoRaS, method: eoras}
