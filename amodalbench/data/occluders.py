"""Compute occluder targets by the rule of AISFormer's authors, on run-length masks."""

from collections.abc import Sequence
from typing import Literal, cast

import numpy as np
from pycocotools import mask as coco

from amodalbench.data.schema import Instance
from amodalbench.masks import rle
from amodalbench.masks.encodings import empty
from amodalbench.masks.rle import Box, Rle

MIN_BOX_IOU = 0.05
MAX_IGNORED_PIXELS = 20

Boxes = Literal["visible", "amodal"]


def occluder_mask(instance: Instance, frame_instances: Sequence[Instance], boxes: Boxes = "visible") -> Rle:
    """Return the visible pixels of nearby objects, within this instance's amodal box.

    Depth is never consulted, so objects behind this one count too. `boxes` says which of another object's
    boxes decides whether it is nearby: the authors use the visible one on KINS, the amodal one elsewhere.
    """
    return occluder_masks([instance], frame_instances, boxes)[0]


def occluder_masks(
    instances: Sequence[Instance], frame_instances: Sequence[Instance], boxes: Boxes = "visible"
) -> list[Rle]:
    """Return `occluder_mask` of several instances of one frame, measuring each box only once."""
    candidates = [
        (each, each.visible, rle.box(each.amodal if boxes == "amodal" and each.amodal else each.visible))
        for each in frame_instances
        if each.visible is not None and not each.crowd
    ]
    return [_occluder(instance, candidates) for instance in instances]


def _occluder(instance: Instance, candidates: Sequence[tuple[Instance, Rle, Box]]) -> Rle:
    if instance.amodal is None:
        raise ValueError("an occluder target needs an amodal label")
    size, box = instance.amodal["size"], rle.box(instance.amodal)
    nearby = [mask for other, mask, at in candidates if other is not instance and _iou(box, at) > MIN_BOX_IOU]
    if instance.others_visible is not None:  # the file merged the other objects, so they have no boxes
        nearby = [instance.others_visible]
    if nearby:
        inside = rle.intersection([rle.union(nearby), _filled(box, size)])
        if rle.area(inside) > MAX_IGNORED_PIXELS:
            return inside
    return empty(*size)


def _iou(first: Box, second: Box) -> float:
    """Follow the authors' convention, which adds a pixel to every width and height."""
    width = min(first[2], second[2]) - max(first[0], second[0]) + 1
    height = min(first[3], second[3]) - max(first[1], second[1]) + 1
    if width <= 0 or height <= 0:
        return 0.0
    areas = sum((x1 - x0 + 1) * (y1 - y0 + 1) for x0, y0, x1, y1 in (first, second))
    return width * height / (areas - width * height)


def _filled(box: Box, size: list[int]) -> Rle:
    x0, y0, x1, y1 = box
    return cast(Rle, coco.frPyObjects(np.array([[x0, y0, x1 - x0, y1 - y0]], np.float64), *size)[0])
