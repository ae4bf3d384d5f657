title: Every method at completion, on video and on stills
task: completion
metrics: [mIoU_full, mIoU_occ]
columns:
  - {official: movi-b, generated: orbit-simple}
  - {official: d2sa, generated: tabletop}
every_method: true
without: [order-rule]
rows:
  - {name: Confined convex, method: convex, set: {model.confine: true}}
  - name: Silhouette, trained
    method: silhouette
    set: {model.weights: scratch}
    generated: {set: {crop.size: 48, model.widths: [24, 48, 96]}}
  - name: Silhouette from RGB
    method: silhouette
    set:
      model: {weights: scratch, masks: false, rgb: true, span: 7, window: 1.5}
      crop.frames: 8
      train.batch_size: 3
    generated: {set: {crop.size: 32, model.widths: [32, 64, 96]}}
notes:
  - {text: Confined convex is the hull where some object is visible., rows: [Confined convex]}
  - text: Mask heads run on the doubled visible box.
    rows: [aisformer, apsnet, asn, bcnet, mask-rcnn, orcnn, vq-vae, vrsp-net]
  - text: Tuned SAM 2.1 is amodalbench's own recipe, and keeps the true visible mask that it is given.
    rows: [sam2-amodal]
mini_notes:
  - text: To save CPU time, SAM 2.1 sees the frames at 224 pixels, not 1024, and is tuned on only 200 of them.
    rows: [sam2, sam2-amodal]
  - text: amodalbench's networks are given a like training time, so their numbers of steps differ.
    rows: [aisformer, apsnet, asn, bcnet, mask-rcnn, orcnn, vq-vae, vrsp-net, pcnet, asbu, savos-sup, bilstm, eoras,
      "Silhouette, trained", Silhouette from RGB]
  - text: To fit that time, AISFormer, APSNet, ASN, BCNet and VRSP-Net are smaller beside Mask R-CNN than published.
    rows: [aisformer, apsnet, asn, bcnet, vrsp-net]
  - text: Mask heads predict a 16×16 mask over the crop, and EoRaS and BiLSTM a 41×41 one, so the heads have a lower ceiling.
    rows: [aisformer, apsnet, asn, bcnet, mask-rcnn, orcnn, vq-vae, vrsp-net]
  - text: EoRaS's BEV module uses amodalbench's crop geometry, not its authors'.
    rows: [eoras]
