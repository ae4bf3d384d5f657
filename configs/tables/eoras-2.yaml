title: EoRaS without its temporal, bidirectional and BEV modules
quotes: eoras-2
task: completion
metrics: [mIoU_full, mIoU_occ]
columns:
  - {name: MOVi-B, official: movi-b, generated: orbit-simple}
  - {name: MOVi-D, official: movi-d, generated: orbit-complex}
rows:
  - {name: none, method: eoras, set: {model.temporal: false, model.bidirectional: false, model.bev: false}}
  - {name: temporal+bidirectional, method: eoras, set: {model.bev: false}}
  - {name: temporal+BEV, method: eoras, set: {model.bidirectional: false}}
  - {name: temporal+bidirectional+BEV, method: eoras}
notes:
  - The authors' code has none of these switches, so the first three rows are reconstructions.
