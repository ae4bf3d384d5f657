# How far a `paper` record may lie from its published value, either way, in points. Cells are named
# TABLE/DATASET/ROW/METRIC, and the last pattern that matches wins. Neither paper gives a spread, and no
# `paper` run has been made, so these are judgements and not measurements.

# About the margin that the paper claims between methods.
"aisformer-*": 1.5
# The smallest test set, with 80 classes.
"aisformer-2/COCOA-cls": 2.0
# Near-repeats in the paper's own slot table differ by up to 0.35.
"eoras-*": 1.0
# Few labelled frames, or a model whose code was not released.
"eoras-*/KITTI": 2.0
"eoras-5": 2.0
"eoras-1/*/BiLSTM": 2.0
"eoras-1/*/AISFormer": 2.0
"eoras-1/*/PCNet": 2.0
"eoras-*/*/SaVos-sup.*": 3.0
"aisformer-1/*/VQ-VAE*": 3.0
"aisformer-1/*/APSNet*": 3.0
# No training: only rounding, and the way a hull's edge is drawn.
"eoras-1/*/VM": 0.05
"eoras-1/*/Convex": 0.5
