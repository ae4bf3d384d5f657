title: Video amodal completion
quotes: eoras-1
task: completion
metrics: [mIoU_full, mIoU_occ]
columns:
  - {name: MOVi-B, official: movi-b, generated: orbit-simple}
  - {name: MOVi-D, official: movi-d, generated: orbit-complex}
  - {name: KITTI, official: kitti, generated: street}
rows:
  - {name: VM, method: vm}
  - {name: Convex, method: convex}
  - {name: PCNet, method: pcnet}
  - {name: AISFormer, method: aisformer}
  - {name: SaVos-sup., method: savos-sup}
  - {name: BiLSTM, method: bilstm}
  - {name: EoRaS, method: eoras}
notes:
  - SaVos-sup.'s output is united with the true visible mask that it is given.
mini_notes:
  - >-
    Steps differ, so that a training takes about 1.5 to 4 CPU-minutes. Mask heads predict a 16×16 mask over the crop,
    and EoRaS and BiLSTM a 41×41 one, which leaves the heads a lower ceiling.
