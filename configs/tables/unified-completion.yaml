title: Every method at completion, on video and on stills
task: completion
metrics: [mIoU_full, mIoU_occ]
columns:
  - {official: movi-b, generated: orbit-simple}
  - {official: d2sa, generated: tabletop}
every_method: true
without: [order-rule]
rows:
  - name: Confined convex
    about: The convex hull, kept only where some object is visible.
    method: convex
    set: {model.confine: true}
  - name: Silhouette without memory
    about: The same weights, with each frame completed as a still.
    method: silhouette
    set: {model.memory: false}
  - name: Silhouette, trained
    about: Silhouette's network, made smaller and trained on the set's own training split in place of drawn shapes.
    method: silhouette
    set: {model.weights: scratch}
    generated: {set: {crop.size: 48, model.widths: [24, 48, 96]}}
  - name: Silhouette from RGB
    about: Silhouette's network, trained on the set's frames and the visible box, and given no mask.
    method: silhouette
    set:
      model: {weights: scratch, masks: false, rgb: true, span: 7, window: 1.5}
      crop.frames: 8
      train.batch_size: 3
    generated: {set: {crop.size: 32, model.widths: [32, 64, 96]}}
notes:
  - {text: Keeps the visible mask that it is given., rows: [savos-sup, sam2-amodal]}
mini_notes:
  - {text: "Sees frames at 224 pixels, not 1024.", rows: [sam2, sam2-amodal, silhouette-sam]}
  - {text: Tuned on only 200 frames., rows: [sam2-amodal]}
  - text: "A mask head, with 16×16 masks where EoRaS and BiLSTM have 41×41."
    rows: [aisformer, apsnet, asn, bcnet, mask-rcnn, orcnn, vq-vae, vrsp-net]
  - {text: Shrunk more than Mask R-CNN., rows: [aisformer, apsnet, asn, bcnet, vrsp-net]}
  - {text: With amodalbench's BEV geometry., rows: [eoras]}
