"""Decide which segment of a mask image, or of an array of masks, is the background."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from statistics import median_low

import numpy as np

from amodalbench.masks import rle
from amodalbench.masks.rle import Rle
from amodalbench.masks.runs import BadMask

MIN_UNLABELLED = 0.1  # of the pixels; less may be void outlines, beside a background that has a label
DOUBTFUL_BORDER = 0.5  # of the picture's border
SURE_BORDER = 0.75


def find_background(
    frames: Sequence[Mapping[int, Rle]], name: Callable[[int], str] = "mask {}".format, ids: bool = True
) -> int | None:
    """Return the key of the mask that is the background, or None if every mask is an object.

    The background is the blank part of the picture, which no mask covers. If nothing is blank, it is the
    mask that holds three quarters of the border. `BadMask` says why, if there is no such mask, or if one
    holds half of the border although something is blank.

    `frames` holds each picture's masks. A key means the same in all of them, and the median picture decides.
    `ids` says that the blank part was left unlabelled on purpose, as with id 0 or an array's False, and is
    not merely black. An object may then hold the border. `name` words a key for the message.
    """
    shares: list[dict[int, float]] = []  # of each picture's border
    blank = pixels = 0
    for masks in filter(None, frames):
        covered = rle.union(list(masks.values()))
        height, width = covered["size"]
        uncovered = height * width - rle.area(covered)
        if uncovered or len(masks) > 1:  # a picture of one segment tells nothing
            shares.append({key: _border_share(mask) for key, mask in masks.items()})
            blank, pixels = blank + uncovered, pixels + height * width
    if not shares or (ids and blank >= MIN_UNLABELLED * pixels):
        return None
    usual = {key: median_low(each.get(key, 0) for each in shares) for key in set().union(*shares)}
    key = max(usual, key=usual.__getitem__)
    holds = f"{name(key)} holds {usual[key]:.0%} of the border"
    if not blank and usual[key] < SURE_BORDER:
        raise BadMask(f"the background is unclear: nothing is blank or surrounds the rest ({holds})")
    if blank and usual[key] > DOUBTFUL_BORDER:
        raise BadMask(f"the background is unclear: it should be blank, but {holds}")
    return None if blank else key


def _border_share(mask: Rle) -> float:
    border = _border(*mask["size"])
    return rle.area(rle.intersection([mask, border])) / rle.area(border)


@lru_cache(maxsize=16)
def _border(height: int, width: int) -> Rle:
    edge = np.ones((height, width), np.bool_, order="F")
    edge[1:-1, 1:-1] = False
    return rle.encode(edge)
