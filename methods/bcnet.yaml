# The published rows were retrained by AISFormer's authors, so the paper tier keeps their schedules.
smoke: {model: {width: 8, convs: 2}}
mini:
  completion: {model: {width: 24, convs: 3}}
  detection: {model: {width: 32}}
