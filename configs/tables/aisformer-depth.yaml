title: AISFormer and Mask R-CNN at equal depth
task: detection
protocol: aisformer
metrics: [AP, AP50, AP75, AP_occ]
columns:
  - {name: D2SA, official: d2sa, generated: tabletop}
  - {name: COCOA-cls, official: cocoa-cls, generated: orbit-complex}
traits: [Method, Convolutions]
bold_within: Convolutions
rows:
  - name: Mask R-CNN with 1 convolution
    traits: [Mask R-CNN, 1]
    method: mask-rcnn
    set: {model.convs: 1}
  - name: AISFormer with 1 convolution
    traits: [AISFormer, 1]
    method: aisformer
  - name: Mask R-CNN with 4 convolutions
    traits: [Mask R-CNN, 4]
    method: mask-rcnn
    paper: {set: {model.convs: 4}}  # its published row on COCOA-cls has 12
  - name: AISFormer with 4 convolutions
    traits: [AISFormer, 4]
    method: aisformer
    set: {model.convs: 4}
    generated: {set: {model.dim: 32, model.hidden: 64}}
notes:
  - Mask R-CNN's own head has four 3×3 convolutions, and AISFormer's has one.
mini_notes:
  - text: AISFormer with four convolutions is narrower, which keeps it near the size of its default head.
    rows: [AISFormer with 4 convolutions]
  - At either depth AISFormer is the larger head.
