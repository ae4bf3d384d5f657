# What the papers conclude from their tables. Each says that its first row scores higher than its second.
# `mini_variant` names how the rows differ from the authors' below the `paper` tier.
claims:
  - text: EoRaS beats BiLSTM (the authors' geometry)
    table: eoras-geometry
    rows: [As released, BiLSTM]
    metric: mIoU_occ
  - text: EoRaS beats BiLSTM
    mini_variant: &ours our geometry
    table: eoras-1
    rows: [EoRaS, BiLSTM]
    metric: mIoU_occ
  - text: EoRaS beats AISFormer (the authors' geometry)
    table: eoras-geometry
    rows: [As released, AISFormer]
    metric: mIoU_occ
  - text: EoRaS beats AISFormer
    mini_variant: *ours
    table: eoras-1
    rows: [EoRaS, AISFormer]
    metric: mIoU_occ
  - text: EoRaS beats supervised SaVos (the authors' geometry)
    table: eoras-geometry
    rows: [As released, SaVos-sup.]
    metric: mIoU_occ
  - text: EoRaS beats supervised SaVos
    mini_variant: *ours
    table: eoras-1
    rows: [EoRaS, SaVos-sup.]
    metric: mIoU_occ
  - text: The temporal module helps (in both directions, without BEV)
    table: eoras-2
    rows: [temporal+bidirectional, none]
    metric: mIoU_occ
  - text: BEV helps (the authors' geometry)
    table: eoras-geometry
    rows: [As released, No BEV]
    metric: mIoU_occ
  - text: BEV helps (told only the crop's size)
    table: eoras-geometry
    rows: [Size of the crop, No BEV]
    metric: mIoU_occ
  - text: BEV helps
    mini_variant: *ours
    table: eoras-2
    rows: [temporal+bidirectional+BEV, temporal+bidirectional]
    metric: mIoU_occ
  - text: The second direction helps
    mini_variant: *ours
    table: eoras-2
    rows: [temporal+bidirectional+BEV, temporal+BEV]
    metric: mIoU_occ
  - text: The number of slots does not matter (within 1 point)
    mini_variant: *ours
    table: eoras-3
    rows: [slots=256, slots=8]
    metric: mIoU_occ
    equal_within: 1.0
  - text: Supervising the visible mask helps
    mini_variant: *ours
    table: eoras-4
    rows: [lambda=1, lambda=0]
    metric: mIoU_occ
  - text: EoRaS transfers better than AISFormer
    mini_variant: *ours
    table: eoras-5
    rows: [EoRaS trained on MOVi-B, AISFormer trained on MOVi-B]
    metric: mIoU_occ
  - text: Shape guidance helps
    mini_variant: *ours
    table: eoras-6
    rows: ["+SG", EoRaS]
    metric: mIoU_occ
  - text: AISFormer beats Mask R-CNN
    table: aisformer-2
    rows: [AISFormer, Mask R-CNN]
    metric: AP
  - text: AISFormer beats Mask R-CNN (both with one convolution)
    table: aisformer-depth
    rows: [AISFormer with 1 convolution, Mask R-CNN with 1 convolution]
    metric: AP
  - text: AISFormer beats Mask R-CNN (both with four convolutions)
    mini_variant: a narrower AISFormer
    table: aisformer-depth
    rows: [AISFormer with 4 convolutions, Mask R-CNN with 4 convolutions]
    metric: AP
  - text: AISFormer beats BCNet
    table: aisformer-2
    rows: [AISFormer, BCNet]
    metric: AP
  - text: AISFormer beats VRSP-Net in street scenes
    table: aisformer-1
    rows: [AISFormer R50, VRSP-Net R50]
    metric: AP
  - text: The occluder query helps
    table: aisformer-3
    rows: [amodal+occluder, amodal]
    metric: AP
  - text: The visible query helps
    table: aisformer-3
    rows: [amodal+visible, amodal]
    metric: AP
  - text: The invisible embedding helps
    table: aisformer-3
    rows: [amodal+occluder+visible+invisible, amodal+occluder+visible]
    metric: AP
