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
  - name: amodal+occluder
    traits: [true, true, false, false]
    method: aisformer
    set: {model.queries: [amodal, occluder]}
  - name: amodal+visible
    traits: [true, false, true, false]
    method: aisformer
    set: {model.queries: [amodal, visible]}
  - name: amodal+visible+invisible
    traits: [true, false, true, true]
    method: aisformer
    set: {model.queries: [amodal, visible, invisible]}
  - name: amodal+occluder+visible
    traits: [true, true, true, false]
    method: aisformer
    set: {model.queries: [amodal, occluder, visible]}
  - name: amodal+occluder+visible+invisible
    traits: [true, true, true, true]
    method: aisformer
    set: {model.queries: [amodal, occluder, visible, invisible]}
notes:
  - {text: The backbone is ResNet-50., about: published}
  - text: The occluder's target follows the authors' rule, which ignores depth, so it includes objects behind.
    rows: [amodal+occluder, amodal+occluder+visible, amodal+occluder+visible+invisible]
    about: measured
