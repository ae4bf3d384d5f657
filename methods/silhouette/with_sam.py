"""Silhouette from a photo and one visible mask: SAM 2.1 finds the neighbours."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from amodalbench.nn import occluders, sam
from amodalbench.plugins import Count, Crop, MethodInfo, Patch, Pretrained, Rule, Scene, Track

from ..sam2.base import RELEASED, SamMethod
from .memory import with_memory
from .network import SIZE, WEIGHTS, Silhouette
from .scene import Draft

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
        pixels = sam.pixel_values(rgb, self.size)[None].to(self.sam.device)
        maps = occluders.feature_maps(self.sam, self.sam.get_image_features(pixels, return_dict=True))
        return {str(level): each[0] for level, each in enumerate(maps)}

    def complete_scene(self, scene: Scene) -> Iterator[tuple[int, int, Patch]]:
        frames = (self._draft(scene, time) for time in range(len(scene)))
        for time, drafts in enumerate(with_memory(frames) if self.memory and len(scene) > 1 else frames):
            for number, draft in drafts.items():
                yield number, time, draft.amodal

    def _draft(self, scene: Scene, time: int) -> dict[int, Draft]:
        if not (objects := scene.at(time)):
            return {}
        maps = [each[None] for _, each in sorted(scene.features[time].items())]
        return self.silhouette.draft(objects, [self._occluders(maps, each) for each in objects])

    def _occluders(self, maps: list[Tensor], track: Track) -> list[Patch]:
        """Search around this object alone. The other objects' masks are not among the method's inputs."""
        own = occluders.on_grid(track.visible_mask[0], self.size // 4)
        frame = (0, 0, track.width, track.height)
        found = occluders.find_occluders(self.sam, maps, [own], self.points)
        return [Patch.of(Patch.pasted(each, frame, track.height, track.width, 0).pixels) for each in found]
