"""Do COCO's greedy matching and average precision on arrays.

Engines that go straight to AP keep their matches to themselves. With the matches in hand, one pass over
the masks serves every breakdown and every bootstrap sample. There are D detections, T thresholds,
R rows of weights and C classes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from hotcoco.primitives import mask_iou
from pycocotools import mask as coco

from amodalbench.masks.parallel import in_parallel
from amodalbench.masks.rle import Ints, Rle
from amodalbench.scoring.scores import Bools, Floats, ratio

THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
MAX_DETECTIONS = 100  # for each image and class


class Overlaps(NamedTuple):
    """It lists the detections and true objects of one group that share a pixel."""

    detection: Ints
    truth: Ints
    iou: Floats


class Pairs(NamedTuple):
    """It lists the overlaps that are large enough to match."""

    detection: Ints
    truth: Ints
    passes: Ints  # bit t is set if the IoU reaches threshold t
    choice: Ints  # 0 for the detection's largest IoU, then 1…; the later object wins a tie


def _places(ordered: Ints) -> Ints:
    """Return each element's place, from 0, among its equals."""
    return np.arange(len(ordered)) - np.searchsorted(ordered, ordered)


def ranks(group: Ints, score: Floats) -> Ints:
    """Return each detection's place by score within its group, from 0. Ties keep their order."""
    order = np.lexsort((-score, group))
    rank = np.empty(len(order), np.int64)
    rank[order] = _places(group[order])
    return rank


def _members(group: Ints, wanted: Ints) -> tuple[Ints, Ints, Ints]:
    """Return an order that sorts `group`, and where each wanted group starts and stops in it."""
    order = np.argsort(group, kind="stable")
    return order, np.searchsorted(group[order], wanted), np.searchsorted(group[order], wanted, "right")


def _iou(preds: list[Any], gts: list[Any], crowds: list[Any]) -> Floats:
    # From 1,024 pairs hotcoco starts a thread pool, after which it hangs in any forked child process.
    if len(preds) * len(gts) < 1024:
        return mask_iou(preds, gts, crowds)
    return np.asarray(coco.iou(preds, gts, crowds))


def overlaps(
    pred_masks: Sequence[Rle], pred_group: Ints, gt_masks: Sequence[Rle], gt_group: Ints, crowd: Bools
) -> Overlaps:
    shared = np.intersect1d(pred_group, gt_group)
    rows, top, bottom = _members(pred_group, shared)
    columns, left, right = _members(gt_group, shared)
    preds: list[Any] = [pred_masks[at] for at in rows.tolist()]
    gts: list[Any] = [gt_masks[at] for at in columns.tolist()]
    crowds = crowd[columns].tolist()
    limits = np.transpose([top, bottom, left, right])

    def measure(part: slice) -> Floats:
        blocks = (_iou(preds[a:b], gts[c:d], crowds[c:d]).ravel() for a, b, c, d in limits[part].tolist())
        return np.concatenate([np.zeros(0), *blocks])

    flat = np.concatenate(in_parallel(measure, len(limits), masks=int((bottom - top).sum())))
    starts = np.r_[0, np.cumsum((bottom - top) * (right - left))]
    cell = np.flatnonzero(flat > 0)
    block = np.searchsorted(starts, cell, "right") - 1
    row, column = np.divmod(cell - starts[block], (right - left)[block])
    return Overlaps(rows[top[block] + row], columns[left[block] + column], flat[cell])


def candidates(found: Overlaps) -> Pairs:
    detection, truth, iou = (column[found.iou >= THRESHOLDS[0]] for column in found)
    order = np.lexsort((-truth, -iou, detection))
    passes = (1 << np.searchsorted(THRESHOLDS, iou[order], "right")) - 1
    return Pairs(detection[order], truth[order], passes, _places(detection[order]))


def match(pairs: Pairs, rank: Ints, crowd: Bools, counted: Bools) -> Ints:
    """Return, for each pair, the thresholds at which it is matched, a threshold to a bit.

    Best score first, a detection takes the free object that it overlaps most, counted objects before the
    others. A crowd is never used up. All images take each turn together.
    """
    turn = (2 * rank[pairs.detection] + ~counted[pairs.truth]) * len(crowd) + pairs.choice
    order = np.argsort(turn)
    won, matched, taken = (np.zeros(size, np.int64) for size in (len(turn), len(rank), len(crowd)))
    for now in np.split(order, np.flatnonzero(np.diff(turn[order])) + 1):
        who, what = pairs.detection[now], pairs.truth[now]
        won[now] = levels = pairs.passes[now] & ~matched[who] & ~taken[what]
        matched[who] |= levels
        taken[what] |= levels * ~crowd[what]
    return won


def outcomes(pairs: Pairs, rank: Ints, crowd: Bools, counted: Bools) -> tuple[Bools, Bools]:
    """Return two (T, D) tables: the detections that match a counted object, and those that match another."""
    won = match(pairs, rank, crowd, counted)
    bits = (1 << np.arange(len(THRESHOLDS), dtype=np.int16))[:, None]

    def table(among: Bools) -> Bools:
        # A detection wins each threshold once at most, so a sum joins its bits.
        return np.bincount(pairs.detection, won * among, len(rank)).astype(np.int16) & bits > 0

    return table(counted[pairs.truth]), table(~counted[pairs.truth])


def average_precision(hit: Bools, excused: Bools, weights: Floats, wanted: Floats) -> Floats:
    """Return (R, T) for one class, with 101 recall points; NaN in a row that has no true object.

    The (T, D) tables are in falling score order, `weights` (R, D) counts each detection's copies, and
    `wanted` (R,) the true objects.
    """
    total = np.maximum(wanted, 1)[:, None]
    # The fewest hits that reach each recall point, corrected to round as COCO's own division does.
    needed = np.ceil(RECALLS * total)
    needed += (needed / total < RECALLS).astype(float) - ((needed - 1) / total >= RECALLS)
    so_far, rows = np.cumsum(weights, axis=1), np.arange(len(weights))[:, None]
    apart = rows * (so_far.max(initial=0) + total.max() + 1)  # lets one search serve every row
    result = np.zeros((len(weights), len(THRESHOLDS)))
    for level in range(len(THRESHOLDS)):
        # Precision peaks only at hits, so the curve is needed nowhere else.
        hits, skipped = np.flatnonzero(hit[level]), np.flatnonzero(excused[level])
        right, tried = np.cumsum(weights.take(hits, axis=1), axis=1), so_far.take(hits, axis=1)
        if len(skipped):
            uncounted = np.zeros((len(weights), len(skipped) + 1))
            np.cumsum(weights.take(skipped, axis=1), axis=1, out=uncounted[:, 1:])
            tried -= uncounted.take(np.searchsorted(skipped, hits), axis=1)
        precision = np.zeros((len(weights), len(hits) + 1))  # the last column is for unreached recall
        np.divide(right, np.maximum(tried, 1, out=tried), out=precision[:, :-1])
        right += apart
        starts = np.searchsorted(right.ravel(), needed + apart) + rows
        peaks = np.maximum.reduceat(precision.ravel(), starts.ravel()).reshape(starts.shape)
        result[:, level] = np.maximum.accumulate(peaks[:, ::-1], axis=1).mean(axis=1)
    result[wanted == 0] = np.nan
    return result


def class_mean(values: Floats) -> Floats:
    """Average (R, C) to (R,), over the classes that have truth."""
    return ratio(np.nansum(values, axis=1), (~np.isnan(values)).sum(axis=1))
