"""Find who occludes whom, among the N visible masks of one frame."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from amodalbench.plugins import Patch

Pair = tuple[int, int]
Order = NDArray[np.bool_]
"""(N, N): [i, j] is true if j directly occludes i."""

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def close_gaps(masks: Sequence[Patch], radius: int) -> list[Patch]:
    """Close the masks' union with a disc of this radius, and give each new pixel to the nearest mask."""
    if not radius or len(masks) < 2:
        return list(masks)
    height, width = masks[0].height, masks[0].width
    owners = np.full((height, width), -1, np.int32)
    for index, mask in enumerate(masks):
        x0, y0, x1, y1 = mask.box
        owners[y0:y1, x0:x1][mask.pixels] = index
    union = owners >= 0
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))
    # Without the padding, OpenCV would also close the gaps between masks and the frame's edge.
    closed = cv2.morphologyEx(np.pad(union, radius).view(np.uint8), cv2.MORPH_CLOSE, disc)
    gaps = closed[radius:-radius, radius:-radius].view(np.bool_) & ~union
    # OpenCV numbers the union's pixels row by row, from 1.
    _, nearest = cv2.distanceTransformWithLabels(
        (~union).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5, labelType=cv2.DIST_LABEL_PIXEL
    )
    gap_owners = np.full((height, width), -1, np.int32)
    gap_owners[gaps] = owners[union][nearest[gaps] - 1]
    return [mask | Patch.of(gap_owners == index) for index, mask in enumerate(masks)]


def touching(masks: Sequence[Patch]) -> list[Pair]:
    """List the pairs i < j that overlap or share a pixel's edge."""
    boxes = np.array([mask.box for mask in masks]).reshape(-1, 2, 2)
    near = (boxes[:, None, 0] <= boxes[None, :, 1]).all(axis=2)
    pairs = []
    for i, candidates in enumerate(np.triu(near & near.T, 1)):
        if candidates.any():
            x0, y0, x1, y1 = masks[i].box
            around = (x0 - 1, y0 - 1, x1 + 1, y1 + 1)
            reach = cv2.dilate(masks[i].within(around).view(np.uint8), _CROSS).view(np.bool_)
            pairs += [
                (i, j) for j in np.flatnonzero(candidates).tolist() if (masks[j].within(around) & reach).any()
            ]
    return pairs


def recover_order(
    masks: Sequence[Patch], growth: Callable[[list[Pair]], Sequence[float]], can_hide: Sequence[bool]
) -> Order:
    """Of two masks that touch, the one that grows more into the other is behind; a tie says nothing.

    `growth` gives, for each (i, j), the pixels of the frame that i gains when completed under j.
    """
    pairs = [(i, j) for i, j in touching(masks) if can_hide[i] or can_hide[j]]
    pairs += [(j, i) for i, j in pairs]
    gains = np.zeros((len(masks), len(masks)))
    for pair, gain in zip(pairs, growth(pairs), strict=True):
        gains[pair] = gain
    return (gains > gains.T) & np.array(can_hide, np.bool_)


def ancestors(order: Order, index: int) -> list[int]:
    """List an object's occluders, theirs, and so on. The order may have cycles."""
    found, queue = {index}, [index]
    while queue:
        new = set(np.flatnonzero(order[queue.pop()]).tolist()) - found
        found |= new
        queue += new
    return sorted(found - {index})
