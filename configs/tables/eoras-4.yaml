title: EoRaS by weight of the visible mask's loss
quotes: eoras-4
task: completion
metrics: [mIoU_full, mIoU_occ]
columns:
  - {name: MOVi-B, official: movi-b, generated: orbit-simple}
  - {name: MOVi-D, official: movi-d, generated: orbit-complex}
traits: [λ]
rows:
  - {name: lambda=0, traits: [0], method: eoras, set: {model.visible_weight: 0}}
  - {name: lambda=0.25, traits: [0.25], method: eoras, set: {model.visible_weight: 0.25}}
  - {name: lambda=0.5, traits: [0.5], method: eoras, set: {model.visible_weight: 0.5}}
  - {name: lambda=0.75, traits: [0.75], method: eoras, set: {model.visible_weight: 0.75}}
  - {name: lambda=1, traits: [1], method: eoras, set: {model.visible_weight: 1}}
mini_notes:
  - text: With amodalbench's BEV geometry.
    rows: [eoras]
