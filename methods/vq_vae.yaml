# The authors' schedule is unknown, so the paper tier keeps AISFormer's.
smoke: {model: {width: 8, convs: 1, prior_width: 4, codes: 8, code_dim: 4}}
mini: {model: {width: 32, convs: 3, prior_width: 16, codes: 32, code_dim: 8}}
