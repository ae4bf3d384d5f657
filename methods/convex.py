"""One filled convex hull around all parts of the visible mask."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import cv2
import numpy as np

from amodalbench.masks.rle import Mask
from amodalbench.plugins import Added, Input, MethodInfo, Rule, Shapes, Track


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

    def complete(self, track: Track) -> Iterator[Mask]:
        for time, visible in enumerate(track.visible_mask):
            filled = visible.astype(np.uint8)
            cv2.fillConvexPoly(filled, cv2.convexHull(cv2.findNonZero(filled)), 1)
            hull = filled.view(np.bool_)
            if self.confine:
                hull &= np.any([visible, *(each.visible_mask for each in track.neighbours[time])], axis=0)
            yield hull
