"""Training and prediction on MMEngine runners."""
