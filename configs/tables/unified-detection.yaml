title: Every method at detection
task: detection
metrics: [AP, AP50, AP75, AR1, AP_occ]
columns:
  - {official: d2sa, generated: tabletop}
every_method: true
without: [order-rule, sam2, sam2-amodal, silhouette-sam]
rows:
  - name: Silhouette, trained
    about: Silhouette's network, made smaller and trained on the set's own training split in place of drawn shapes.
    method: silhouette
    set: {model.weights: scratch}
    generated: {set: {crop.size: 48, model.widths: [24, 48, 96]}}
notes:
  - text: Completes the output of one shared modal Mask R-CNN.
    rows: [vm, convex, pcnet, asbu, savos-sup, bilstm, eoras, silhouette]
