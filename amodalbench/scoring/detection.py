"""Score detections, which are masks with a class and a confidence: AP and AR."""

from collections import Counter
from functools import cached_property
from itertools import compress
from typing import NamedTuple, cast

import numpy as np

from amodalbench.data.formats.jsonfile import id_order
from amodalbench.masks.rle import Ints, Rle, areas, venn
from amodalbench.scoring import matching, protocols
from amodalbench.scoring.matching import MAX_DETECTIONS, THRESHOLDS, Overlaps, Pairs, class_mean
from amodalbench.scoring.notes import Note, count_note
from amodalbench.scoring.predictions import PredictionsFile
from amodalbench.scoring.protocols import OCCLUDED_PERCENT, Protocol, by_occlusion, by_size, lacks_visible
from amodalbench.scoring.scores import Bools, Floats, GroupScores, Resamples, Scores, percent, ratio

METRICS = ("AP", "AP50", "AP75", "AR1", "AR10", "AR100", "AP_occ", "AP_visible")
_WEIGHTS_AT_ONCE = 1 << 16  # few enough to stay in the processor's cache
_CLASS_CHECKS = 1000  # at most so many detections are tried against the objects of other classes


class _Curves(NamedTuple):
    """R is the rows of weights, C the classes, and T the IoU thresholds."""

    precision: Floats  # (R, C, T)
    recall: dict[int, Floats]  # (R, C), by the number of detections allowed

    def ap(self) -> Floats:
        return class_mean(self.precision.mean(axis=2))


