title: AISFormer's head at two sizes, and Mask R-CNN's
task: detection
metrics: [AP, AP50, AP75, AR1, AP_occ]
columns:
  - {official: d2sa, generated: tabletop}
rows:
  - {name: Mask R-CNN, method: mask-rcnn}
  - {name: AISFormer, method: aisformer}
  - name: AISFormer in proportion
    method: aisformer
    generated: {set: {model.dim: 40, model.hidden: 96, model.heads: 2}}
mini_notes:
  - {text: AISFormer's head has 0.6 times the parameters of Mask R-CNN's., rows: [AISFormer]}
  - {text: "In proportion, it has 1.6 times, as in its paper.", rows: [AISFormer in proportion]}
