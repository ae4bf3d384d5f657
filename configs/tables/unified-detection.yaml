title: Every method at detection
task: detection
metrics: [AP, AP50, AP75, AR1, AP_occ]
columns:
  - {official: d2sa, generated: tabletop}
every_method: true
without: [sam2, sam2-amodal]
notes:
  - text: Rows with predicted inputs complete the output of one shared modal Mask R-CNN, which VM leaves as it is.
    rows: [vm, convex, pcnet, asbu, savos-sup, bilstm, eoras]
