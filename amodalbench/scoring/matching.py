"""COCO's greedy matching and average precision, on arrays.

Engines that go straight to AP keep their matches to themselves. With the matches in hand, one pass over
the masks serves every breakdown and every bootstrap sample. D detections, G true objects, T thresholds,
R rows of weights, C classes.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np
from pycocotools import mask as coco

from amodalbench.masks.rle import Rle
from amodalbench.masks.runs import Ints
from amodalbench.scoring.scores import Bools, Floats, ratio

THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
MAX_DETECTIONS = 100  # for each image and class


class Pairs(NamedTuple):
    """The detections and true objects of one image and class that overlap enough to match."""

    detection: Ints
    truth: Ints
    iou: Floats


def _members(group: Ints) -> dict[int, Ints]:
    order = np.argsort(group, kind="stable")
    names, starts = np.unique(group[order], return_index=True)
    return {name: order[a:b] for name, (a, b) in zip(names.tolist(), pairwise([*starts, None]), strict=True)}


def ranks(group: Ints, score: Floats) -> Ints:
    """Each detection's place by score within its group, from 0. Ties keep their order."""
    order = np.lexsort((-score, group))
    rank = np.empty(len(order), np.int64)
    rank[order] = np.arange(len(order)) - np.searchsorted(group[order], group[order])
    return rank


def overlaps(
    pred_masks: Sequence[Rle], pred_group: Ints, gt_masks: Sequence[Rle], gt_group: Ints, crowd: Bools
) -> Pairs:
    found: list[Any] = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
    truths = _members(gt_group)
    for group, rows in _members(pred_group).items():
        columns = truths.get(group)
        if columns is not None:
            preds, gts = [pred_masks[i] for i in rows.tolist()], [gt_masks[i] for i in columns.tolist()]
            iou = cast(Any, coco).iou(preds, gts, crowd[columns].view(np.uint8))
            row, column = (iou >= THRESHOLDS[0]).nonzero()
            found.append((rows[row], columns[column], iou[row, column]))
    return Pairs(*map(np.concatenate, zip(*found, strict=True)))


def match(pairs: Pairs, rank: Ints, crowd: Bools, counted: Bools) -> tuple[Bools, Bools]:
    """Two (T, D) tables: detections that match a counted object, and those that match any other.

    Best score first, a detection takes the free object that it overlaps most, counted objects before the
    others and the later of two equals. A crowd is never used up. All images advance one rank at a time.
    """
    order = np.lexsort(
        (-pairs.truth, -pairs.iou, ~counted[pairs.truth], pairs.detection, rank[pairs.detection])
    )
    detection, truth, iou = (column[order] for column in pairs)
    hit, excused = np.zeros((2, len(THRESHOLDS), len(rank)), np.bool_)
    free = np.ones((len(THRESHOLDS), len(crowd)), np.bool_)
    for start, stop in pairwise(np.searchsorted(rank[detection], np.arange(MAX_DETECTIONS + 1))):
        level, pair = ((iou[start:stop] >= THRESHOLDS[:, None]) & free[:, truth[start:stop]]).nonzero()
        who, what = detection[start + pair], truth[start + pair]
        best = np.diff(level * len(rank) + who, prepend=-1) != 0
        level, who, what = level[best], who[best], what[best]
        free[level, what] = crowd[what]
        hit[level, who], excused[level, who] = counted[what], ~counted[what]
    return hit, excused


def average_precision(hit: Bools, excused: Bools, weights: Floats, wanted: Floats) -> Floats:
    """(R, T) for one class, with 101 recall points; NaN in a row that has no true object.

    The (T, D) tables are in falling score order, `weights` (R, D) counts each detection's copies, and
    `wanted` (R,) the true objects.
    """
    result = np.zeros((len(weights), len(THRESHOLDS)))
    so_far = np.cumsum(weights, axis=1)
    for level in range(len(THRESHOLDS)):
        # Precision peaks only at hits, so the curve is needed nowhere else.
        hits, skipped = np.flatnonzero(hit[level]), np.flatnonzero(excused[level])
        right = np.cumsum(weights[:, hits], axis=1)
        uncounted = np.zeros((len(weights), len(skipped) + 1))
        np.cumsum(weights[:, skipped], axis=1, out=uncounted[:, 1:])
        precision = right / np.maximum(so_far[:, hits] - uncounted[:, np.searchsorted(skipped, hits)], 1)
        envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
        reached = np.searchsorted(RECALLS, right / np.maximum(wanted, 1)[:, None], side="right")
        result[:, level] = (envelope * np.diff(reached, axis=1, prepend=0)).sum(axis=1) / len(RECALLS)
    result[wanted == 0] = np.nan
    return result


def class_mean(values: Floats) -> Floats:
    """(R, C) to (R,), over the classes that have truth."""
    return ratio(np.nansum(values, axis=1), (~np.isnan(values)).sum(axis=1))
