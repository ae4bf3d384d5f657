"""Occlusion order, read from completions.

Of two objects, the one whose amodal mask covers more of the other's visible mask is behind.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from amodalbench.masks.patch import Patch
from amodalbench.masks.rle import Ints, Rle, area, ious

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def covered_pixels(visible: Sequence[Rle], amodal: Sequence[Rle]) -> Ints:
    """Return (N, N) counts: [i, j] is the visible pixels of object i that lie in the amodal mask of j."""
    shares = ious(visible, amodal, crowd=True).reshape(len(visible), len(amodal))  # even if there are none
    return np.rint(shares.T * [area(mask) for mask in visible]).T.astype(np.int64)


def order_of(visible: Sequence[Rle], amodal: Sequence[Rle]) -> Ints:
    """Return (N, N): 1 where object i is in front of j, -1 where it is behind, and otherwise 0."""
    covered = covered_pixels(visible, amodal)
    return np.sign(covered - covered.T)


def ordered_pairs(
    predicted: Sequence[Rle], amodal: Sequence[Rle], visible: Sequence[Rle]
) -> tuple[Ints, Ints]:
    """Score one frame as PCNet's authors do, on the touching pairs that have a true order.

    For each object, return how many of its occluders the predictions put in front of it, and how many it has.
    """
    covered = covered_pixels(visible, amodal)
    # The authors give a tie in the ground truth to the earlier object, unless both counts are zero.
    in_front = (covered > covered.T) | np.triu((covered == covered.T) & (covered > 0), 1)
    patches = {at: Patch.from_rle(visible[at]) for at in np.unique(np.argwhere(in_front))}
    for front, back in np.argwhere(in_front):
        in_front[front, back] = _touch(patches[front], patches[back])
    right = in_front & (order_of(visible, predicted) == 1)
    return right.sum(axis=0), in_front.sum(axis=0)


def _touch(first: Patch, second: Patch) -> bool:
    x0, y0, x1, y1 = first.box
    window = (x0 - 1, y0 - 1, x1 + 1, y1 + 1)
    return bool((cv2.dilate(first.within(window).view(np.uint8), _CROSS) & second.within(window)).any())
