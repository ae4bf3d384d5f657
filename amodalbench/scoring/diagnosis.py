"""Say where the points are lost, under the `standard` protocol: for each object, and by kind of error."""

from collections.abc import Sequence
from copy import copy
from itertools import chain, pairwise
from typing import Any

import numpy as np

from amodalbench.data.schema import Instance
from amodalbench.masks import rle
from amodalbench.masks.parallel import in_parallel
from amodalbench.masks.rle import Ints, empty, spans_of, venn
from amodalbench.scoring import matching
from amodalbench.scoring.completion import CompletionScorer
from amodalbench.scoring.detection import DetectionScorer
from amodalbench.scoring.matching import Overlaps
from amodalbench.scoring.protocols import CORE, NEAR, A, O, Overlap, Q, V
from amodalbench.scoring.scores import Bools, Diagnosis, Floats, draw, percent, ratio

RIM = 2  # pixels from the true outline, diagonals included
_BATCH = 1 << 18  # at most about so many spans at once, which stay in the processor's cache
_Spans = tuple[Ints, Ints]  # starts and ends, sorted and apart


def wrong_pixels(pred: Bools, amodal: Bools, visible: Bools, objects: Bools, near: Bools) -> dict[str, Bools]:
    """Sort the wrong pixels by kind. `objects` is all the visible masks, and `near` is `amodal` with its rim.

    The arguments are either dense masks, or sets of the cells of their Venn diagram.
    """
    missed, beyond_rim, neighbours = amodal & ~pred, pred & ~near, objects & ~visible
    return {
        "missed_visible": missed & visible,
        "missed_hidden": missed & ~visible,
        "extra_rim": pred & ~amodal & near,
        "extra_on_neighbours": beyond_rim & neighbours,
        "extra_on_background": beyond_rim & ~neighbours,
    }


def _mean(shares: Floats | Bools) -> float | None:
    return percent(ratio(shares.sum(), len(shares)))


class CompletionErrors:
    def __init__(self, scorer: CompletionScorer) -> None:
        self.scorer, self.scored, self.overlap = scorer, scorer.seen, _with_all_cells(scorer.overlap)
        self.wrong = wrong_pixels(Q, A, V, O, NEAR)

    def by_object(self) -> tuple[Overlap, dict[str, Any]]:
        """Return the masks and this task's own columns, with a row for each of the scorer's objects."""
        return self.overlap, {kind: self.overlap.pixels(wrong) for kind, wrong in self.wrong.items()}

    def summary(self) -> Diagnosis:
        pixels, (full, hidden) = self.overlap.pixels, self.overlap.ious()
        occluded, whole = self.scored & (self.scorer.hidden > 0), self.scored & (self.scorer.hidden == 0)
        costs = {}
        for kind, wrong in (self.wrong | {"whole_rim": (Q ^ A) & NEAR & ~CORE}).items():
            mended_full, mended_hidden = self.overlap.ious(Q ^ wrong)
            costs[kind] = {
                "mIoU_full": _mean((mended_full - full)[self.scored]),
                "mIoU_occ": _mean((mended_hidden - hidden)[occluded]),
            }
        labelled = 2 * pixels(A & ~V & O) >= self.scorer.hidden
        shares: dict[str, Floats | Bools] = {
            "grown_whole_objects": pixels(Q & ~NEAR)[whole] > 0,
            "mIoU_occ_labelled_occluder": hidden[occluded & labelled],
            "mIoU_occ_unlabelled_occluder": hidden[occluded & ~labelled],
        }
        if steps := self._steps():
            predicted, true = (_steadiness(masks, steps) for masks in self.overlap.masks[:2])
            shares["flicker"] = true - predicted
        measures = {name: _mean(each) for name, each in shares.items()}
        return Diagnosis(costs, measures, {name: len(each) for name, each in shares.items()})

    def _steps(self) -> list[tuple[int, int]]:
        """List the pairs of rows that follow each other among a track's scored frames."""
        row_of = {id(each): row for row, each in enumerate(self.scorer.objects) if each.track_id is not None}
        tracks = self.scorer.truth.tracks if row_of else []
        rows = ([row_of[id(each)] for each in track if id(each) in row_of] for track in tracks)
        steps = (step for track in rows for step in pairwise(row for row in track if self.scored[row]))
        amodal = self.overlap.masks[1]
        return [(before, after) for before, after in steps if amodal[before]["size"] == amodal[after]["size"]]


def _steadiness(masks: list[rle.Rle], steps: list[tuple[int, int]]) -> Floats:
    """Return the IoU across each step. Two empty masks agree."""
    counts = venn([masks[before] for before, _ in steps], [masks[after] for _, after in steps])
    return np.nan_to_num(ratio(counts[:, 3], counts.sum(axis=1)), nan=1)


