"""Score detections, which are masks with a class and a confidence: AP and AR."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from amodalbench.data.formats.jsonfile import id_order
from amodalbench.masks.parallel import in_batches
from amodalbench.masks.rle import Rle, intersection
from amodalbench.scoring import matching, protocols
from amodalbench.scoring.matching import MAX_DETECTIONS, THRESHOLDS, Pairs, class_mean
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
        self.truth = truth = file.truth
        frame = np.array([each.frame for each in truth.instances], np.int64)
        unlabelled = np.array([each.amodal is None for each in truth.instances], np.bool_)
        self.used = np.ones(len(truth.frames), np.bool_)
        self.used[frame[unlabelled]] = False
        places = present = np.flatnonzero(self.used[frame])
        self.no_visible = lacks_visible(truth, [truth.instances[at] for at in present.tolist()])
        # A video's object stays labelled while it is out of sight, but a still of that frame doesn't hold it.
        if truth.counts["videos"] and not self.no_visible:
            places = present[truth.pixel_counts[1:, present].any(axis=0)]
        self.objects, self.gt_frame = [truth.instances[at] for at in places.tolist()], frame[places]
        self.crowd = np.array([each.crowd for each in self.objects], np.bool_)
        self.unscored = {
            protocols.HIDDEN: len(present) - len(self.objects),
            protocols.CROWD: self.crowd.sum(),
            protocols.UNLABELLED: unlabelled.sum(),
            "beside an unlabelled object": len(truth.instances) - len(present) - unlabelled.sum(),
        }
        self.gt_label = np.array([truth.labels[each.category_id] for each in self.objects], np.int64)
        self.gt_amodal: list[Any] = [each.amodal for each in self.objects]
        self.gt_visible: list[Any] = [it.amodal if self.no_visible else it.visible for it in self.objects]
        hidden, self.stray, seen = truth.pixel_counts[:, places]
        self.area, self.hidden = hidden + seen, hidden * (not self.no_visible)

        # From here on the detections are in order of class and then of score. COCO breaks ties by image id.
        found, classes = file.detections(), len(truth.labels)
        by_id = sorted(range(len(truth.frames)), key=lambda at: id_order(truth.frames[at].id))
        order = np.lexsort((np.argsort(by_id)[found.frame], -found.score, found.label))
        self.detections = detections = found[order]
        group = detections.frame * classes + detections.label  # a group is one class in one frame
        gt_group = self.gt_frame * classes + self.gt_label
        self.rank = matching.ranks(group)
        self.left_out = ~self.used[detections.frame] | (self.rank >= MAX_DETECTIONS)
        group[self.left_out] = -1  # their masks are only checked
        self.class_bounds = np.searchsorted(detections.label, np.arange(classes + 1))
        measure = partial(matching.overlaps, group=group, gt_group=gt_group, crowd=self.crowd)
        self.overlaps, self.detected_area = measure(detections.amodal, self.gt_amodal, self.hidden)
        self.pairs, self.visible_overlaps = matching.candidates(self.overlaps), None
        if detections.visible:
            self.visible_overlaps, _ = measure(detections.visible, self.gt_visible, np.zeros_like(hidden))

    def visible_part(self, at: int) -> Rle:
        """Return an object's visible mask, less what strays outside its amodal mask."""
        visible = self.gt_visible[at]
        return intersection([self.gt_amodal[at], visible]) if self.stray[at] else visible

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
        excused |= self.left_out if outside is None else (self.left_out | outside) & ~hit
        weights, unit = samples.weights, samples.unit[self.detections.frame]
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
                copies = weights[rows].astype(np.int64).take(unit[own], axis=1)
                precision[rows, label] = matching.average_precision(
                    hit[:, own], excused[:, own], copies, wanted[rows]
                )
            for limit in recall_at:
                found = hit[:, own].sum(axis=0, dtype=np.uint8) / len(THRESHOLDS) * (self.rank[own] < limit)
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
            if visible := detections.visible:
                shown = detections.amodal.shared(lambda part: visible[part].spans())
                outside = ratio(shown, self.detected_area) > 0.85

        into.counts = {
            "images": int(self.used.sum()),
            "objects": int(counted.sum()),
            "detections": len(detections.score),
            "classes": len(np.unique(self.gt_label[counted])),
        }
        curves = partial(self.curves, self.pairs)
        jobs: dict[Any, Callable[[], Any]] = {  # the slow steps, gathered so that the cores can share them
            "AP": partial(curves, counted, samples, recall_at=(1, 10, 100)),
            "notes": partial(self._notes, counted),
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
                jobs["AP_occ"] = partial(curves, counted & occluded, samples, outside)
            if self.visible_overlaps is None:
                undefined["AP_visible"] = no_masks
            else:
                pairs = matching.candidates(self.visible_overlaps)
                jobs["AP_visible"] = partial(self.curves, pairs, counted, samples)
        groups = self._groups() if breakdown else []
        unweighted = samples._replace(weights=samples.weights[:1])
        for kind, name, members, outside in groups:
            jobs[kind, name] = partial(curves, counted & members, unweighted, outside)
        calls, sizes = list(jobs.values()), [len(THRESHOLDS) * len(self.rank)] * len(jobs)
        results = in_batches(lambda part: [call() for call in calls[part]], sizes)
        done = dict(zip(jobs, chain(*results), strict=True))

        overall, unknown = done["AP"], np.full(len(samples.weights), np.nan)
        values = {name: done[name].ap() if name in done else unknown for name in METRICS}
        values["AP50"], values["AP75"] = (class_mean(overall.precision[:, :, level]) for level in (0, 5))
        values |= {f"AR{limit}": class_mean(recall) for limit, recall in overall.recall.items()}
        into.caveats += [Note("undefined", detail=why, metric=name) for name, why in undefined.items()]
        into.caveats += done["notes"]
        into.unscored = self.unscored | {"visible fraction outside 0 to 1": (~counted & ~self.crowd).sum()}
        rows = [(kind, name, members, done[kind, name].ap()[0]) for kind, name, members, _ in groups]
        for id_, label in self.truth.labels.items() if breakdown else ():
            ap = overall.precision[0, label].mean()
            rows.append(("class", self.truth.categories[id_], self.gt_label == label, ap))
        for kind, name, members, ap in rows:
            row = GroupScores(name, int((counted & members).sum()), {"AP": percent(ap)})
            into.breakdown.setdefault(kind, []).append(row)
        return values

    def _groups(self) -> list[tuple[str, str, Bools, Bools | None]]:
        """List the groups that are matched apart: kind, name, members, and the detections outside them."""
        levels = {} if self.no_visible else by_occlusion(self.area, self.hidden)
        detected = by_size(self.detected_area)
        return [
            *(("occlusion", name, members, None) for name, members in levels.items()),
            *(("size", name, members, ~detected[name]) for name, members in by_size(self.area).items()),
        ]

    def _notes(self, counted: Bools) -> list[Note]:
        detections, wanted = self.detections, np.unique(self.gt_frame[counted])
        notes = [] if counted.any() else [Note("text", detail="The truth has no object to detect.")]
        return [
            *notes,
            *count_note("unlabelled frames", (~self.used).sum()),
            *count_note("surplus detections", (self.rank >= MAX_DETECTIONS).sum()),
            *count_note("odd fractions", (~counted & ~self.crowd).sum()),
            *count_note("bare images", (~np.isin(wanted, detections.frame)).sum(), str(len(wanted))),
            *count_note("empty detections", (self.detected_area == 0).sum()),
            *count_note("empty objects", (counted & (self.area == 0)).sum()),
            *count_note("absent classes", (~np.isin(detections.label, self.gt_label[counted])).sum()),
            *self._shifted_classes(),
        ]

    def _shifted_classes(self) -> list[Note]:
        """Note it if four in five of the most confident detections that fit an object name another class."""
        detections = self.detections
        tried = np.lexsort((detections.number, -detections.score))[:_CLASS_CHECKS]
        masks, frames = detections.amodal[tried], detections.frame[tried]
        near, _ = matching.overlaps(masks, self.gt_amodal, self.hidden, frames, self.gt_frame, self.crowd)
        pairs = matching.candidates(near)
        best = pairs.choice == 0
        given, true = detections.label[tried[pairs.detection[best]]], self.gt_label[pairs.truth[best]]
        wrong = given != true
        if not wrong.any() or wrong.mean() < 0.8:
            return []
        labels, _ = Counter(zip(given[wrong], true[wrong], strict=True)).most_common(1)[0]
        theirs, ours = (self.truth.category_ids[label] for label in labels)
        return [Note("shifted classes", detail=f"{theirs!r} for {ours!r} ({self.truth.categories[ours]})")]
