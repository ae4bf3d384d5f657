title: AISFormer by its queries
quotes: aisformer-3
task: detection
metrics: [AP, AP50]
columns:
  - {name: D2SA, official: d2sa, generated: tabletop}
  - {name: KINS, official: kins, generated: street}
traits: [Amodal, Occluder, Visible, Invisible]
rows:
  - name: amodal
    traits: [true, false, false, false]
    method: aisformer
    set: {model.queries: [amodal]}
    generated: &narrow {set: {model.dim: 24, model.heads: 1, model.hidden: 48}}
  - name: amodal+occluder
    traits: [true, true, false, false]
    method: aisformer
    set: {model.queries: [amodal, occluder]}
    generated: *narrow
  - name: amodal+visible
    traits: [true, false, true, false]
    method: aisformer
    set: {model.queries: [amodal, visible]}
    generated: *narrow
  - name: amodal+visible+invisible
    traits: [true, false, true, true]
    method: aisformer
    set: {model.queries: [amodal, visible, invisible]}
    generated: *narrow
  - name: amodal+occluder+visible
    traits: [true, true, true, false]
    method: aisformer
    set: {model.queries: [amodal, occluder, visible]}
    generated: *narrow
  - name: amodal+occluder+visible+invisible
    traits: [true, true, true, true]
    method: aisformer
    set: {model.queries: [amodal, occluder, visible, invisible]}
    generated: *narrow
notes:
  - {text: The backbone is ResNet-50., about: published}
  - text: The occluder's target follows the authors' rule, which ignores depth, so it includes objects behind.
    rows: [amodal+occluder, amodal+occluder+visible, amodal+occluder+visible+invisible]
    about: measured
mini_notes:
  - To afford three seeds, every row has a narrow head, with 0.4 times the parameters of the default one.
