"""Say where the points are lost, under the `standard` protocol: for each object, and by kind of error."""

from itertools import pairwise
from typing import Any

import numpy as np

from amodalbench.masks import rle
from amodalbench.masks.rle import Ints, empty, venn
from amodalbench.scoring import matching
from amodalbench.scoring.completion import CompletionScorer
from amodalbench.scoring.detection import DetectionScorer
from amodalbench.scoring.error_kinds import far_pixels
from amodalbench.scoring.intervals import draw
from amodalbench.scoring.matching import Overlaps
from amodalbench.scoring.overlap import A, Overlap, Q, V
from amodalbench.scoring.scores import Bools, Diagnosis, Floats, percent, ratio


def _ious(overlap: Overlap) -> dict[str, Floats]:
    """Return each object's IoUs in percent. That of the hidden part is NaN if nothing is hidden."""
    hidden = np.where(overlap.pixels(A & ~V) > 0, ratio(*overlap.iou_terms(Q & ~V, A & ~V)), np.nan)
    return {"iou_full": 100 * ratio(*overlap.iou_terms(Q, A)), "iou_occ": 100 * hidden}


def _mean(shares: Floats | Bools) -> float | None:
    return percent(ratio(shares.sum(), len(shares)))


class CompletionErrors:
    def __init__(self, scorer: CompletionScorer) -> None:
        self.scorer, self.scored, self.overlap = scorer, scorer.seen, scorer.overlap
        self.far = far = far_pixels(scorer.truth, scorer.overlap)
        pixels = scorer.overlap.pixels
        self.wrong = {
            "missed_visible": pixels(A & V & ~Q),
            "missed_hidden": pixels(A & ~V & ~Q),
            "extra_rim": pixels(Q & ~A) - far.extra,
            "extra_on_neighbours": far.extra_on_neighbours,
            "extra_on_background": far.extra - far.extra_on_neighbours,
        }

    def by_object(self) -> tuple[Overlap, dict[str, Any]]:
        """Return the masks and the columns, with a row for each of the scorer's objects."""
        return self.overlap, _ious(self.overlap) | self.wrong

    def summary(self) -> Diagnosis:
        wrong, far, pixels = self.wrong, self.far, self.overlap.pixels
        occluded, whole = self.scored & (self.scorer.hidden > 0), self.scored & (self.scorer.hidden == 0)
        full, hidden = self.overlap.iou_terms(Q, A), self.overlap.iou_terms(Q & ~V, A & ~V)

        def gain(terms: tuple[Ints, Ints], members: Bools, added: Any, removed: Any) -> float | None:
            shared, union = terms
            return _mean((ratio(shared + added, union - removed) - ratio(shared, union))[members])

        # Each mend is the pixels added and removed: in the whole mask, and then outside the visible mask.
        rim_unseen = pixels(Q & ~A & ~V) - far.extra_unseen
        on_neighbours = far.extra_on_neighbours
        mends: dict[str, list[tuple[Any, Any]]] = {
            "missed_visible": [(wrong["missed_visible"], 0), (0, 0)],
            "missed_hidden": [(wrong["missed_hidden"], 0), (wrong["missed_hidden"], 0)],
            "extra_rim": [(0, wrong["extra_rim"]), (0, rim_unseen)],
            "extra_on_neighbours": [(0, on_neighbours), (0, on_neighbours)],
            "extra_on_background": [(0, wrong["extra_on_background"]), (0, far.extra_unseen - on_neighbours)],
            "whole_rim": [
                (pixels(A & ~Q) - far.missed, wrong["extra_rim"]),
                (wrong["missed_hidden"] - far.missed_unseen, rim_unseen),
            ],
        }
        costs = {
            kind: {
                "mIoU_full": gain(full, self.scored, *in_full),
                "mIoU_occ": gain(hidden, occluded, *in_hidden),
            }
            for kind, (in_full, in_hidden) in mends.items()
        }
        labelled = 2 * far.hidden_by_neighbours >= self.scorer.hidden
        shares: dict[str, Floats | Bools] = {
            "grown_whole_objects": far.extra[whole] > 0,
            "mIoU_occ_labelled_occluder": ratio(*hidden)[occluded & labelled],
            "mIoU_occ_unlabelled_occluder": ratio(*hidden)[occluded & ~labelled],
        }
        if steps := self._steps():
            shares["flicker"] = self._steadiness(steps, 1) - self._steadiness(steps, 0)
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

    def _steadiness(self, steps: list[tuple[int, int]], column: int) -> Floats:
        """Return the IoU across each step, of the predicted (0) or true (1) masks. Two empty ones agree."""
        masks = self.overlap.masks[column]
        counts = venn([masks[before] for before, _ in steps], [masks[after] for _, after in steps])
        return np.nan_to_num(ratio(counts[:, 3], counts.sum(axis=1)), nan=1)


