title: The authors' released weights
quotes: aisformer-1
task: detection
metrics: [AP, AP50, AP75, AR1]
columns:
  - {name: KINS, official: kins}
rows:
  - name: AISFormer R50
    method: aisformer
    download: released-checkpoints
    weights: checkpoints/aisformer-kins.pth
