"""Turn masks into polygons and back, as AISFormer's authors do to make their training targets.

A polygon is an array (P, 2) of x and y.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import cv2
import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from skimage.measure import find_contours

from amodalbench.data.occluders import Boxes, occluder_mask
from amodalbench.data.schema import Dataset, Instance
from amodalbench.masks import rle
from amodalbench.masks.rle import Rle, to_rle

Polygons = list[NDArray[Any]]

# An occluder's contour of more than so many points keeps only every n-th.
_THINNING = {500: 10, 200: 5, 100: 3, 50: 2, 0: 1}


class Traced(NamedTuple):
    instance: Any  # an `Instance` that has an amodal mask
    box: Sequence[float]  # x0, y0, x1, y1
    polygons: dict[str, Polygons]  # by the name of the mask


def trace(dataset: Dataset, objects: Sequence[Instance], occluder_boxes: Boxes | None) -> list[Traced]:
    """Trace one frame's objects, but for those that are too thin. Without a rule, trace no occluders."""
    found = [_traced(dataset, each) for each in objects]
    found = [each for each in found if all(each.polygons.values())]
    if occluder_boxes:
        # A neighbour is chosen by the box of its true mask, but it contributes its filled polygons.
        neighbours = [
            replace(
                it, amodal=getattr(it, occluder_boxes), visible=_filled(own["visible"], *it.amodal["size"])
            )
            for it, _, own in found
        ]
        for row, each in enumerate(found):
            others = neighbours[:row] + neighbours[row + 1 :]
            each.polygons["occluder"] = _surround(occluder_mask(each.instance, others, "amodal"))
    return found


def moved(polygons: Polygons, scale: tuple[float, float], mirror_width: int | None) -> Polygons:
    """Scale polygons, and mirror them if a width is given. The authors' code truncates integer points."""
    scaled = [(each * scale).astype(each.dtype) for each in polygons]
    return [each * (-1, 1) + (mirror_width, 0) for each in scaled] if mirror_width else scaled


def rasterise(polygons: Polygons, box: Sequence[float], size: int) -> NDArray[np.bool_]:
    """Fill the polygons in a grid (size, size) that covers the box x0, y0, x1, y1."""
    start, end = np.reshape(box, (2, 2))
    scale = size / np.maximum(end - start, 0.1)
    return rle.decode(_filled([(each - start) * scale for each in polygons], size, size))


def _traced(dataset: Dataset, instance: Any) -> Traced:
    """Take the amodal box and polygons from the file if it has them, and trace the rest."""
    box_text, polygon_text = dataset.as_written.get(instance.amodal["counts"], (b"", b""))
    box: Sequence[float] = rle.box(instance.amodal)
    with suppress(msgspec.DecodeError):
        x, y, width, height = msgspec.json.decode(box_text, type=tuple[float, float, float, float])
        box = np.clip([x, y, x + width, y + height], 0, instance.amodal["size"][::-1] * 2).tolist()
    try:
        written = msgspec.json.decode(polygon_text, type=list[list[int | float]])
        amodal = [np.reshape(each, (-1, 2)) for each in written if len(each) >= 6 and len(each) % 2 == 0]
    except msgspec.DecodeError:
        amodal = _border(instance.amodal)
    return Traced(instance, box, {"amodal": amodal, "visible": _border(instance.visible or instance.amodal)})


def _filled(polygons: Polygons, height: int, width: int) -> Rle:
    return to_rle([each.ravel().astype(float).tolist() for each in polygons], height, width)


def _border(mask: Rle) -> Polygons:
    """Join the indices of the mask's border pixels, which gives up half a pixel all round."""
    contours, _ = cv2.findContours(rle.decode(mask).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return [each[:, 0] for each in contours if len(each) >= 3]


def _surround(mask: Rle) -> Polygons:
    """Join the indices of the pixels just outside the mask, and thin the longer contours."""
    x0, y0, x1, y1 = rle.box(mask)
    x0, y0 = max(x0 - 1, 0), max(y0 - 1, 0)
    polygons = []
    for contour in find_contours(rle.decode(mask)[y0 : y1 + 2, x0 : x1 + 2], 0):
        step = next(step for points, step in _THINNING.items() if len(contour) > points)
        polygons.append(contour[::step, ::-1] + (x0, y0))
    return polygons
