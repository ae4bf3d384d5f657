"""Fill one convex hull around all parts of the visible mask."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import cv2
import numpy as np

from amodalbench.plugins import Added, Input, MethodInfo, Patch, Rule, Shapes, Track


class ConvexHull(Rule):
    """With `confine`, the hull is kept only where some object is visible: background hides nothing."""

    info = MethodInfo(
        name="convex",
        title="Convex",
        version=1,
        citation="A baseline in Zhan et al., Self-Supervised Scene De-occlusion, CVPR 2020",
        inputs={"visible_mask"},
    )

    def __init__(self, confine: Annotated[bool, Added(False), Shapes.PREDICTION] = False) -> None:
        super().__init__()
        self.confine = confine

    @classmethod
    def inputs_for(cls, options: Mapping[str, Any]) -> frozenset[Input]:
        inputs = super().inputs_for(options)
        return inputs | {"neighbours"} if options.get("confine") else inputs

    def complete(self, track: Track) -> Iterator[Patch]:
        for time, visible in enumerate(track.visible_patch):
            filled = visible.pixels.astype(np.uint8)
            cv2.fillConvexPoly(filled, cv2.convexHull(cv2.findNonZero(filled)), 1)
            hull, box = filled.view(np.bool_), visible.box
            if self.confine:
                near = [each for each in track.neighbour_patches[time] if each.meets(box)]
                hull &= np.any([each.within(box) for each in (visible, *near)], axis=0)
            yield Patch(hull, box, track.height, track.width)
