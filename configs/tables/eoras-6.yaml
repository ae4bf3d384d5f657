title: EoRaS helped by the visible mask
quotes: eoras-6
task: completion
metrics: [mIoU_full, mIoU_occ]
columns:
  - {name: MOVi-B, official: movi-b, generated: orbit-simple}
  - {name: MOVi-D, official: movi-d, generated: orbit-complex}
rows:
  - {name: EoRaS, method: eoras}
  - {name: "+PP*", method: eoras, set: {post: predicted-visible}}
  - {name: "+PP", method: eoras, set: {post: true-visible}}
  - {name: "+SG", method: eoras, set: {model.shape_guidance: true}}
notes:
  # The paper says intersection, which its own numbers rule out.
  - {text: United with the predicted visible mask., rows: ["+PP*"]}
  - {text: United with the true visible mask., rows: ["+PP"]}
  - {text: Trained with the visible mask as a fourth channel., rows: ["+SG"]}
mini_notes:
  - text: With amodalbench's BEV geometry.
    rows: [eoras]
