"""AISFormer: each kind of mask is a transformer query."""

from collections.abc import Mapping
from typing import Any

from .head import AISFormer

__all__ = ["AISFormer", "load_released_head"]


def load_released_head(state_dict: Mapping[str, Any]) -> AISFormer:
    """Build the authors' head in eval mode, from its own state dict or from their whole detector's.

    Call it with RoI features (N, 256, 14, 14) for `amodal`, `visible`, `occluder` and `invisible` logits
    (N, 28, 28).
    """
    head = AISFormer(in_channels=256, roi_size=14)
    head.load_state_dict(head.convert_checkpoint(state_dict))
    return head.eval()
