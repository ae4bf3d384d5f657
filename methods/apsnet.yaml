# The authors' schedule is unknown, so the paper tier keeps AISFormer's.
smoke: {model: {width: 8, convs: 1}}
mini:
  completion: {model: {width: 24, convs: 2}}
  detection: {model: {width: 28}}
