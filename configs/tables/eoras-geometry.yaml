title: EoRaS with each BEV geometry
task: completion
metrics: [mIoU_full, mIoU_occ]
columns:
  - {official: movi-b, generated: orbit-simple}
  - {official: kitti, generated: street}
rows:
  - {name: Intrinsics of the crop, method: eoras, set: {model.geometry: crop}}
  - {name: As released, method: eoras, set: {model.geometry: released}}
