title: Occlusion order on real scenes
task: completion
metrics: [order_accuracy]
ranked: true
columns:
  - {official: osd-amodal, sample: osd-amodal-sada, generated: tabletop}
  - {official: lm-o, sample: lm-o-sample, generated: orbit-simple}
  - {official: cocoa, sample: cocoa-sample, generated: orbit-complex}
train: {official: pasted-coco, sample: pasted-coco, generated: tabletop}
rows:
  - {name: Larger in front, method: order-rule}
  - {name: Smaller in front, method: order-rule, set: {model.in_front: smaller}}
  - {name: Lower in front, method: order-rule, set: {model.in_front: lower}}
  - {name: Convex, method: convex}
  - {name: Confined convex, method: convex, set: {model.confine: true}}
  - {name: PCNet, method: pcnet, set: {model.use_category: false}}
  - {name: ASBU, method: asbu, set: {model.use_category: false}}
  - name: AISFormer
    method: aisformer
    skip: &no-photos {osd-amodal-sada: "It needs photos, and osd-amodal-sada has them for only 6 of its 111 scenes."}
  - {name: SaVos-sup., method: savos-sup, skip: *no-photos}
  - {name: BiLSTM, method: bilstm, skip: *no-photos}
  - {name: EoRaS, method: eoras, skip: *no-photos}
  - {name: Silhouette, method: silhouette}
  - {name: Silhouette without neighbours, method: silhouette, set: {model.neighbours: false}}
  - {name: SAM 2.1, method: sam2, skip: *no-photos}
  - {name: Tuned SAM 2.1, method: sam2-amodal, skip: *no-photos}
notes:
  - text: Of two touching objects, the one whose completion covers more of the other's visible mask is behind.
  - {text: Confined convex is the hull where some object is visible., rows: [Confined convex]}
  - {text: "PCNet and ASBU run without classes, since these sets do not share COCO's.", rows: [pcnet, asbu]}
  - text: SaVos-sup.'s output is united with the true visible mask that it is given.
    rows: [savos-sup]
  - text: Tuned SAM 2.1 is amodalbench's own recipe, and keeps the true visible mask that it is given.
    rows: [sam2-amodal]
  - text: Silhouette's design and thresholds were chosen partly on OSD's 45 learn scenes, which are among its 111.
    rows: [silhouette]
    datasets: [osd-amodal, osd-amodal-sada]
mini_notes:
  - {text: "SAM 2.1 sees the photos at 448 pixels, where it was trained at 1024.", rows: [sam2, sam2-amodal]}
  - text: The set pasted-coco has objects of COCO photos (coco128 and coco-more) laid over each other, and no real occlusion.
    rows: [pcnet, asbu, aisformer, savos-sup, bilstm, eoras, sam2-amodal]
  - text: EoRaS's BEV module uses amodalbench's crop geometry, not its authors'.
    rows: [eoras]
