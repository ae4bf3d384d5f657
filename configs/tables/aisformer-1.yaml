title: Amodal detection in street scenes
quotes: aisformer-1
task: detection
metrics: [AP, AP50, AP75, AR1, AP_occ]
columns:
  - {name: KINS, official: kins, generated: street}
rows:
  - name: Modal Mask R-CNN R50
    method: mask-rcnn
    set: {detector.labels: visible}
    paper: {set: {detector.backbone: resnet50}}
    generated: {name: Modal Mask R-CNN resnet-small, set: {detector.backbone: resnet-small}}
  - name: PCNet R50
    method: pcnet
    set: {route: pseudo-labels}
    paper: {set: {base.detector.backbone: resnet50}}
    generated: {name: PCNet resnet-small, set: {base.detector.backbone: resnet-small}}
  - name: ASBU R50
    method: asbu
    set: {route: pseudo-labels}
    paper: {set: {base.detector.backbone: resnet50}}
    generated: {name: ASBU resnet-small, set: {base.detector.backbone: resnet-small}}
  - name: VQ-VAE R50
    method: vq-vae
    paper: {set: {detector.backbone: resnet50}}
    generated: {name: VQ-VAE resnet-small, set: {detector.backbone: resnet-small}}
  - name: VRSP-Net R50
    method: vrsp-net
    paper: {set: {detector.backbone: resnet50}}
    generated: {name: VRSP-Net resnet-small, set: {detector.backbone: resnet-small}}
  - name: Mask R-CNN R50
    method: mask-rcnn
    paper: {set: {detector.backbone: resnet50}}
    generated: {name: Mask R-CNN resnet-small, set: {detector.backbone: resnet-small}}
  - name: ORCNN R50
    method: orcnn
    paper: {set: {detector.backbone: resnet50}}
    generated: {name: ORCNN resnet-small, set: {detector.backbone: resnet-small}}
  - name: ASN R50
    method: asn
    paper: {set: {detector.backbone: resnet50}}
    generated: {name: ASN resnet-small, set: {detector.backbone: resnet-small}}
  - name: AISFormer R50
    method: aisformer
    paper: {set: {detector.backbone: resnet50}}
    generated: {name: AISFormer resnet-small, set: {detector.backbone: resnet-small}}
  - name: Mask R-CNN R101
    method: mask-rcnn
    paper: {set: {detector.backbone: resnet101}}
    generated: {name: Mask R-CNN resnet-small-deep, set: {detector.backbone: resnet-small-deep}}
  - name: BCNet R101 (quoted)
  - name: BCNet R101
    method: bcnet
    paper: {set: {detector.backbone: resnet101}}
    generated: {name: BCNet resnet-small-deep, set: {detector.backbone: resnet-small-deep}}
  - name: AISFormer R101
    method: aisformer
    paper: {set: {detector.backbone: resnet101}}
    generated: {name: AISFormer resnet-small-deep, set: {detector.backbone: resnet-small-deep}}
  - name: APSNet RegNet
    method: apsnet
    paper: {set: {detector.backbone: regnet}}
    generated: {name: APSNet regnet-small, set: {detector.backbone: regnet-small}}
  - name: AISFormer RegNet
    method: aisformer
    paper: {set: {detector.backbone: regnet}}
    generated: {name: AISFormer regnet-small, set: {detector.backbone: regnet-small}}
notes:
  - The paper's AR is AR1. AP_occ is not in the paper, nor is the modal floor, which trains on visible masks.
mini_notes:
  - Every head trains for the same steps. The costlier heads are narrower than Mask R-CNN's, to fit the budget.
  - The modal floor, PCNet and ASBU train on every frame; the others on the 3 in 8 that have amodal labels.
