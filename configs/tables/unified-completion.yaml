title: Every method at completion, on video and on stills
task: completion
metrics: [mIoU_full, mIoU_occ]
columns:
  - {official: movi-b, generated: orbit-simple}
  - {official: d2sa, generated: tabletop}
every_method: true
notes:
  - Rows with equal inputs have an equal job, and are ranked together. Mask heads run on the doubled visible box.
