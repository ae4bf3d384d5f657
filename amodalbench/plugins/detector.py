"""Whole detectors: methods that turn an image into instances by any means.

H and W are an image's size after the harness has resized it. G is its true objects and N its detections;
either can be 0.
"""

from collections.abc import Sequence
from typing import ClassVar

from torch import Tensor

from amodalbench.plugins.info import Method


class WholeDetector(Method):
    """`forward` is required, and so is `loss` unless the weights stay as pretrained."""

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
