"""Score the amodal masks of given objects: full and occluded mIoU, and the accuracy of occlusion order."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any, cast

import numpy as np
from pycocotools import mask as coco

from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput
from amodalbench.masks.rle import Ints, empty
from amodalbench.scoring.intervals import Resamples
from amodalbench.scoring.notes import Note, count_note
from amodalbench.scoring.overlap import A, Q, V, measure
from amodalbench.scoring.predictions import Completions
from amodalbench.scoring.protocols import Protocol, Terms
from amodalbench.scoring.scores import (
    CROWD,
    HIDDEN,
    UNLABELLED,
    Bools,
    Floats,
    GroupScores,
    Measured,
    by_occlusion,
    by_size,
    lacks_visible,
    percent,
    ratio,
)

METRICS = ("mIoU_full", "mIoU_occ", "order_accuracy")  # only `pcnet` gives the last


class CompletionScorer:
    """The labelled objects that are no crowds, each with its completion and their pixel counts."""

    def __init__(self, truth: Dataset, completions: Completions) -> None:
        places = [at for at, each in enumerate(truth.instances) if each.amodal is not None and not each.crowd]
        self.truth, self.completions = truth, completions
        self.objects = [truth.instances[at] for at in places]
        if reason := lacks_visible(truth, self.objects):
            raise BadInput(f"{truth.name}: completion can't be scored: {reason}")
        blanks = [empty(frame.height, frame.width) for frame in truth.frames]
        self.given = np.array([at in completions.amodal for at in places], np.bool_)
        self.predicted = [completions.amodal.get(at) or blanks[truth.instances[at].frame] for at in places]
        self.overlap = measure(truth, self.objects, self.predicted, with_others=False)
        self.area, self.hidden = self.overlap.pixels(A), self.overlap.pixels(A & ~V)
        self.seen = (self.area > 0) & (self.overlap.pixels(V) > 0)

    def score(self, samples: Resamples, protocol: Protocol, *, breakdown: bool) -> Measured:
        assert protocol.completion is not None
        truth, overlap = self.truth, self.overlap
        if protocol.needs_others:
            overlap = measure(truth, self.objects, self.predicted, with_others=True)
        scored = self.area > 0 if protocol.scores_unseen else self.seen
        metrics = dict(zip(METRICS, protocol.completion(overlap), strict=False))
        unit, cluster = samples.unit[overlap.frame], self._clusters(protocol)

        def means(members: Bools, weights: Floats) -> dict[str, Floats]:
            return {name: _mean(terms, members, cluster, unit, weights) for name, terms in metrics.items()}

        units = "videos" if any(frame.video_id is not None for frame in truth.frames) else "images"
        counts = {
            units: samples.weights.shape[1],
            "objects": int(scored.sum()),
            "occluded": int((scored & (self.hidden > 0)).sum()),
            "missing": int((scored & ~self.given).sum()),
        }
        notes = count_note("missing completions", counts["missing"])
        notes += count_note(
            "unscored completions", len(self.completions.amodal) - (scored & self.given).sum()
        )
        notes += count_note("renumbered objects", self._count_renumbered())
        for name, terms in metrics.items():
            counts[name] = int((terms.stands_for * (scored & terms.kept)).sum()) if terms else 0
            if not counts[name]:
                why = "no object counts towards it" if terms else "this protocol has no such metric"
                notes.append(Note("undefined", detail=why, metric=name))

        groups: dict[str, list[GroupScores]] = defaultdict(list)
        for kind, name, members in self._groups() if breakdown else ():
            values = means(scored & members, samples.weights[:1])
            row = {metric: percent(value[0]) for metric, value in values.items()}
            groups[kind].append(GroupScores(name, int((scored & members).sum()), row))
        crowds = sum(each.crowd for each in truth.instances)
        unscored = {
            HIDDEN: (~scored & (self.area > 0)).sum(),
            CROWD: crowds,
            UNLABELLED: len(truth.instances) - len(self.objects) - crowds,
            "empty amodal mask": (self.area == 0).sum(),
        }
        return Measured(means(scored, samples.weights), counts, notes, dict(groups), unscored)

    def _groups(self) -> list[tuple[str, str, Bools]]:
        """List the rows of the breakdowns: what each is grouped by, its name, and its members."""
        truth = self.truth
        labels = np.array([truth.labels[each.category_id] for each in self.objects], np.int64)
        return [
            *(("occlusion", *group) for group in by_occlusion(self.area, self.hidden).items()),
            *(("size", *group) for group in by_size(self.area).items()),
            *(("class", truth.categories[id_], labels == label) for id_, label in truth.labels.items()),
        ]

    def _clusters(self, protocol: Protocol) -> Ints | None:
        """Number the sets that are averaged first. None of them spans two videos or stills."""
        if protocol.mean_within is None:
            return None
        if protocol.mean_within == "frame":
            return self.overlap.frame
        numbers: dict[Hashable, int] = {}
        keys = (
            at if each.track_id is None else (self.truth.frames[each.frame].video_id, each.track_id)
            for at, each in enumerate(self.objects)
        )
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)

    def _count_renumbered(self) -> int:
        """Count the completions that miss their own object, but fit another object that is missed too."""
        missed: dict[int, list[int]] = defaultdict(list)
        for at in np.flatnonzero(2 * self.overlap.pixels(Q & V) < self.overlap.pixels(V)):
            missed[self.objects[at].frame].append(int(at))
        count = 0
        for rows in missed.values():
            predicted, amodal = (cast(Any, [column[at] for at in rows]) for column in self.overlap.masks[:2])
            iou = np.asarray(coco.iou(predicted, amodal, [0] * len(rows)))
            count += ((iou.max(axis=1) >= 0.5) & (iou.max(axis=1) > iou.diagonal())).sum()
        return count


def _mean(terms: Terms | None, members: Bools, cluster: Ints | None, unit: Ints, weights: Floats) -> Floats:
    """Return one mean for each row of `weights`."""
    if terms is None:
        return np.full(len(weights), np.nan)
    kept = np.flatnonzero(members & terms.kept)
    share = np.broadcast_to(terms.weight, members.shape)[kept].astype(np.float64)
    if cluster is not None:
        share /= np.bincount(cluster[kept])[cluster[kept]]
    above, below = (np.bincount(unit[kept], w, weights.shape[1]) for w in (share * terms.score[kept], share))
    return ratio(weights @ above, weights @ below)
