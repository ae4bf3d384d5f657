# With `model.tiny`, random weights from this seed stand in for the released ones.
seed: 0
