"""Derive visible masks from whole shapes and their depth order."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, cast

import numpy as np
from pycocotools import mask as coco

from amodalbench.data.schema import Dataset
from amodalbench.masks import rle
from amodalbench.masks.encodings import without
from amodalbench.masks.rle import Rle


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
            touched = _overlaps(rests, nearer)[:, 0]
            rests = [
                without(each, *nearer) if hit else each for each, hit in zip(rests, touched, strict=True)
            ]
        owner = np.array([owners[at] for at in level])
        tied = (_overlaps(rests, rests) & (owner[:, None] != owner)).any(axis=1)
        shown |= {at: None if tie else rest for at, rest, tie in zip(level, rests, tied, strict=True)}
        nearer = [rle.union([*nearer, *rests])]
    return [shown[at] for at in range(len(shapes))]


def _overlaps(rows: list[Rle], columns: list[Rle]) -> Any:
    return np.asarray(coco.iou(cast(Any, rows), cast(Any, columns), [0] * len(columns))) > 0


def derive_visible(dataset: Dataset) -> bool:
    """Give visible masks to a set that has none, if every object has a whole shape and a depth."""
    if dataset.modal:
        return False
    objects = [each for each in dataset.instances if not each.crowd]
    if not objects or any(each.visible or not each.amodal or each.depth_order is None for each in objects):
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
