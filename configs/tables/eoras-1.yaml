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
  - text: SaVos-sup.'s output is united with the true visible mask that it is given.
    rows: [savos-sup]
    about: measured
mini_notes:
  - text: Steps differ, so that a built-in network trains in about 1.5 to 4 CPU-minutes.
    rows: [aisformer, pcnet, savos-sup, bilstm, eoras]
  - text: Mask heads predict a 16×16 mask over the crop, and EoRaS and BiLSTM a 41×41 one, so the heads have a lower ceiling.
    rows: [aisformer]
  - text: EoRaS's BEV module uses amodalbench's crop geometry, not its authors'.
    rows: [eoras]
