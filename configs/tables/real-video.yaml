title: Completion on real video
task: completion
metrics: [mIoU_full, mIoU_occ]
ranked: true
columns:
  - {official: ycb-v, sample: ycb-v-masks, generated: orbit-simple}
  - {sample: ycb-v-clips, generated: street}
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
  - {name: Silhouette, method: silhouette}
  - name: Silhouette without memory
    about: The same weights, with each frame completed as a still.
    method: silhouette
    set: {model.memory: false}
  - {name: Silhouette + SAM, method: silhouette-sam}
  - name: Silhouette + SAM without memory
    about: Each frame's occluders are found, and its objects completed, as in a still.
    method: silhouette-sam
    set: {model.memory: false}
  - {name: Tuned SAM 2.1, method: sam2-amodal}
  - {name: SAM 2.1, method: sam2}
  # The image network trains on the same video as the video networks, so that only the method differs.
  - {name: AISFormer, method: aisformer, train: &video {official: movi-d, generated: orbit-complex}}
  - {name: SaVos-sup., method: savos-sup, train: *video}
  - {name: BiLSTM, method: bilstm, train: *video}
  - {name: EoRaS, method: eoras, train: *video}
notes:
  - {text: Without classes., rows: [pcnet, asbu]}
  - {text: Keeps the visible mask that it is given., rows: [savos-sup, sam2-amodal]}
  - {text: Trained on generated video alone., rows: [aisformer, savos-sup, bilstm, eoras]}
mini_notes:
  - {text: "Sees photos at 448 pixels, not 1024.", rows: [sam2, sam2-amodal]}
  - {text: With amodalbench's BEV geometry., rows: [eoras]}
