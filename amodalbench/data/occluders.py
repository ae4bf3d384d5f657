"""Work out what hides what: visible masks from a depth order, and AISFormer's occluder targets."""

from collections.abc import Sequence
from itertools import compress, groupby
from typing import Any, Literal, cast

import numpy as np
from pycocotools import mask as coco

from amodalbench.data.schema import Dataset, Instance
from amodalbench.masks import rle
from amodalbench.masks.rle import Rle, without

MIN_BOX_IOU = 0.05
MAX_IGNORED_PIXELS = 20

Boxes = Literal["visible", "amodal"]


def uncovered(shapes: Sequence[Rle], depths: Sequence[int], owners: Sequence[int]) -> list[Rle | None]:
    """Return each of one image's shapes, less all that have a smaller depth.

    A result is None where it overlaps another owner's shape at the same depth: either could be in front.
    """
    shown: dict[int, Rle | None] = {}
    nearer: list[Rle] = []
    for _, group in groupby(sorted(range(len(shapes)), key=depths.__getitem__), depths.__getitem__):
        level = list(group)
        rests = [shapes[at] for at in level]
        if nearer:
            touched = rle.ious(rests, nearer)[:, 0] > 0
            rests = [without(it, *nearer) if hit else it for it, hit in zip(rests, touched, strict=True)]
        owner = np.array([owners[at] for at in level])
        tied = ((rle.ious(rests, rests) > 0) & (owner[:, None] != owner)).any(axis=1)
        shown |= {at: None if tie else rest for at, rest, tie in zip(level, rests, tied, strict=True)}
        nearer = [rle.union([*nearer, *rests])]
    return [shown[at] for at in range(len(shapes))]


def derive_visible(dataset: Dataset) -> bool:
    """Give visible masks to a set that has none, if every object has a whole shape and a depth."""
    objects = [each for each in dataset.instances if not each.crowd]
    lacking = (each.visible or not each.amodal or each.depth_order is None for each in objects)
    if dataset.modal or not objects or any(lacking):
        return False
    for _, group in groupby(sorted(objects, key=lambda each: each.frame), lambda each: each.frame):
        members = list(group)
        shapes, depths = zip(*((each.amodal, each.depth_order) for each in members), strict=True)
        for each, visible in zip(members, uncovered(shapes, depths, range(len(members))), strict=True):
            each.visible = visible
    for each in dataset.instances:
        each.visible = each.amodal if each.crowd else each.visible
    dataset.notes += depth_notes(dataset)
    return True


def depth_notes(dataset: Dataset) -> list[str]:
    notes = ["The file has no visible masks, so they follow from its depth order."]
    if tied := [each for each in dataset.instances if each.visible is None]:
        notes.append(
            f"{len(tied):,} object(s) overlap another at the same depth, so their visible masks are unknown; "
            f"the first is {dataset.describe(tied[0])}."
        )
    return notes


def occluder_mask(instance: Instance, frame_instances: Sequence[Instance], boxes: Boxes = "visible") -> Rle:
    """Return the visible pixels of nearby objects in this instance's amodal box, as AISFormer's authors do.

    Depth is never consulted, so objects behind this one count too. `boxes` says which of another object's
    boxes decides whether it is nearby: the authors use the visible one on KINS, the amodal one elsewhere.
    """
    return occluder_masks([instance], frame_instances, boxes)[0]


def occluder_masks(
    instances: Sequence[Instance], frame_instances: Sequence[Instance], boxes: Boxes = "visible"
) -> list[Rle]:
    """Return `occluder_mask` of several instances of one frame, measuring each box only once."""
    others = [(each, each.visible) for each in frame_instances if each.visible and not each.crowd]
    grown = [_grown_box(it.amodal if boxes == "amodal" and it.amodal else shown) for it, shown in others]
    places, masks = np.reshape(grown, (-1, 4)), []
    for instance in instances:
        if instance.amodal is None:
            raise ValueError("an occluder target needs an amodal label")
        ious = np.ravel(coco.iou(_grown_box(instance.amodal)[None], places, [0] * len(others)))
        nearby = [shown for other, shown in compress(others, ious > MIN_BOX_IOU) if other is not instance]
        if instance.others_visible is not None:  # the file merged the other objects, so they have no boxes
            nearby = [instance.others_visible]
        size, (x0, y0, x1, y1) = instance.amodal["size"], map(float, rle.box(instance.amodal))
        corners = [x0, y0, x0, y1, x1, y1, x1, y0]
        inside = rle.intersection([rle.union(nearby), rle.to_rle([corners], *size)]) if nearby else None
        masks.append(inside if inside and rle.area(inside) > MAX_IGNORED_PIXELS else rle.empty(*size))
    return masks


def _grown_box(mask: Rle) -> Any:
    """Return x, y, width and height by the authors' convention, which adds a pixel to the last two."""
    return coco.toBbox(cast(Any, mask)) + np.array([0, 0, 1, 1])
