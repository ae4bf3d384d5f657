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
  - text: amodalbench's networks are given a like training time, so their numbers of steps differ.
    rows: [aisformer, pcnet, savos-sup, bilstm, eoras]
  - text: AISFormer's masks are 16×16 and EoRaS's 41×41, so AISFormer's highest possible score is lower.
    rows: [aisformer]
  - text: EoRaS's BEV module uses amodalbench's crop geometry, not its authors'.
    rows: [eoras]
