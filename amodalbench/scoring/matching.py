"""Do COCO's greedy matching and average precision on arrays.

Engines that go straight to AP keep their matches to themselves. With the matches in hand, one pass over
the masks serves every breakdown and every bootstrap sample. There are D detections, T thresholds,
R rows of weights and C classes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from amodalbench.masks.parallel import in_batches
from amodalbench.masks.rle import Rle, spans_of
from amodalbench.masks.spans import Ints, ranges
from amodalbench.scoring.predictions import WrittenMasks
from amodalbench.scoring.scores import Bools, Floats, ratio

THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
MAX_DETECTIONS = 100  # for each image and class


class Overlaps(NamedTuple):
    """It lists pairs of a detection and a true object of its group, with the pixels that they share."""

    detection: Ints
    truth: Ints
    shared: Ints
    iou: Floats


class Pairs(NamedTuple):
    """It lists the overlaps that are large enough to match."""

    detection: Ints
    truth: Ints
    passes: Ints  # bit t is set if the IoU reaches threshold t
    choice: Ints  # 0 for the detection's largest IoU, then 1…; the later object wins a tie


def ranks(group: Ints) -> Ints:
    """Return each element's place, from 0, among those of its group."""
    order = np.argsort(group, kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order)) - np.searchsorted(group[order], group[order])
    return rank


def overlaps(
    masks: WrittenMasks, gt_masks: Sequence[Rle], hidden: Ints, group: Ints, gt_group: Ints, crowd: Bools
) -> tuple[Overlaps, Ints]:
    """Return the pairs that could match, and the masks' areas. Each mask is decoded, and so checked, once.

    A pair could match if its IoU reaches 0.5 once the object's `hidden` pixels are taken off the union.
    """
    order, gt_order = np.argsort(group, kind="stable"), np.argsort(gt_group, kind="stable")
    first, end = (np.searchsorted(gt_group[gt_order], group[order], side) for side in ("left", "right"))

    def measure(part: slice) -> tuple[Ints, Ints, Ints, Floats, Ints]:
        rows, counts = order[part], end[part] - first[part]
        ours = np.repeat(np.arange(len(rows)), counts)
        columns, theirs = np.unique(gt_order[ranges(first[part], counts)], return_inverse=True)
        pred, gt = masks[rows].spans(), spans_of([gt_masks[at] for at in columns.tolist()])
        size, area, truth = pred.area[ours], gt.area[theirs], columns[theirs]
        # So many pixels must be shared. Against a crowd, the IoU is the share of the detection inside it.
        needed = np.where(crowd[truth], size / 2, (size + area - hidden[truth]) / 3).clip(min=1)
        box, gt_box = pred.boxes().take(ours, axis=1), gt.boxes().take(theirs, axis=1)
        across, down = (np.minimum(box[2:], gt_box[2:]) - np.maximum(box[:2], gt_box[:2])).clip(min=0)
        shared = np.minimum(across * down, np.minimum(size, area))  # at most; it rules out most pairs
        possible = np.flatnonzero(shared >= needed)
        shared[possible] = pred.shared(ours[possible], gt, theirs[possible])
        iou, kept = ratio(shared, np.where(crowd[truth], size, size + area - shared)), shared >= needed
        return rows[ours[kept]], truth[kept], shared[kept], iou[kept], pred.area

    # A batch also decodes the true objects of its groups, which are taken to have 200 bytes each.
    sizes = masks.sizes[order] + 200 * np.minimum(np.diff(end, prepend=0), end - first)
    *found, sorted_area = map(np.concatenate, zip(*in_batches(measure, sizes), strict=True))
    area = np.empty_like(sorted_area)
    area[order] = sorted_area
    return Overlaps(*found), area


def candidates(found: Overlaps) -> Pairs:
    detection, truth, _, iou = (column[found.iou >= THRESHOLDS[0]] for column in found)
    choice = np.zeros_like(detection)
    rivals = np.flatnonzero(np.bincount(detection)[detection] > 1)
    rivals = rivals[np.lexsort((-truth[rivals], -iou[rivals]))]
    choice[rivals] = ranks(detection[rivals])
    return Pairs(detection, truth, (1 << np.searchsorted(THRESHOLDS, iou, "right")) - 1, choice)


def match(pairs: Pairs, rank: Ints, crowd: Bools, counted: Bools) -> Ints:
    """Return, for each pair, the thresholds at which it is matched, a threshold to a bit.

    Best score first, a detection takes the free object that it overlaps most, counted objects before the
    others. A crowd is never used up. All images take each turn together.
    """
    choices = pairs.choice.max(initial=0) + 1
    turn = (2 * rank[pairs.detection] + ~counted[pairs.truth]) * choices + pairs.choice
    order = np.argsort(turn.astype(np.min_scalar_type(turn.max(initial=0))), kind="stable")  # a radix sort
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


def average_precision(hit: Bools, excused: Bools, weights: Ints, wanted: Floats) -> Floats:
    """Return (R, T) for one class, with 101 recall points; NaN in a row that has no true object.

    The (T, D) tables are in falling score order, `weights` (R, D) counts each detection's copies, and
    `wanted` (R,) the true objects.
    """
    total = np.maximum(wanted, 1)[:, None]
    # The fewest hits that reach each recall point, corrected to round as COCO's own division does.
    needed = np.ceil(RECALLS * total)
    needed += (needed / total < RECALLS).astype(float) - ((needed - 1) / total >= RECALLS)
    rows = np.arange(len(weights))[:, None]
    apart = rows * int(weights.sum(axis=1).max() + total.max() + 1)  # lets one search serve every row
    result = np.zeros((len(weights), len(THRESHOLDS)))
    for level in range(len(THRESHOLDS)):
        # Precision peaks only at hits, so the curve is needed nowhere else.
        hits = np.flatnonzero(hit[level])
        right = np.cumsum(weights.take(hits, axis=1), axis=1)
        tried = np.cumsum(weights * ~excused[level], axis=1).take(hits, axis=1)
        precision = np.zeros((len(weights), len(hits) + 1))  # the last column is for unreached recall
        np.divide(right, np.maximum(tried, 1, out=tried), out=precision[:, :-1])
        right += apart
        starts = np.searchsorted(right.ravel(), needed.astype(np.int64) + apart) + rows
        peaks = np.maximum.reduceat(precision.ravel(), starts.ravel()).reshape(starts.shape)
        result[:, level] = np.maximum.accumulate(peaks[:, ::-1], axis=1).mean(axis=1)
    result[wanted == 0] = np.nan
    return result


def class_mean(values: Floats) -> Floats:
    """Average (R, C) to (R,), over the classes that have truth."""
    return ratio(np.nansum(values, axis=1), (~np.isnan(values)).sum(axis=1))
