title: Completion on real scenes
task: completion
metrics: [mIoU_full, mIoU_occ]
ranked: true
columns:
  - {official: osd-amodal, sample: osd-amodal-sada, generated: tabletop}
  - {official: lm-o, sample: lm-o-sample, generated: orbit-simple}
  - {official: cocoa, sample: cocoa-sample, generated: orbit-complex}
train: {official: pasted-coco, sample: pasted-coco, generated: tabletop}
rows:
  - {name: VM, method: vm}
  - {name: Convex, method: convex}
  - name: Confined convex
    about: The convex hull, kept only where some object is visible.
    method: convex
    set: {model.confine: true}
  - {name: PCNet, method: pcnet, set: {model.use_category: false}}
  - {name: ASBU, method: asbu, set: {model.use_category: false}}
  - {name: AISFormer, method: aisformer}
  - {name: SaVos-sup., method: savos-sup}
  - {name: BiLSTM, method: bilstm}
  - {name: EoRaS, method: eoras}
  - {name: Silhouette, method: silhouette}
  - name: Silhouette without neighbours
    about: The same weights, shown the object's own visible mask and no other.
    method: silhouette
    set: {model.neighbours: false}
  - {name: SAM 2.1, method: sam2}
  - {name: Tuned SAM 2.1, method: sam2-amodal}
notes:
  - {text: Without classes., rows: [pcnet, asbu]}
  - {text: Keeps the visible mask that it is given., rows: [savos-sup, sam2-amodal]}
  - {text: Its design was chosen on 45 of these scenes., rows: [silhouette], datasets: [osd-amodal, osd-amodal-sada]}
mini_notes:
  - {text: "Sees photos at 448 pixels, not 1024.", rows: [sam2, sam2-amodal]}
  - {text: With amodalbench's BEV geometry., rows: [eoras]}
