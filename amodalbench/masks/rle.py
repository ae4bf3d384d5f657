"""Work with compressed COCO run-length masks, always in the full frame."""

from collections.abc import Sequence
from typing import Any, TypedDict, cast

import hotcoco
import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco

Mask = NDArray[np.bool_]
"""A dense mask, (H, W)."""

Box = tuple[int, int, int, int]
"""Pixels x0, y0, x1, y1. The maxima are exclusive."""


class Rle(TypedDict):
    size: list[int]  # height, width
    counts: str


def _text(code: Any) -> Rle:
    return {"size": [int(side) for side in code["size"]], "counts": code["counts"].decode()}


def encode(mask: NDArray[Any]) -> Rle:
    return _text(coco.encode(np.asfortranarray(mask, dtype=np.uint8)))


def decode(rle: Rle) -> Mask:
    # Training decodes several masks a crop, and pycocotools takes 30 µs on each, mostly to raise a warning.
    return np.ascontiguousarray(hotcoco.mask.decode(cast(Any, rle))).view(np.bool_)


def area(rle: Rle) -> int:
    return int(coco.area(cast(Any, rle)))


def box(rle: Rle) -> Box:
    """Return the tight box, which is all zeros for an empty mask."""
    x, y, width, height = map(int, coco.toBbox(cast(Any, rle)))
    return x, y, x + width, y + height


def union(rles: Sequence[Rle]) -> Rle:
    """Unite one or more masks of one size."""
    return _text(coco.merge(cast(Any, list(rles))))


def intersection(rles: Sequence[Rle]) -> Rle:
    """Intersect one or more masks of one size."""
    return _text(coco.merge(cast(Any, list(rles)), intersect=True))
