title: Completion as later papers report it
task: completion
metrics: [mIoU_full, mIoU_occ]
ranked: true
columns:
  - {name: KINS, official: kins, generated: street}
  - {name: COCOA-cls, official: cocoa-cls, generated: tabletop}
  - {name: MOViD-A, official: movid-a, generated: orbit-complex}
rows:
  - name: C2F-Seg
    cite: gao2023c2fseg
    quoted:
      source: the README of amazon-science/c2f-seg
      protocol: standard on stills, c2f-seg on video
      inputs: RGB, predicted visible mask on stills
      note: >-
        United with that mask, tested on a subset of KINS, and on MOViD-A erased on the true background. It compares
        with no other row.
      values:
        KINS: {mIoU_full: 82.22, mIoU_occ: 53.60}
        COCOA-cls: {mIoU_full: 80.28, mIoU_occ: 27.71}
        MOViD-A: {mIoU_full: 71.67, mIoU_occ: 36.13}
  - name: ViTA-Seg
    cite: vitaseg
    quoted:
      source: the README of D0d0-10/ViTA-Seg
      protocol: not stated
      inputs: RGB, true visible mask
      values:
        KINS: {mIoU_full: 91.12, mIoU_occ: 63.48}
        COCOA-cls: {mIoU_full: 93.70, mIoU_occ: 49.88}
  - name: C2F-Seg, as ViTA-Seg gives it
    cite: gao2023c2fseg
    quoted:
      source: the README of D0d0-10/ViTA-Seg
      protocol: not stated
      inputs: not stated
      values:
        KINS: {mIoU_full: 87.89, mIoU_occ: 57.30}
        COCOA-cls: {mIoU_full: 87.15, mIoU_occ: 36.69}
