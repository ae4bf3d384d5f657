title: Transfer to other data without fine-tuning
quotes: eoras-5
task: completion
metrics: [mIoU_full, mIoU_occ]
columns:
  - {name: MOVi-D, official: movi-d, generated: orbit-complex}
  - {name: KITTI, official: kitti, generated: street}
traits: [Method]
rows:
  - name: AISFormer trained on MOVi-B
    traits: [AISFormer]
    method: aisformer
    train: {official: movi-b, generated: orbit-simple}
    generated: {name: AISFormer trained on orbit-simple}
  - name: SaVos-sup. trained on MOVi-B
    traits: [SaVos-sup.]
    method: savos-sup
    train: {official: movi-b, generated: orbit-simple}
    generated: {name: SaVos-sup. trained on orbit-simple}
  - name: EoRaS trained on MOVi-B
    traits: [EoRaS]
    method: eoras
    train: {official: movi-b, generated: orbit-simple}
    generated: {name: EoRaS trained on orbit-simple}
notes:
  - {text: All are trained on MOVi-B., about: published}
  - text: Keeps the visible mask that it is given.
    rows: [savos-sup]
    about: measured
mini_notes:
  - text: Its masks are 16×16, and EoRaS's 41×41.
    rows: [aisformer]
  - text: With amodalbench's BEV geometry.
    rows: [eoras]
