"""Say where the points are lost, under the `standard` protocol: for each object, and by kind of error."""

from functools import cache
from itertools import chain, pairwise
from typing import Any

import numpy as np

from amodalbench.data.schema import Instance
from amodalbench.masks import rle
from amodalbench.masks.parallel import in_batches
from amodalbench.masks.rle import Ints, empty, spans_of, text_sizes, venn
from amodalbench.masks.spans import Spans, pieces, pixels_within, ranges
from amodalbench.scoring import matching
from amodalbench.scoring.completion import CompletionScorer
from amodalbench.scoring.detection import DetectionScorer
from amodalbench.scoring.matching import Overlaps
from amodalbench.scoring.protocols import CORE, NEAR, A, O, Overlap, Q, V
from amodalbench.scoring.scores import Bools, Diagnosis, Floats, draw, percent, ratio

RIM = 2  # pixels from the true outline, diagonals included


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
        self.scorer, self.scored, self.overlap = scorer, scorer.seen, scorer.overlap
        self.overlap.cells = _all_cells(self.overlap)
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


def _all_cells(overlap: Overlap) -> Ints:
    """Count the pixels of each cell, (64, N), with O, NEAR and CORE as well."""
    rows = np.argsort(overlap.frame, kind="stable")
    # A span that fills many columns is short as text, but is cut into a piece for each.
    sizes = text_sizes(*overlap.masks) + [mask["size"][1] // 4 for mask in overlap.masks[1]]
    counted = in_batches(lambda part: _count_cells(overlap, rows[part]), sizes[rows])
    return np.concatenate(counted)[np.argsort(rows)].T.copy()


def _count_cells(overlap: Overlap, rows: Ints) -> Ints:
    """Count the pixels of each cell, (rows, 64), without decoding any. O is measured within Q and A only."""
    pred, amodal, visible = (spans_of([column[at] for at in rows.tolist()]) for column in overlap.masks)
    near, core = _grown_and_shrunk(amodal)
    cuts, cell = pieces(amodal.origins, [pred.edges, amodal.edges, visible.edges, near[:0], near, core])

    # O was left empty above. It lies on a second line, where all the masks of a frame have one origin.
    frames, frame_of = np.unique(overlap.frame[rows], return_inverse=True)
    by_frame = [visible_masks(overlap.truth.by_frame[frame]) for frame in frames]
    shown, origins = spans_of([*chain(*by_frame)]), np.arange(len(frames)) * rle.MAX_PIXELS
    moves = np.repeat(origins, [*map(len, by_frame)]) - shown.origins[:-1]
    objects = _covered(*(shown.edges.T + np.repeat(moves, np.diff(shown.bounds))))
    unseen = np.flatnonzero((cell & 3 > 0) & (cell & 4 == 0))  # an object is not its own neighbour
    shift = (origins[frame_of] - amodal.origins[:-1])[cell[unseen] // 64]
    others = pixels_within(objects, np.c_[cuts[unseen] + shift, cuts[unseen + 1] + shift])

    moved = np.bincount(cell[unseen], others, 64 * len(rows))  # to the cells that have O's bit, 8 further on
    counts = np.bincount(cell, np.diff(cuts), len(moved)) - moved + np.roll(moved, 8)
    return counts.reshape(-1, 64).astype(np.int32)  # half as much to send between processes


def visible_masks(instances: list[Instance]) -> list[rle.Rle]:
    return [mask for each in instances for mask in (each.visible, each.others_visible) if mask]


def _covered(starts: Ints, ends: Ints, times: int = 1) -> Ints:
    """Return the spans (S, 2) that lie under so many, or more, of these."""
    starts, ends = np.sort(starts, kind="stable")[times - 1 :], np.sort(ends, kind="stable")
    ends = ends[: len(starts)]
    apart = np.ones(len(starts) + 1, np.bool_)
    apart[1:-1] = starts[1:] > ends[:-1]
    joined = np.c_[starts.compress(apart[:-1]), ends.compress(apart[1:])]
    return joined.compress(joined[:, 0] < joined[:, 1], axis=0)


def _grown_and_shrunk(masks: Spans) -> tuple[Ints, Ints]:
    """Dilate and erode by the rim: down each column, and then across by shifted copies of the columns."""
    starts, ends = masks.edges.T
    owner = np.repeat(np.arange(len(masks.area)), np.diff(masks.bounds))
    origin, height = masks.origins[owner], masks.heights[owner]
    # A span may run on into the next columns, so cut it into one piece for each.
    first, last = (starts - origin) // height, (ends - 1 - origin) // height
    counts = (last - first + 1) * (starts < ends)
    span = np.repeat(np.arange(len(starts)), counts)
    origin, height, frame_end = origin[span], height[span], masks.origins[owner[span] + 1]
    top = origin + ranges(first, counts) * height
    starts, ends = np.maximum(starts[span], top), np.minimum(ends[span], top + height)

    shifts = np.arange(-RIM, RIM + 1)[:, None] * height
    inside = (origin - top <= shifts) & (shifts < frame_end - top)
    longer = np.maximum(starts - RIM, top), np.minimum(ends + RIM, top + height)
    thick = inside & (ends - starts > 2 * RIM)
    return (
        _covered((longer[0] + shifts)[inside], (longer[1] + shifts)[inside]),
        _covered((starts + RIM + shifts)[thick], (ends - RIM + shifts)[thick], times=len(shifts)),
    )


class DetectionErrors:
    """A detection finds an object of its class if their IoU reaches 0.5, with or without the hidden part."""

    def __init__(self, scorer: DetectionScorer) -> None:
        self.scorer, self.scored = scorer, ~scorer.crowd
        near = scorer.overlaps
        hidden = scorer.hidden[near.truth]
        union = scorer.detected_area[near.detection] + scorer.area[near.truth] - near.shared
        # In these pairs the object has a hidden part, which the detection may lack.
        lacking = (hidden > 0) & ~scorer.crowd[near.truth]
        masks, objects = scorer.detections.amodal[near.detection[lacking]], near.truth[lacking].tolist()
        seen = np.zeros_like(near.shared)  # the shared pixels that are visible
        seen[lacking] = masks.shared(lambda part: spans_of([*map(cache(scorer.visible_part), objects[part])]))
        fits = [near._replace(iou=np.fmax(near.iou, ratio(seen, union - hidden)))]
        if scorer.visible_overlaps is not None and not scorer.no_visible:
            fits.append(scorer.visible_overlaps)  # of a pair's two IoUs, the larger is tried first
        self.found = matching.candidates(Overlaps(*map(np.concatenate, zip(*fits, strict=True))))
        is_found = np.isin(near.detection << 32 | near.truth, self.found.detection << 32 | self.found.truth)
        self.completed = near._replace(iou=np.where(is_found & lacking, (seen + hidden) / union, near.iou))

    def by_object(self) -> tuple[Overlap, dict[str, Any]]:
        """Return the masks and this task's own columns, with a row for each of the scorer's objects."""
        scorer, detections, pairs = self.scorer, self.scorer.detections, self.found
        won = matching.match(pairs, scorer.rank, scorer.crowd, self.scored) & 1 > 0
        chosen = np.full(len(scorer.objects), -1)
        chosen[pairs.truth[won]] = pairs.detection[won]
        matched = iter(detections.amodal[chosen[chosen >= 0]].rles()[0])
        masks = [
            empty(*amodal["size"]) if at < 0 else next(matched)
            for at, amodal in zip(chosen, scorer.gt_amodal, strict=True)
        ]
        overlap = Overlap(scorer.truth, scorer.objects, [masks, scorer.gt_amodal, scorer.gt_visible])
        # An object that nothing found takes the last element, which is NaN.
        number, score = (np.r_[column, np.nan][chosen] for column in (detections.number, detections.score))
        return overlap, {"detection": number, "score": score}

    def summary(self) -> Diagnosis:
        samples = draw(self.scorer.truth, 0)
        stages = (self.scorer.pairs, matching.candidates(self.completed), self.found)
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
