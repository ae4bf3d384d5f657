"""SAM 2.1 as released. It segments what is visible, so it is the floor for methods that are given a box."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from amodalbench.plugins import MethodInfo, Patch, Rule, Scene

from .base import RELEASED, SamMethod

BOXES_AT_ONCE = 8  # the decoder copies the frame's features for each


class Sam2(SamMethod, Rule):
    info = MethodInfo(
        name="sam2",
        title="SAM 2.1",
        version=1,
        citation="Ravi et al., SAM 2: Segment Anything in Images and Videos, 2024",
        inputs=("rgb", "visible_box"),
        pretrained=RELEASED,
        trained=False,
        config=Path(__file__).with_name("released.yaml"),
    )
    frozen = ("sam",)

    def __init__(self, size: int = 1024, tiny: bool = False) -> None:
        super().__init__(size, tiny)
        self.size = size

    def encode_frame(self, rgb: NDArray[np.uint8]) -> dict[str, Tensor]:
        return self.encode(rgb, self.size)

    def complete_scene(self, scene: Scene) -> Iterator[tuple[int, int, Patch]]:
        height, width = scene.height, scene.width
        zoom = self.size / torch.tensor([width, height, width, height])
        for time in range(len(scene)):
            if not (seen := scene.at(time)):
                continue
            features = {name: each[None] for name, each in scene.features[time].items()}
            boxes = (torch.tensor([track.visible_box[0] for track in seen]) * zoom).to(self.sam.device)
            masks = (
                mask for some in boxes.split(BOXES_AT_ONCE) for mask in self.decode(features, some[None])[0]
            )
            for track, logits in zip(seen, masks, strict=True):
                # SAM stretches logits, not probabilities.
                patch = Patch.pasted(logits.cpu().numpy(), (0, 0, width, height), height, width, threshold=0)
                yield track.number, time, patch
