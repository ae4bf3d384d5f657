"""Silhouette from a photo and one visible mask: SAM 2.1 finds the neighbours."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from amodalbench.nn import occluders
from amodalbench.plugins import Count, Crop, MethodInfo, Patch, Pretrained, Rule, Scene, Track

from ..sam2.base import LEVELS, RELEASED, SamMethod
from .memory import with_memory
from .network import SIZE, WEIGHTS, Silhouette
from .scene import Draft, consistent

# The key covers Silhouette's file by this, and SAM's by its hash in nn/sam.py.
BOTH = Pretrained(source=WEIGHTS, trained_on=f"drawn shapes + {RELEASED.trained_on}")


class SilhouetteSam(SamMethod, Rule):
    info = MethodInfo(
        name="silhouette-sam",
        title="Silhouette + SAM",
        version=1,
        citation="amodalbench's own baseline, with SAM 2.1 (Ravi et al. 2024)",
        inputs=("rgb", "visible_box", "visible_mask"),
        pretrained=BOTH,
        trained=False,
        config=Path(__file__).with_suffix(".yaml"),
    )
    frozen = ("sam", "silhouette")

    def __init__(
        self,
        *,
        threshold: float,
        open_threshold: float,
        size: Count = 512,
        points: Count = occluders.POINTS,
        memory: bool = True,
        tiny: bool = False,
    ) -> None:
        super().__init__(size, tiny)
        self.size, self.points, self.memory = size, points, memory
        crop = Crop(size=SIZE, mask_size=SIZE)
        self.silhouette = Silhouette(crop, threshold=threshold, open_threshold=open_threshold)

    @classmethod
    def pretrained_for(cls, options: Any) -> Pretrained:
        return BOTH

    def load_pretrained(self) -> None:
        super().load_pretrained()
        self.silhouette.load_pretrained()

    def encode_frame(self, rgb: NDArray[np.uint8]) -> dict[str, Tensor]:
        return self.encode(rgb, self.size)

    def complete_scene(self, scene: Scene) -> Iterator[tuple[int, int, Patch]]:
        frames = (self._draft(scene, time) for time in range(len(scene)))
        for time, drafts in enumerate(with_memory(frames) if self.memory and len(scene) > 1 else frames):
            for number, draft in drafts.items():
                yield number, time, draft.amodal

    def _draft(self, scene: Scene, time: int) -> dict[int, Draft]:
        if not (objects := scene.at(time)):
            return {}
        fine, middle, coarse = (scene.features[time][level][None] for level in LEVELS)
        maps = [fine, middle, coarse + self.sam.no_memory_embedding.view(-1, 1, 1)]
        return {track.number: self._draft_among_occluders(maps, track) for track in objects}

    def _draft_among_occluders(self, maps: list[Tensor], track: Track) -> Draft:
        """Search around this object alone. The other objects' masks are not among the method's inputs."""
        own, size = track.visible_mask[0], (track.height, track.width)
        found = occluders.find_occluders(
            self.sam, maps, [occluders.on_grid(own, self.size // 4)], self.points
        )
        others = (Patch.pasted(each, (0, 0, *size[::-1]), *size, threshold=0).pixels & ~own for each in found)
        masks = [Patch.of(each) for each in (own, *others) if each.any()]
        things = Scene(1, [Track(1, *size, visible_mask=[it], visible_box=[it.box]) for it in masks]).tracks
        # SAM's segments are completed too, since that shows which of them lie behind the object.
        return consistent(self.silhouette.draft(things))[0]