def _with_all_cells(overlap: Overlap) -> Overlap:
    """Measure again, with O, NEAR and CORE as well."""
    rows = np.argsort(overlap.frame, kind="stable")
    sizes = [len(q["counts"] + a["counts"]) + a["size"][1] for q, a, _ in zip(*overlap.masks, strict=True)]
    batches = np.split(rows, np.flatnonzero(np.diff(np.cumsum(np.take(sizes, rows)) // _BATCH)) + 1)

    def count(part: slice) -> list[Ints]:
        return [_count_cells(overlap, batch) for batch in batches[part]]

    overlap = copy(overlap)
    if len(rows):
        overlap.cells = np.zeros((64, len(rows)), np.int32)
        overlap.cells[:, rows] = np.hstack([*chain(*in_parallel(count, len(batches), len(rows)))])
    return overlap


def _count_cells(overlap: Overlap, rows: Ints) -> Ints:
    """Count the pixels of each cell, (64, rows), without decoding any. Those outside Q and A are left out.

    The masks are laid on one line, column after column, with a stretch of the line for each object. A set of
    pixels is then a list of spans, and one sort of all their ends cuts the line into pieces of one cell each.
    """
    masks = [[column[at] for at in rows] for column in overlap.masks]
    heights, widths = np.array([mask["size"] for mask in masks[0]]).T
    margin = RIM * heights.max()  # so that a grown mask stays within its stretch
    stretch = (heights * widths).max() + 2 * margin + 1

    def lay(rles: Sequence[rle.Rle], places: Ints) -> _Spans:
        starts, ends, owner = spans_of(rles)
        offsets = places[owner] * stretch + margin
        return starts + offsets, ends + offsets

    predicted, amodal, visible = (lay(column, np.arange(len(rows))) for column in masks)
    owner = amodal[0] // stretch
    near, core = _grown_and_shrunk(amodal, heights[owner], owner * stretch + margin)
    sets = {1: predicted, 2: amodal, 4: visible, 16: near, 32: core}
    toggles = np.concatenate([np.column_stack(spans).ravel() << 6 | bit for bit, spans in sets.items()])
    toggles.sort(kind="stable")
    cell = np.bitwise_xor.accumulate(toggles) & 63
    places = toggles >> 6
    pieces = np.flatnonzero((cell[:-1] & 3 > 0) & (places[:-1] < places[1:]))
    first, last, cell = places[pieces], places[pieces + 1], cell[pieces]
    owner = first // stretch

    # O lies on a second line, with a stretch for each frame.
    frames, frame_of = np.unique(overlap.frame[rows], return_inverse=True)
    shown = [visible_masks(overlap.truth.by_frame[frame]) for frame in frames]
    starts, ends = _union(lay([*chain(*shown)], np.repeat(np.arange(len(frames)), [*map(len, shown)])))
    edges = np.r_[0, np.c_[starts, ends].ravel()]
    before = np.r_[0, 0, np.repeat(np.cumsum(ends - starts), 2)][:-1]  # O's pixels before each edge
    unseen = np.flatnonzero(cell & 4 == 0)  # an object is not its own neighbour
    shift = (frame_of - np.arange(len(rows)))[owner[unseen]] * stretch
    others = np.diff(np.interp([first[unseen] + shift, last[unseen] + shift], edges, before), axis=0)[0]

    bins, size = 64 * owner + cell, 64 * len(rows)
    moved = np.bincount(bins[unseen], others, size)  # to the cells that have O's bit, 8 further on
    counts = np.bincount(bins, last - first, size) - moved + np.roll(moved, 8)
    return counts.reshape(-1, 64).T.astype(np.int32)  # half as much to send between processes


def visible_masks(instances: list[Instance]) -> list[rle.Rle]:
    return [mask for each in instances for mask in (each.visible, each.others_visible) if mask]


def _union(*sets: _Spans) -> _Spans:
    starts, ends = (np.sort(np.concatenate(side), kind="stable") for side in zip(*sets, strict=True))
    apart = np.ones(len(starts) + 1, np.bool_)
    apart[1:-1] = starts[1:] > ends[:-1]
    return starts[apart[:-1]], ends[apart[1:]]


def _grown_and_shrunk(spans: _Spans, heights: Ints, origins: Ints) -> tuple[_Spans, _Spans]:
    """Dilate and erode by the rim, given the height and the first pixel of each span's frame."""
    starts, ends = spans
    # A span may run on into the next columns, so cut it into one piece for each.
    first, last = (starts - origins) // heights, (ends - 1 - origins) // heights
    pieces = last - first + 1
    span = np.repeat(np.arange(len(starts)), pieces)
    column = np.arange(len(span)) + (last + 1 - np.cumsum(pieces))[span]
    height = heights[span]
    top = origins[span] + column * height
    bottom = top + height
    starts, ends = np.maximum(starts[span], top), np.minimum(ends[span], bottom)

    steps = range(-RIM, RIM + 1)
    longer = np.maximum(starts - RIM, top), np.minimum(ends + RIM, bottom)
    grown = _union(*((longer[0] + step * height, longer[1] + step * height) for step in steps))
    thick = ends - starts > 2 * RIM
    starts, ends = (
        np.sort(np.concatenate([side + step * height[thick] for step in steps]), kind="stable")
        for side in (starts[thick] + RIM, ends[thick] - RIM)
    )
    # A pixel is inside where all the shifted copies have begun, and none has ended.
    starts, ends = starts[2 * RIM :], ends[: -2 * RIM]
    return grown, (starts[starts < ends], ends[starts < ends])


class DetectionErrors:
    """A detection finds an object of its class if their IoU reaches 0.5, with or without the hidden part."""

    def __init__(self, scorer: DetectionScorer) -> None:
        self.scorer, self.scored = scorer, ~scorer.crowd
        near = scorer.amodal_overlaps
        size = scorer.detections.area[scorer.kept[near.detection]]
        area, hidden = scorer.area[near.truth], scorer.hidden[near.truth]
        shared = np.rint(near.iou * (size + area) / (1 + near.iou))
        union = size + area - shared
        # These pairs may lack a hidden part, and overlap enough to be found without it.
        lacking = (hidden > 0) & ~scorer.crowd[near.truth] & (2 * shared >= union - hidden)
        on_visible = _iou_at(self._overlaps_with_visible_parts(near, lacking), near)
        seen = np.rint(on_visible * (size + area - hidden) / (1 + on_visible))
        without_hidden = np.where(lacking, np.nan_to_num(ratio(seen, union - hidden)), 0)
        self.fit = near._replace(iou=np.maximum(near.iou, without_hidden))
        if scorer.detections.visible is not None and not scorer.no_visible:
            self.fit = self.fit._replace(iou=np.maximum(self.fit.iou, _iou_at(scorer.visible_overlaps, near)))
        found = self.fit.iou >= 0.5
        self.completed = near._replace(iou=np.where(found & lacking, (seen + hidden) / union, near.iou))

    def _overlaps_with_visible_parts(self, near: Overlaps, wanted: Bools) -> Overlaps:
        """Measure the wanted pairs again, with only the visible part of each true amodal mask."""
        scorer = self.scorer
        parts = [
            rle.intersection([amodal, visible]) if stray else visible
            for amodal, visible, stray in zip(scorer.gt_amodal, scorer.gt_visible, scorer.stray, strict=True)
        ]
        # The other detections and objects go to two groups that share nothing, and so cost no time.
        group, gt_group = np.full_like(scorer.group, -1), np.full_like(scorer.gt_group, -2)
        group[near.detection[wanted]] = gt_group[near.truth[wanted]] = scorer.gt_group[near.truth[wanted]]
        return matching.overlaps(scorer.kept_masks, group, parts, gt_group, scorer.crowd)

    def by_object(self) -> tuple[Overlap, dict[str, Any]]:
        """Return the masks and this task's own columns, with a row for each of the scorer's objects."""
        scorer, detections, pairs = self.scorer, self.scorer.detections, matching.candidates(self.fit)
        won = matching.match(pairs, scorer.rank, scorer.crowd, self.scored) & 1 > 0
        chosen = np.full(len(scorer.objects), -1)
        chosen[pairs.truth[won]] = scorer.kept[pairs.detection[won]]
        masks = [
            empty(*amodal["size"]) if at < 0 else detections.amodal[at]
            for at, amodal in zip(chosen, scorer.gt_amodal, strict=True)
        ]
        overlap = Overlap(scorer.truth, scorer.objects, [masks, scorer.gt_amodal, scorer.gt_visible])
        # An object that nothing found takes the last element, which is NaN.
        number, score = (np.r_[column, np.nan][chosen] for column in (detections.number, detections.score))
        return overlap, {"detection": number, "score": score}

    def summary(self) -> Diagnosis:
        samples = draw(self.scorer.truth, 0)
        stages = (self.scorer.pairs, matching.candidates(self.completed), matching.candidates(self.fit))
        given, completed, found = (self.scorer.curves(pairs, self.scored, samples) for pairs in stages)
        # With perfect masks, a detection that finds its object would pass every threshold.
        perfect = matching.class_mean(found.precision[:, :, 0])
        lost = {
            "finding": 1 - perfect,
            "completing": completed.ap() - given.ap(),
            "outlining": perfect - completed.ap(),
        }
        if self.scorer.no_visible:
            del lost["completing"]
        return Diagnosis({kind: {"AP": percent(share[0])} for kind, share in lost.items()}, {}, {})


def _iou_at(known: Overlaps, wanted: Overlaps) -> Floats:
    """Look up the IoU of each wanted pair. It is zero for a pair that is not known."""
    ours, theirs = (each.detection << 32 | each.truth for each in (known, wanted))
    _, source, target = np.intersect1d(ours, theirs, assume_unique=True, return_indices=True)
    iou = np.zeros(len(wanted.iou))
    iou[target] = known.iou[source]
    return iou
