title: AISFormer by its queries
quotes: aisformer-3
task: detection
metrics: [AP, AP50]
columns:
  - {name: D2SA, official: d2sa, generated: tabletop}
  - {name: KINS, official: kins, generated: street}
rows:
  - name: amodal
    method: aisformer
    set: {model.queries: [amodal]}
  - name: amodal+occluder
    method: aisformer
    set: {model.queries: [amodal, occluder]}
  - name: amodal+visible
    method: aisformer
    set: {model.queries: [amodal, visible]}
  - name: amodal+visible+invisible
    method: aisformer
    set: {model.queries: [amodal, visible, invisible]}
  - name: amodal+occluder+visible
    method: aisformer
    set: {model.queries: [amodal, occluder, visible]}
  - name: amodal+occluder+visible+invisible
    method: aisformer
    set: {model.queries: [amodal, occluder, visible, invisible]}
notes:
  - The occluder's target follows the authors' rule, which ignores depth, so it includes objects behind.
