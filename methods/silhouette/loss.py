"""Silhouette's loss. Every tensor is (N, S, S): N frames of S × S cells. Masks are shares of a cell."""

import torch
from torch import Tensor
from torch.nn import functional as F

from amodalbench.plugins import Tensors


def losses(logits: Tensors, free: Tensor, near: Tensor, amodal: Tensor, visible: Tensor) -> Tensors:
    """Cross-entropy in every cell, and soft forms of mIoU_full and mIoU_occ in those `near` a neighbour.

    Elsewhere nothing rewards a guess, so the output there stays a probability. A network that is not given
    the visible mask has `visible` logits too.
    """
    finds_visible = "visible" in logits
    wanted = torch.minimum(amodal if finds_visible else amodal - visible, free).clamp(min=0)
    unseen = (free - visible).clamp(min=0) if finds_visible else free
    hidden = torch.minimum(wanted, amodal - visible).clamp(min=0)

    def entropy(name: str, truth: Tensor) -> Tensor:
        cells = F.binary_cross_entropy_with_logits(logits[name], truth, free, reduction="none")
        return (_area(cells) / (_area(amodal) + 16)).mean()  # a speck must not outweigh its batch

    guess = logits["amodal"].sigmoid() * near
    truth, both = _area(hidden * near), _area(guess * hidden)
    either = _area(guess * unseen) + truth - both
    terms = {
        "entropy": entropy("amodal", wanted / free.clamp(min=1e-3)),
        "full": ((either - both) / (_area(visible) + either + 1)).mean(),
        "occluded": ((truth > 0) * (1 - both / (either + 1))).mean(),
    }
    return {**terms, "visible": entropy("visible", visible)} if finds_visible else terms


def _area(planes: Tensor) -> Tensor:
    return planes.sum((1, 2))