class DetectionScorer:
    """It holds the true objects and the detections that take part, and their overlaps."""

    def __init__(self, file: PredictionsFile) -> None:
        truth, detections = file.truth, file.detections()
        self.truth, self.detections = truth, detections
        self.used = np.ones(len(truth.frames), np.bool_)
        self.used[[each.frame for each in truth.instances if each.amodal is None]] = False
        present = [each for each in truth.instances if self.used[each.frame]]
        self.objects = present
        # A video's object stays labelled while it is out of sight, but a still of that frame doesn't hold it.
        if any(frame.video_id is not None for frame in truth.frames) and not lacks_visible(truth, present):
            self.objects = list(compress(present, areas([cast(Rle, each.visible) for each in present])))
        self.crowd = np.array([each.crowd for each in self.objects], np.bool_)
        unlabelled = sum(each.amodal is None for each in truth.instances)
        self.unscored = {
            protocols.HIDDEN: len(present) - len(self.objects),
            protocols.CROWD: self.crowd.sum(),
            protocols.UNLABELLED: unlabelled,
            "beside an unlabelled object": len(truth.instances) - len(present) - unlabelled,
        }
        self.gt_frame = np.array([each.frame for each in self.objects], np.int64)
        self.gt_label = np.array([truth.labels[each.category_id] for each in self.objects], np.int64)
        self.no_visible = lacks_visible(truth, self.objects)
        self.gt_amodal = [cast(Rle, each.amodal) for each in self.objects]
        self.gt_visible = [cast(Rle, it.amodal if self.no_visible else it.visible) for it in self.objects]
        _, self.hidden, self.stray, seen = _split(self.gt_amodal, self.gt_visible).T
        self.area = self.hidden + seen

        classes = len(truth.labels)  # a group is one class in one frame
        self.gt_group = self.gt_frame * classes + self.gt_label
        group = detections.frame * classes + detections.label
        rank = matching.ranks(group, detections.score)
        # COCO breaks ties in score by image id, whatever the order of the files.
        by_id = sorted(range(len(truth.frames)), key=lambda at: id_order(truth.frames[at].id))
        order = np.lexsort((rank, np.argsort(by_id)[detections.frame], -detections.score, detections.label))
        self.kept = order[(self.used[detections.frame] & (rank < MAX_DETECTIONS))[order]]
        self.surplus = (rank >= MAX_DETECTIONS).sum()
        self.rank, self.group = rank[self.kept], group[self.kept]
        self.class_bounds = np.searchsorted(detections.label[self.kept], np.arange(classes + 1))
        self.kept_masks = [detections.amodal[at] for at in self.kept.tolist()]
        self.amodal_overlaps = self._overlaps(self.kept_masks, self.gt_amodal)
        self.pairs = matching.candidates(self.amodal_overlaps)

    def _overlaps(self, kept_masks: list[Rle], gt_masks: list[Rle]) -> Overlaps:
        return matching.overlaps(kept_masks, self.group, gt_masks, self.gt_group, self.crowd)

    @cached_property
    def visible_overlaps(self) -> Overlaps:
        assert self.detections.visible is not None
        return self._overlaps([self.detections.visible[at] for at in self.kept.tolist()], self.gt_visible)

    def curves(
        self,
        pairs: Pairs,
        counted: Bools,
        samples: Resamples,
        outside: Bools | None = None,
        recall_at: tuple[int, ...] = (),
    ) -> _Curves:
        """Match against the `counted` objects. Unmatched detections are false, unless marked `outside`."""
        hit, excused = matching.outcomes(pairs, self.rank, self.crowd, counted)
        if outside is not None:
            excused |= outside[self.kept] & ~hit
        weights, unit = samples.weights, samples.unit[self.detections.frame[self.kept]]
        gt_unit, best = samples.units_of(self.objects, self.gt_frame), pairs.choice == 0
        if samples.sources:  # a detection is drawn with the object that it fits, or else with the background
            unit[pairs.detection[best]] = gt_unit[pairs.truth[best]]
        shape = (len(weights), len(self.class_bounds) - 1)
        precision = np.full((*shape, len(THRESHOLDS)), np.nan)
        recall = {limit: np.full(shape, np.nan) for limit in recall_at}
        for label in np.unique(self.gt_label[counted]):
            own = slice(*self.class_bounds[label : label + 2])
            gt_units = gt_unit[counted & (self.gt_label == label)]
            wanted = weights @ np.bincount(gt_units, minlength=weights.shape[1])
            step = 1 + _WEIGHTS_AT_ONCE // max(own.stop - own.start, 1)
            for rows in (slice(start, start + step) for start in range(0, len(weights), step)):
                precision[rows, label] = matching.average_precision(
                    hit[:, own], excused[:, own], weights[rows].take(unit[own], axis=1), wanted[rows]
                )
            for limit in recall_at:
                found = hit[:, own].mean(axis=0) * (self.rank[own] < limit)
                per_unit = np.bincount(unit[own], found, weights.shape[1])
                recall[limit][:, label] = ratio(weights @ per_unit, wanted)
        return _Curves(precision, recall)

    def score(self, into: Scores, samples: Resamples, rule: Protocol, breakdown: bool) -> dict[str, Floats]:
        """Fill in the counts, notes and groups. Return each metric, from 0 to 1, on each of the samples."""
        detections, by_fraction = self.detections, rule.detection == "visible-fraction"
        counted, outside = ~self.crowd, None
        occluded = (100 * self.hidden >= OCCLUDED_PERCENT * self.area) & (self.hidden > 0)
        if by_fraction and not self.no_visible:
            stated = np.array([each.stated_visible_fraction for each in self.objects], np.float64)
            measured = ratio(self.area - self.hidden + self.stray, self.area)
            fraction = np.where(np.isnan(stated), measured, stated)
            counted &= ~((fraction < 0) | (fraction > 1))
            occluded = ~(fraction > 0.85)
            if detections.visible is not None:
                outside = ratio(venn(detections.amodal, detections.visible)[:, 3], detections.area) > 0.85

        overall = self.curves(self.pairs, counted, samples, recall_at=(1, 10, 100))
        values = dict.fromkeys(METRICS, np.full(len(samples.weights), np.nan))
        values["AP"] = overall.ap()
        values["AP50"], values["AP75"] = (class_mean(overall.precision[:, :, level]) for level in (0, 5))
        values |= {f"AR{limit}": class_mean(recall) for limit, recall in overall.recall.items()}
        into.counts = {
            "images": int(self.used.sum()),
            "objects": int(counted.sum()),
            "detections": len(detections.score),
            "classes": len(np.unique(self.gt_label[counted])),
        }
        undefined = {}  # why, by metric
        if self.no_visible:
            undefined["AP_occ"] = undefined["AP_visible"] = self.no_visible
        else:
            into.counts["occluded"] = int((counted & occluded).sum())
            no_masks = "the detections have no `visible_segmentation`"
            if not into.counts["occluded"]:
                undefined["AP_occ"] = "no true object is at least 15% hidden"
            elif by_fraction and detections.visible is None:
                undefined["AP_occ"] = no_masks
            else:
                values["AP_occ"] = self.curves(self.pairs, counted & occluded, samples, outside).ap()
            if detections.visible is None:
                undefined["AP_visible"] = no_masks
            else:
                pairs = matching.candidates(self.visible_overlaps)
                values["AP_visible"] = self.curves(pairs, counted, samples).ap()
        into.caveats += [Note("undefined", detail=why, metric=name) for name, why in undefined.items()]
        into.caveats += self._notes(counted)
        into.unscored = self.unscored | {"visible fraction outside 0 to 1": (~counted & ~self.crowd).sum()}
        if breakdown:
            self._add_groups(into, overall, counted, samples)
        return values

    def _add_groups(self, into: Scores, overall: _Curves, counted: Bools, samples: Resamples) -> None:
        unweighted = samples._replace(weights=samples.weights[:1])

        def row(name: str, members: Bools, outside: Bools | None = None) -> GroupScores[float | None]:
            ap = self.curves(self.pairs, counted & members, unweighted, outside).ap()
            return GroupScores(name, int((counted & members).sum()), {"AP": percent(ap[0])})

        groups, truth = into.breakdown, self.truth
        if not self.no_visible:
            groups["occlusion"] = [row(*level) for level in by_occlusion(self.area, self.hidden).items()]
        detected = by_size(self.detections.area)
        groups["size"] = [row(name, members, ~detected[name]) for name, members in by_size(self.area).items()]
        sizes = np.bincount(self.gt_label[counted], minlength=len(truth.categories))
        groups["class"] = [
            GroupScores(truth.categories[id_], int(size), {"AP": percent(precision.mean())})
            for id_, size, precision in zip(truth.category_ids, sizes, overall.precision[0], strict=True)
        ]

    def _notes(self, counted: Bools) -> list[Note]:
        detections, wanted = self.detections, np.unique(self.gt_frame[counted])
        notes = [] if counted.any() else [Note("text", detail="The truth has no object to detect.")]
        return [
            *notes,
            *count_note("unlabelled frames", (~self.used).sum()),
            *count_note("surplus detections", self.surplus),
            *count_note("odd fractions", (~counted & ~self.crowd).sum()),
            *count_note("no visible mask", detections.without_visible),
            *count_note("bare images", (~np.isin(wanted, detections.frame)).sum(), str(len(wanted))),
            *count_note("empty detections", (detections.area == 0).sum()),
            *count_note("empty objects", (counted & (self.area == 0)).sum()),
            *count_note("absent classes", (~np.isin(detections.label, self.gt_label[counted])).sum()),
            *self._shifted_classes(),
        ]

    def _shifted_classes(self) -> list[Note]:
        """Note it if four in five of the most confident detections that fit an object name another class."""
        detections = self.detections
        tried = np.argsort(-detections.score, kind="stable")[:_CLASS_CHECKS]
        masks = [detections.amodal[at] for at in tried]
        near = matching.overlaps(masks, detections.frame[tried], self.gt_amodal, self.gt_frame, self.crowd)
        pairs = matching.candidates(near)
        best = pairs.choice == 0
        given, true = detections.label[tried[pairs.detection[best]]], self.gt_label[pairs.truth[best]]
        wrong = given != true
        if not wrong.any() or wrong.mean() < 0.8:
            return []
        labels, _ = Counter(zip(given[wrong], true[wrong], strict=True)).most_common(1)[0]
        theirs, ours = (self.truth.category_ids[label] for label in labels)
        return [Note("shifted classes", detail=f"{theirs!r} for {ours!r} ({self.truth.categories[ours]})")]


def _split(amodal: list[Rle], visible: list[Rle]) -> Ints:
    """Do as `venn` does, but skip the work for the many objects whose two masks are the same."""
    same = np.array([a == v for a, v in zip(amodal, visible, strict=True)], np.bool_)
    counts = np.zeros((len(amodal), 4), np.int64)
    counts[same, 3] = areas([amodal[at] for at in np.flatnonzero(same)])
    differ = np.flatnonzero(~same).tolist()
    counts[differ] = venn([amodal[at] for at in differ], [visible[at] for at in differ])
    return counts
