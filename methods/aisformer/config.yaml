smoke: {model: {dim: 8, hidden: 16, dropout: 0.0}}
mini:
  model: {dropout: 0.0}
  completion: {model: {dim: 24, heads: 1, hidden: 48}}
  detection: {model: {dim: 40, hidden: 96}}
paper:
  detection:
    # The tier's schedules are AISFormer's own. Its targets lose pixels, so only the official sets take them.
    datasets:
      kins: &official {detector: {targets: polygons}}
      d2sa: *official
      cocoa-cls: *official
