title: EoRaS without its temporal, bidirectional and BEV modules
quotes: eoras-2
task: completion
metrics: [mIoU_full, mIoU_occ]
columns:
  - {name: MOVi-B, official: movi-b, generated: orbit-simple}
  - {name: MOVi-D, official: movi-d, generated: orbit-complex}
traits: [Temporal, Bi-direction, BEV]
rows:
  - name: none
    traits: [false, false, false]
    method: eoras
    set: {model.temporal: false, model.bidirectional: false, model.bev: false}
  - {name: temporal+bidirectional, traits: [true, true, false], method: eoras, set: {model.bev: false}}
  - {name: temporal+BEV, traits: [true, false, true], method: eoras, set: {model.bidirectional: false}}
  - {name: temporal+bidirectional+BEV, traits: [true, true, true], method: eoras}
notes:
  - text: A reconstruction, since the authors' code has no such switch.
    rows: [none, temporal+bidirectional, temporal+BEV]
    about: measured
mini_notes:
  - text: With amodalbench's BEV geometry.
    rows: [temporal+BEV, temporal+bidirectional+BEV]
