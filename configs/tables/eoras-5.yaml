title: Transfer to other data without fine-tuning
quotes: eoras-5
task: completion
metrics: [mIoU_full, mIoU_occ]
columns:
  - {name: MOVi-D, official: movi-d, generated: orbit-complex}
  - {name: KITTI, official: kitti, generated: street}
rows:
  - name: AISFormer trained on MOVi-B
    method: aisformer
    train: {official: movi-b, generated: orbit-simple}
    generated: {name: AISFormer trained on orbit-simple}
  - name: SaVos-sup. trained on MOVi-B
    method: savos-sup
    train: {official: movi-b, generated: orbit-simple}
    generated: {name: SaVos-sup. trained on orbit-simple}
  - name: EoRaS trained on MOVi-B
    method: eoras
    train: {official: movi-b, generated: orbit-simple}
    generated: {name: EoRaS trained on orbit-simple}
notes:
  - SaVos-sup.'s output is united with the true visible mask that it is given.
mini_notes:
  - >-
    Steps differ, so that a training takes about 1.5 to 4 CPU-minutes. Mask heads predict a 16×16 mask over the crop,
    and EoRaS and BiLSTM a 41×41 one, which leaves the heads a lower ceiling.
