"""From a network's logits to what gets pasted into the frame."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from amodalbench.errors import RunFailed
from amodalbench.plugins.info import Method


def to_probabilities(logits: Tensor, method: Method) -> NDArray[np.float32]:
    """Of the same shape. NaN fails the run, since it would pass for an empty mask."""
    probabilities = logits.float().sigmoid().cpu().numpy()
    if np.isnan(probabilities).any():
        raise RunFailed(f"{method.info.name} predicts NaN. If its training diverged, lower train.lr.")
    return probabilities
