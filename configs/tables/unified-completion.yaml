title: Every method at completion, on video and on stills
task: completion
metrics: [mIoU_full, mIoU_occ]
columns:
  - {official: movi-b, generated: orbit-simple}
  - {official: d2sa, generated: tabletop}
every_method: true
notes:
  - Rows with equal inputs have an equal job, and are ranked together. Mask heads run on the doubled visible box.
mini_notes:
  - >-
    Steps differ, so that a training takes about 1.5 to 4 CPU-minutes. Mask heads predict a 16×16 mask over the crop,
    and EoRaS and BiLSTM a 41×41 one, which leaves the heads a lower ceiling.