class DetectionErrors:
    """A detection finds an object of its class if their IoU reaches 0.5, with or without the hidden part."""

    def __init__(self, scorer: DetectionScorer) -> None:
        self.scorer, self.scored = scorer, ~scorer.crowd
        near, self.size = scorer.amodal_overlaps, scorer.detections.area[scorer.kept]
        size, area, hidden = self.size[near.detection], scorer.area[near.truth], scorer.hidden[near.truth]
        shared = np.rint(near.iou * (size + area) / (1 + near.iou))
        union = size + area - shared
        # These pairs may lack a hidden part, and overlap enough to be found without it.
        lacking = (hidden > 0) & ~scorer.crowd[near.truth] & (2 * shared >= union - hidden)
        seen = self._on_visible_parts(near, lacking)
        without_hidden = np.where(lacking, np.nan_to_num(ratio(seen, union - hidden)), 0)
        self.fit = near._replace(iou=np.maximum(near.iou, without_hidden))
        if scorer.detections.visible is not None and not scorer.no_visible:
            self.fit = self.fit._replace(iou=np.maximum(self.fit.iou, _iou_at(scorer.visible_overlaps, near)))
        found = self.fit.iou >= 0.5
        self.completed = near._replace(iou=np.where(found & lacking, (seen + hidden) / union, near.iou))

    def _on_visible_parts(self, near: Overlaps, wanted: Bools) -> Floats:
        """Count, for the wanted pairs, the detection's pixels on the visible part of the true amodal mask."""
        scorer = self.scorer
        visible = [
            rle.intersection([amodal, visible]) if stray else visible
            for amodal, visible, stray in zip(scorer.gt_amodal, scorer.gt_visible, scorer.stray, strict=True)
        ]
        rows, columns = np.unique(near.detection[wanted]), np.unique(near.truth[wanted])
        predicted = [scorer.detections.amodal[at] for at in scorer.kept[rows].tolist()]
        parts = [visible[at] for at in columns.tolist()]
        found = matching.overlaps(
            predicted, scorer.group[rows], parts, scorer.gt_group[columns], scorer.crowd[columns]
        )
        iou = _iou_at(Overlaps(rows[found.detection], columns[found.truth], found.iou), near)
        return np.rint(
            iou * (self.size[near.detection] + (scorer.area - scorer.hidden)[near.truth]) / (1 + iou)
        )

    def by_object(self) -> tuple[Overlap, dict[str, Any]]:
        """Return the masks and the columns, with a row for each of the scorer's objects."""
        scorer, detections, pairs = self.scorer, self.scorer.detections, matching.candidates(self.fit)
        won = matching.match(pairs, scorer.rank, scorer.crowd, self.scored) & 1 > 0
        matched = dict(
            zip(pairs.truth[won].tolist(), scorer.kept[pairs.detection[won]].tolist(), strict=True)
        )
        chosen = [matched.get(row) for row in range(len(scorer.objects))]
        masks = [
            empty(*amodal["size"]) if at is None else detections.amodal[at]
            for at, amodal in zip(chosen, scorer.gt_amodal, strict=True)
        ]
        overlap = Overlap.of([masks, scorer.gt_amodal, scorer.gt_visible], scorer.gt_frame)
        scores = [np.nan if at is None else detections.score[at] for at in chosen]
        return overlap, {"detection": chosen, "score": scores, **_ious(overlap)}

    def summary(self) -> Diagnosis:
        samples = draw(self.scorer.truth.frames, 0)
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
