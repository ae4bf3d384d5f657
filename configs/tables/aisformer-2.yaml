title: Amodal detection of products and everyday objects
quotes: aisformer-2
task: detection
metrics: [AP, AP50, AP75, AR1, AP_occ]
columns:
  - {name: D2SA, official: d2sa, generated: tabletop}
  - {name: COCOA-cls, official: cocoa-cls, generated: orbit-complex}
rows:
  - {name: Modal Mask R-CNN, method: mask-rcnn, set: {detector.labels: visible}}
  - {name: VRSP-Net, method: vrsp-net}
  - {name: Mask R-CNN, method: mask-rcnn}
  - {name: ORCNN, method: orcnn}
  - {name: ASN, method: asn}
  - {name: BCNet, method: bcnet}
  - {name: AISFormer, method: aisformer}
notes:
  - The paper's AR is AR1. AP_occ is not in the paper, nor is the modal floor, which trains on visible masks.
mini_notes:
  - Every head trains for the same steps. The costlier heads are narrower than Mask R-CNN's, to fit the budget.
