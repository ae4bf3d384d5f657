"""Turn a mask into polygons that a person can edit, and that fill nearly the same pixels in every tool."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy.spatial import KDTree

from amodalbench.masks import rle
from amodalbench.masks.patch import Patch
from amodalbench.masks.rle import Rle, to_rle

Polygon = NDArray[np.float64]
"""Corners (N, 2) as x, y, in pixels."""

MIN_IOU = 0.985
_TOLERANCES = (2, 1.5, 1.2, 1, 0.8, 0.65, 0.5, 0)  # in pixels; the last is exact
# COCO fills the pixels whose centres lie inside a polygon, and LabelMe also those that its outline crosses.
# An outline that is traced on an enlarged mask lies just within the pixels' edges, and so suits both.
_ZOOM = 3


def to_polygons(mask: Rle) -> list[Polygon]:
    """Return one polygon for each piece, largest first, with as few corners as `MIN_IOU` allows."""
    patch = Patch.from_rle(mask)
    if not patch.pixels.size:
        return []
    enlarged = patch.pixels.view(np.uint8).repeat(_ZOOM, 0).repeat(_ZOOM, 1)
    outlines, tree = cv2.findContours(enlarged, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    parents = tree[0, :, 3].tolist()
    for tolerance in _TOLERANCES:
        simple = [(cv2.approxPolyDP(each, _ZOOM * tolerance, True)[:, 0] + 0.5) / _ZOOM for each in outlines]
        pieces = {at: each for at, each in enumerate(simple) if parents[at] < 0 and len(each) > 2}
        for hole, parent in zip(simple, parents, strict=True):
            if parent in pieces and len(hole) > 2:
                pieces[parent] = _with_hole(pieces[parent], hole)
        if pieces and _least_iou(list(pieces.values()), patch) >= MIN_IOU:
            break
    by_size = sorted(pieces, key=lambda at: -cv2.contourArea(outlines[at]))
    return [(pieces[at] + patch.box[:2]).round(2) for at in by_size]


def _with_hole(outline: Polygon, hole: Polygon) -> Polygon:
    """A polygon has no holes, so the outline goes in along a slit, around the hole, and back."""
    distances, nearest = KDTree(outline).query(hole)
    inner, outer = distances.argmin(), nearest[distances.argmin()]
    return np.concatenate([outline[: outer + 1], hole[inner:], hole[: inner + 1], outline[outer:]])


def _least_iou(polygons: list[Polygon], patch: Patch) -> float:
    """Fill the polygons as COCO and as LabelMe do, and return the lower IoU with the patch."""
    flat: list[Any] = [each.ravel().tolist() for each in polygons]
    drawn = Image.new("1", patch.pixels.shape[::-1])
    for each in flat:
        ImageDraw.Draw(drawn).polygon(each, fill=1, outline=1)
    filled = rle.decode(to_rle(flat, *patch.pixels.shape)), np.array(drawn)
    return min(np.count_nonzero(it & patch.pixels) / np.count_nonzero(it | patch.pixels) for it in filled)
