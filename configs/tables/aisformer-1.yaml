title: Amodal detection in street scenes
quotes: aisformer-1
task: detection
metrics: [AP, AP50, AP75, AR1, AP_occ]
columns:
  - {name: KINS, official: kins, generated: street}
traits: [Supervision, Backbone, Method, Venue, Shape prior]
bold_within: Backbone
rows:
  - name: Modal Mask R-CNN R50
    traits: [modal, ResNet-50, Modal Mask R-CNN, ICCV'17, false]
    method: mask-rcnn
    set: {detector.labels: visible}
    paper: {set: {detector.backbone: resnet50}}
    generated: {name: Modal Mask R-CNN resnet-small, set: {detector.backbone: resnet-small}}
  - name: PCNet R50
    traits: [weak, ResNet-50, PCNet, CVPR'20, false]
    method: pcnet
    set: {route: pseudo-labels}
    paper: {set: {base.detector.backbone: resnet50}}
    generated: {name: PCNet resnet-small, set: {base.detector.backbone: resnet-small}}
  - name: ASBU R50
    traits: [weak, ResNet-50, ASBU, ICCV'21, true]
    method: asbu
    set: {route: pseudo-labels}
    paper: {set: {base.detector.backbone: resnet50}}
    generated: {name: ASBU resnet-small, set: {base.detector.backbone: resnet-small}}
  - name: VQ-VAE R50
    traits: [full, ResNet-50, VQ-VAE, IEEE TMI'20, true]
    method: vq-vae
    paper: {set: {detector.backbone: resnet50}}
    generated: {name: VQ-VAE resnet-small, set: {detector.backbone: resnet-small}}
  - name: VRSP-Net R50
    traits: [full, ResNet-50, VRSP-Net, AAAI'21, true]
    method: vrsp-net
    paper: {set: {detector.backbone: resnet50}}
    generated: {name: VRSP-Net resnet-small, set: {detector.backbone: resnet-small}}
  - name: Mask R-CNN R50
    traits: [full, ResNet-50, Mask R-CNN, ICCV'17, false]
    method: mask-rcnn
    paper: {set: {detector.backbone: resnet50}}
    generated: {name: Mask R-CNN resnet-small, set: {detector.backbone: resnet-small}}
  - name: ORCNN R50
    traits: [full, ResNet-50, ORCNN, WACV'19, false]
    method: orcnn
    paper: {set: {detector.backbone: resnet50}}
    generated: {name: ORCNN resnet-small, set: {detector.backbone: resnet-small}}
  - name: ASN R50
    traits: [full, ResNet-50, ASN, CVPR'19, false]
    method: asn
    paper: {set: {detector.backbone: resnet50}}
    generated: {name: ASN resnet-small, set: {detector.backbone: resnet-small}}
  - name: AISFormer R50
    traits: [full, ResNet-50, AISFormer, BMVC'22, false]
    method: aisformer
    paper: {set: {detector.backbone: resnet50}}
    generated: {name: AISFormer resnet-small, set: {detector.backbone: resnet-small}}
  - name: Mask R-CNN R101
    traits: [full, ResNet-101, Mask R-CNN, ICCV'17, false]
    method: mask-rcnn
    paper: {set: {detector.backbone: resnet101}}
    generated: {name: Mask R-CNN resnet-small-deep, set: {detector.backbone: resnet-small-deep}}
  - name: BCNet R101 (quoted)
    traits: [full, ResNet-101, BCNet, CVPR'21, false]
    cite: ke2021bcnet
  - name: BCNet R101
    traits: [full, ResNet-101, BCNet, CVPR'21, false]
    method: bcnet
    paper: {set: {detector.backbone: resnet101}}
    generated: {name: BCNet resnet-small-deep, set: {detector.backbone: resnet-small-deep}}
  - name: AISFormer R101
    traits: [full, ResNet-101, AISFormer, BMVC'22, false]
    method: aisformer
    paper: {set: {detector.backbone: resnet101}}
    generated: {name: AISFormer resnet-small-deep, set: {detector.backbone: resnet-small-deep}}
  - name: APSNet RegNet
    traits: [full, RegNet, APSNet, CVPR'22, false]
    method: apsnet
    paper: {set: {detector.backbone: regnet}}
    generated: {name: APSNet regnet-small, set: {detector.backbone: regnet-small}}
  - name: AISFormer RegNet
    traits: [full, RegNet, AISFormer, BMVC'22, false]
    method: aisformer
    paper: {set: {detector.backbone: regnet}}
    generated: {name: AISFormer regnet-small, set: {detector.backbone: regnet-small}}
notes:
  - {text: AR1 is the paper's AR., metrics: [AR1], about: published}
  - {text: Trained on visible masks., rows: [Modal Mask R-CNN R50], about: measured}
mini_notes:
  - Every head trains for the same steps, and their sizes keep the published proportions.
  - text: Trained on every frame; the others on the 3 in 8 with amodal labels.
    rows: [Modal Mask R-CNN R50, pcnet, asbu]
