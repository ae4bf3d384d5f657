smoke: {model: {width: 8, convs: 2}}
mini:
  completion: {model: {width: 24, convs: 3}}
  detection: {model: {width: 32}}
paper:
  detection:
    # AISFormer's authors trained the published rows, so the schedules and the targets are theirs.
    datasets:
      kins: &official {detector: {targets: polygons}}
      d2sa: *official
      cocoa-cls: *official
