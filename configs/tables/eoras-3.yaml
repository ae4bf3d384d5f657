title: EoRaS by number of slots
quotes: eoras-3
task: completion
metrics: [mIoU_full, mIoU_occ]
columns:
  - {name: MOVi-B, official: movi-b, generated: orbit-simple}
  - {name: MOVi-D, official: movi-d, generated: orbit-complex}
traits: [Slots]
rows:
  - {name: slots=8, traits: [8], method: eoras, set: {model.slots: 8}}
  - {name: slots=16, traits: [16], method: eoras, set: {model.slots: 16}}
  - {name: slots=32, traits: [32], method: eoras, set: {model.slots: 32}}
  - {name: slots=64, traits: [64], method: eoras, set: {model.slots: 64}}
  # Four clips at once would not fit a 24 GB GPU.
  - {name: slots=128, traits: [128], method: eoras, set: {model.slots: 128}, paper: &halved {set: {train.device_batch: 2}}}
  - {name: slots=256, traits: [256], method: eoras, set: {model.slots: 256}, paper: *halved}
mini_notes:
  - text: With amodalbench's BEV geometry.
    rows: [eoras]
