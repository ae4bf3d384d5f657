"""One filled convex hull around all parts of the visible mask."""

from collections.abc import Iterator

import cv2
import numpy as np

from amodalbench.masks.rle import Mask
from amodalbench.plugins import MethodInfo, Rule, Track


class ConvexHull(Rule):
    info = MethodInfo(
        name="convex",
        title="Convex",
        version=1,
        citation="A baseline in Zhan et al., Self-Supervised Scene De-occlusion, CVPR 2020",
        inputs={"visible_mask"},
    )

    def complete(self, track: Track) -> Iterator[Mask]:
        for visible in track.visible_mask:
            filled = visible.astype(np.uint8)
            cv2.fillConvexPoly(filled, cv2.convexHull(cv2.findNonZero(filled)), 1)
            yield filled.view(np.bool_)
