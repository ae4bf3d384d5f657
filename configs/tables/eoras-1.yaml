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
  - text: Keeps the visible mask that it is given.
    rows: [savos-sup]
    about: measured
mini_notes:
  - text: Its masks are 16×16, and EoRaS's 41×41.
    rows: [aisformer]
  - text: With amodalbench's BEV geometry.
    rows: [eoras]
