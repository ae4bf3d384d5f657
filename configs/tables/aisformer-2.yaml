title: Amodal detection of products and everyday objects
quotes: aisformer-2
task: detection
metrics: [AP, AP50, AP75, AR1, AP_occ]
columns:
  - {name: D2SA, official: d2sa, generated: tabletop}
  - {name: COCOA-cls, official: cocoa-cls, generated: orbit-complex}
traits: [Method, Venue, Shape prior]
bold_within: Shape prior
rows:
  - {name: Modal Mask R-CNN, traits: [Modal Mask R-CNN, ICCV'17, false], method: mask-rcnn, set: {detector.labels: visible}}
  - {name: VRSP-Net, traits: [VRSP-Net, AAAI'21, true], method: vrsp-net}
  - {name: Mask R-CNN, traits: [Mask R-CNN, ICCV'17, false], method: mask-rcnn}
  - {name: ORCNN, traits: [ORCNN, WACV'19, false], method: orcnn}
  - {name: ASN, traits: [ASN, CVPR'19, false], method: asn}
  - {name: BCNet, traits: [BCNet, CVPR'21, false], method: bcnet}
  - {name: AISFormer, traits: [AISFormer, BMVC'22, false], method: aisformer}
notes:
  - {text: AR1 is the paper's AR., metrics: [AR1], about: published}
  - {text: Trained on visible masks., rows: [Modal Mask R-CNN], about: measured}
  - {text: The backbone is ResNet-50., about: published}
mini_notes:
  - Every head trains for the same steps, and their sizes keep the published proportions.
