"""A detection method is a mask head or a whole detector.

For a mask head, N is regions (it can be 0), C channels, S the side of a region's features, and M = 2S the
side of its masks. Both cover the amodal box in detection, and the doubled visible box in completion.
For a whole detector, H and W are an image's size after the harness has resized it. G is its true objects and
N its detections, and either can be 0.
"""

from collections.abc import Sequence
from typing import ClassVar, Self

from torch import Tensor, nn
from torch.nn import functional as F

from amodalbench.plugins.info import Method


class ShapePrior(nn.Module):
    """Models amodal shapes. It is trained, cached and frozen before the head that owns it."""

    frozen = False

    def loss(self, masks: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Return named scalars for 0-or-1 float masks (N, M, M) and their labels (N,)."""
        raise NotImplementedError

    def finish(self, masks: Tensor, labels: Tensor) -> None:
        """Fill any buffers. It runs once after training, in eval mode, on the training set's masks."""

    def freeze(self) -> None:
        self.frozen = True
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.frozen)


class MaskHead(Method):
    """Turns a region's features into masks. Only `forward` is required. In completion every label is 0."""

    task = "detection"
    # Which of `amodal`, `visible`, `invisible` and `occluder` the loss reads.
    targets: tuple[str, ...] = ("amodal",)
    # Set `self.prior` to a ShapePrior to have it trained first. A built-in head must also annotate
    # `prior` in its class, or the `prior` settings would stay out of its keys.
    prior: ShapePrior | None
    # Set `self.box_tower` to replace the detector's two fully connected layers. It maps (N, C, S/2, S/2)
    # to (N, box_tower.out_features), from which the detector predicts class and box.
    box_tower: nn.Module | None

    def __init__(self) -> None:
        super().__init__()
        self.prior = None
        self.box_tower = None

    def forward(self, features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Map features (N, C, S, S) and labels (N,) to logits (N, M, M): `amodal`, optionally `visible`."""
        raise NotImplementedError

    def loss(self, features: Tensor, labels: Tensor, targets: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return named scalars, already weighted, from 0-or-1 float targets (N, M, M). N is never 0.

        The default is cross-entropy on each of `self.targets`.
        """
        logits = self(features, labels)
        return {it: F.binary_cross_entropy_with_logits(logits[it], targets[it]) for it in self.targets}

    def rescore(self, features: Tensor, labels: Tensor, scores: Tensor) -> Tensor:
        """Return new scores (N,) for candidate detections, before NMS. It runs only if overridden."""
        return scores


class WholeDetector(Method):
    """Turns an image into instances. `forward` is required, and so is `loss` if it is trained here."""

    task = "detection"
    # Which of `amodal`, `visible`, `invisible` and `occluder` the loss reads.
    targets: tuple[str, ...] = ("amodal",)
    # If it is not trained here: the name of the class behind each label of its pretrained weights.
    classes: ClassVar[Sequence[str]] = ()

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        """Detect in one RGB image (3, H, W) of floats from 0 to 1. The order of the detections is free.

        Returns `scores` (N,) from 0 to 1, `labels` (N,) from 0 to `num_classes` - 1, `amodal` and optionally
        `visible`. Masks are booleans or probabilities (N, h, w) of any size, and span the whole image.
        """
        raise NotImplementedError

    def loss(self, images: list[Tensor], targets: list[dict[str, Tensor]]) -> dict[str, Tensor]:
        """Return named scalars, already weighted, for images like `forward`'s, which differ in size.

        An image's targets are `labels` (G,), amodal `boxes` (G, 4) as x0, y0, x1, y1 in its pixels, and
        booleans (G, H, W) for each of `self.targets`.
        """
        raise NotImplementedError
