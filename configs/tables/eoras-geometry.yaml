title: EoRaS with each BEV geometry, and its rivals
task: completion
metrics: [mIoU_full, mIoU_occ]
columns:
  - {official: movi-b, generated: orbit-simple}
  - {official: kitti, generated: street}
rows:
  - {name: AISFormer, method: aisformer}
  - {name: SaVos-sup., method: savos-sup}
  - {name: BiLSTM, method: bilstm}
  - {name: No BEV, method: eoras, set: {model.bev: false}}
  - {name: As released, method: eoras, set: {model.geometry: released}}
  - {name: Size of the crop, method: eoras, set: {model.geometry: size}}
  - {name: Intrinsics of the crop, method: eoras, set: {model.geometry: crop}}
notes:
  - {text: The authors' geometry., rows: [As released]}
  - text: A control, told how large the crop is but not where it lies.
    rows: [Size of the crop]
  - {text: amodalbench's geometry., rows: [Intrinsics of the crop]}
