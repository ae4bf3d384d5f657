title: Occlusion order on real scenes
task: completion
metrics: [order_accuracy]
ranked: true
columns:
  - {official: osd-amodal, sample: osd-photos, generated: tabletop}
  - {official: lm-o, sample: lm-o-sample, generated: orbit-simple}
  - {official: cocoa, sample: cocoa-sample, generated: orbit-complex}
train: {official: pasted-coco, sample: pasted-coco, generated: tabletop}
rows:
  - {name: Larger in front, method: order-rule}
  - {name: Smaller in front, method: order-rule, set: {model.in_front: smaller}}
  - {name: Lower in front, method: order-rule, set: {model.in_front: lower}}
  - {name: Convex, method: convex}
  - name: Confined convex
    about: The convex hull, kept only where some object is visible.
    method: convex
    set: {model.confine: true}
  - {name: PCNet, method: pcnet, set: {model.use_category: false}}
  - name: PCNet, gaps closed
    about: The same weights, after gaps between the visible masks are closed with a radius of 2 pixels.
    method: pcnet
    set: {model.use_category: false, model.gap_radius: 2}
  - {name: ASBU, method: asbu, set: {model.use_category: false}}
  - name: ASBU, gaps closed
    about: The same weights, after gaps between the visible masks are closed with a radius of 2 pixels.
    method: asbu
    set: {model.use_category: false, model.gap_radius: 2}
  - {name: AISFormer, method: aisformer}
  - {name: SaVos-sup., method: savos-sup}
  - {name: BiLSTM, method: bilstm}
  - {name: EoRaS, method: eoras}
  - {name: Silhouette, method: silhouette}
  - name: Silhouette without neighbours
    about: The same weights, shown the object's own visible mask and no other.
    method: silhouette
    set: {model.neighbours: false}
  - {name: Silhouette + SAM, method: silhouette-sam}
  - {name: SAM 2.1, method: sam2}
  - {name: Tuned SAM 2.1, method: sam2-amodal}
notes:
  - text: Of two touching objects, the one whose completion covers more of the other's visible mask is behind.
  - {text: Without classes., rows: [pcnet, asbu]}
  - {text: Keeps the visible mask that it is given., rows: [savos-sup, sam2-amodal]}
  - {text: "With a radius of 2 pixels, chosen on validation scenes.", rows: ["PCNet, gaps closed", "ASBU, gaps closed"]}
  - text: Its settings were chosen on 45 of these scenes.
    rows: [silhouette, silhouette-sam, "PCNet, gaps closed", "ASBU, gaps closed"]
    datasets: [osd-amodal]
mini_notes:
  - {text: "Sees photos at 448 pixels, not 1024.", rows: [sam2, sam2-amodal]}
  - {text: With amodalbench's BEV geometry., rows: [eoras]}
