"""Turn SAM's overlapping proposals into the separate things of a picture."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from amodalbench.masks import rle
from amodalbench.masks.rle import Mask, Rle
from amodalbench.masks.runs import Ints

Logits = NDArray[np.float32]
"""(M, M), stretched over the whole picture."""

# Far below SAM's own 0.88 and 0.95: it is surer of an ear than of the elephant, and wholes are wanted.
MIN_QUALITY = 0.3
MIN_STABILITY = 0.7  # the IoU of the masks that the thresholds 1 and -1 give
MIN_AREA = 1 / 500  # of the picture
BACKDROP_BORDER = 0.2  # a segment that holds this share of the picture's border is sky, wall or ground
BACKDROP_SPAN = 0.9  # and so is one that spans this much of both its sides
MAX_SHARED = 0.25  # of the smaller of two segments; beyond it, one is a part of the other
SAME_IOU = 0.7  # beyond it, two prompts have found one object
SPECK = 0.01  # of an object


class Proposal(NamedTuple):
    logits: Logits
    quality: float  # the IoU that the segmenter expects of it


def points_to_try(objects: Sequence[Logits], side: int, budget: int) -> Ints:
    """Return points (N, 2) as x, y, in random order. Given objects, they lie where an occluder would."""
    region = np.full((side, side), not objects, np.uint8)
    for mask in (each > 0 for each in objects):
        if mask.any():
            hull = cv2.convexHull(cv2.findNonZero(mask.view(np.uint8)))
            cv2.fillConvexPoly(region, hull, 1)
            cv2.polylines(region, [hull], True, 1, thickness=max(4, round(mask.sum() ** 0.5 / 3)))
    for each in objects:
        region[each > 0] = 0
    points = np.argwhere(region)[:, ::-1]
    # More than the budget, since those that fall on a segment already found are passed over.
    return np.random.default_rng(0).permutation(points)[: 2 * budget]


def is_sound(proposal: Proposal) -> bool:
    sure, possible = (proposal.logits > 1).sum(), (proposal.logits > -1).sum()
    large = sure >= MIN_AREA * proposal.logits.size
    return bool(proposal.quality >= MIN_QUALITY and large and sure >= MIN_STABILITY * possible)


def choose(proposals: Sequence[Proposal], objects: Sequence[Logits]) -> list[Logits]:
    """Return the things besides `objects`, largest first. Wholes are preferred to their parts.

    A backdrop hides nothing, and as a neighbour it would invite every object to grow into it.
    """
    taken, chosen = [each > 0 for each in objects], []
    for logits in sorted((each.logits for each in proposals), key=lambda each: -(each > 0).sum()):
        mask = logits > 0
        if not _is_backdrop(mask) and not any(_coincide(mask, other) for other in taken):
            taken.append(mask)
            chosen.append(logits)
    return chosen


def _is_backdrop(mask: Mask) -> bool:
    # One pixel in, since masks fray at the very edge.
    border = np.mean([mask[1], mask[-2], mask[:, 1], mask[:, -2]])
    span = min(cv2.boundingRect(mask.view(np.uint8))[2:]) / len(mask)
    return bool(border >= BACKDROP_BORDER or span >= BACKDROP_SPAN)


def _coincide(first: Mask, second: Mask) -> bool:
    smaller = min(np.count_nonzero(first), np.count_nonzero(second))
    return bool(np.count_nonzero(first & second) > MAX_SHARED * smaller)


def _same(first: Mask, second: Mask) -> bool:
    return bool(np.count_nonzero(first & second) > SAME_IOU * np.count_nonzero(first | second))


def box_fit(logits: Logits, box: NDArray[np.floating]) -> float:
    """Return the IoU of the mask's own box with `box`, whose corners (2, 2) are in the logits' cells."""
    x, y, width, height = cv2.boundingRect((logits > 0).view(np.uint8))
    shared = (np.minimum(box[1], (x + width, y + height)) - np.maximum(box[0], (x, y))).clip(0).prod()
    return float(shared / (width * height + (box[1] - box[0]).prod() - shared))


def without_duplicates(objects: Sequence[Logits], claims: Sequence[float]) -> list[Logits]:
    """Empty each mask that repeats one with a higher claim, or an earlier one with the same claim.

    Otherwise the slivers between the two would be completed.
    """
    result, kept = list(objects), list[Mask]()
    for at in sorted(range(len(objects)), key=lambda at: -claims[at]):
        if any(_same(objects[at] > 0, other) for other in kept):
            result[at] = np.full_like(objects[at], -1)
        else:
            kept.append(objects[at] > 0)
    return result


def separate(objects: Sequence[Logits], others: Sequence[Logits], height: int, width: int) -> list[Rle]:
    """Return masks of both at the picture's size. A shared pixel goes to an object, then to the smaller."""
    every = [*without_duplicates(objects, [0] * len(objects)), *others]
    order = sorted(range(len(every)), key=lambda at: (at >= len(objects), (every[at] > 0).sum()))
    free, masks = np.ones((height, width), np.bool_), {}
    for at in order:
        stretched = cv2.resize(every[at], (width, height), interpolation=cv2.INTER_LINEAR)
        mask = _without_specks((stretched > 0) & free)
        free &= ~mask
        masks[at] = rle.encode(mask)
    return [masks[at] for at in range(len(every))]


def _without_specks(mask: Mask) -> Mask:
    """One stray speck would stretch the object's box and hull across the picture."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    if (window := mask[y : y + height, x : x + width]).size:
        _, piece, facts, _ = cv2.connectedComponentsWithStats(window.astype(np.uint8))
        window &= (facts[:, cv2.CC_STAT_AREA] >= SPECK * window.sum())[piece]
    return mask
