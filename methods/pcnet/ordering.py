"""Who occludes whom, among the N visible masks of one frame."""

from collections.abc import Callable, Sequence
from itertools import combinations

import cv2
import numpy as np
from numpy.typing import NDArray

from amodalbench.masks.rle import Mask

Pair = tuple[int, int]
Order = NDArray[np.bool_]
"""(N, N): [i, j] is true if j directly occludes i."""

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def touching(masks: Sequence[Mask]) -> list[Pair]:
    """The pairs i < j that overlap or share a pixel's edge."""
    reaches = []
    for mask in masks:
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        near = np.s_[max(y - 1, 0) : y + height + 1, max(x - 1, 0) : x + width + 1]
        reaches.append((near, cv2.dilate(mask[near].view(np.uint8), _CROSS).view(np.bool_)))
    pairs = combinations(range(len(masks)), 2)
    return [(i, j) for i, j in pairs if (masks[j][reaches[i][0]] & reaches[i][1]).any()]


def recover_order(masks: Sequence[Mask], growth: Callable[[list[Pair]], Sequence[float]]) -> Order:
    """Of two masks that touch, the one that grows more into the other is behind; a tie says nothing.

    `growth` gives, for each (i, j), the pixels of the frame that i gains when completed under j.
    """
    pairs = touching(masks)
    pairs += [(j, i) for i, j in pairs]
    gains = np.zeros((len(masks), len(masks)))
    for pair, gain in zip(pairs, growth(pairs), strict=True):
        gains[pair] = gain
    return gains > gains.T


def ancestors(order: Order, index: int) -> list[int]:
    """An object's occluders, theirs, and so on. The order may have cycles."""
    found, queue = {index}, [index]
    while queue:
        new = set(np.flatnonzero(order[queue.pop()]).tolist()) - found
        found |= new
        queue += new
    return sorted(found - {index})
