"""AP and AR of scored, classed masks."""

from typing import NamedTuple, cast

import numpy as np

from amodalbench.data.formats.jsonfile import id_order
from amodalbench.data.schema import Dataset, Instance
from amodalbench.masks.rle import Rle
from amodalbench.masks.runs import Ints, areas, venn
from amodalbench.scoring import matching
from amodalbench.scoring.groups import OCCLUDED_PERCENT, by_occlusion, by_size, lacks_visible
from amodalbench.scoring.intervals import Resamples
from amodalbench.scoring.matching import MAX_DETECTIONS, THRESHOLDS, Pairs, class_mean
from amodalbench.scoring.notes import Note, count_note
from amodalbench.scoring.predictions import Detections
from amodalbench.scoring.protocols import Protocol
from amodalbench.scoring.scores import (
    CROWD,
    HIDDEN,
    UNLABELLED,
    Bools,
    Floats,
    Group,
    Measured,
    percent,
    ratio,
)

_WEIGHTS_AT_ONCE = 1 << 16  # few enough to stay in the processor's cache


class _Result(NamedTuple):
    precision: Floats  # (R, C, T)
    recall: dict[int, Floats]  # (R, C), by the number of detections allowed

    def ap(self) -> Floats:
        return class_mean(self.precision.mean(axis=2))


class _Matcher:
    """The truth and the detections that take part, and their overlaps."""

    def __init__(self, truth: Dataset, detections: Detections, samples: Resamples) -> None:
        self.truth, self.weights, self.notes = truth, samples.weights, list[Note]()
        self.used = np.ones(len(truth.frames), np.bool_)
        self.used[[each.frame for each in truth.instances if each.amodal is None]] = False
        self.notes += count_note("unlabelled frames", (~self.used).sum())
        present = [each for each in truth.instances if self.used[each.frame]]
        self.objects = _detectable(truth, present)
        unlabelled = sum(each.amodal is None for each in truth.instances)
        self.unscored = {
            HIDDEN: len(present) - len(self.objects),
            CROWD: sum(each.crowd for each in self.objects),
            UNLABELLED: unlabelled,
            "beside an unlabelled object": len(truth.instances) - len(present) - unlabelled,
        }
        label_of = {id_: label for label, id_ in enumerate(truth.category_ids)}
        gt_frame = np.array([each.frame for each in self.objects], np.int64)
        self.gt_label = np.array([label_of[each.category_id] for each in self.objects], np.int64)
        self.gt_group, self.gt_unit = gt_frame * len(label_of) + self.gt_label, samples.unit[gt_frame]
        self.crowd = np.array([each.crowd for each in self.objects], np.bool_)

        group = detections.frame * len(label_of) + detections.label
        rank = matching.ranks(group, detections.score)
        # COCO breaks ties in score by image id, whatever the order of the files.
        by_id = sorted(range(len(truth.frames)), key=lambda at: id_order(truth.frames[at].id))
        order = np.lexsort((rank, np.argsort(by_id)[detections.frame], -detections.score, detections.label))
        self.kept = order[(self.used[detections.frame] & (rank < MAX_DETECTIONS))[order]]
        self.notes += count_note("surplus detections", (rank >= MAX_DETECTIONS).sum())
        self.rank, self.group = rank[self.kept], group[self.kept]
        self.unit = samples.unit[detections.frame[self.kept]]
        self.class_bounds = np.searchsorted(detections.label[self.kept], np.arange(len(label_of) + 1))

    def overlaps(self, pred_masks: list[Rle], gt_masks: list[Rle]) -> Pairs:
        kept = [pred_masks[at] for at in self.kept.tolist()]
        return matching.overlaps(kept, self.group, gt_masks, self.gt_group, self.crowd)

    def score(
        self,
        pairs: Pairs,
        counted: Bools,
        outside: Bools | None = None,
        *,
        resample: bool = True,
        recall_at: tuple[int, ...] = (),
    ) -> _Result:
        """Against the `counted` objects. Unmatched detections are false, unless marked `outside`."""
        counted = counted & ~self.crowd
        hit, excused = matching.match(pairs, self.rank, self.crowd, counted)
        if outside is not None:
            excused |= outside[self.kept] & ~hit
        weights = self.weights if resample else self.weights[:1]
        shape = (len(weights), len(self.class_bounds) - 1)
        result = _Result(
            np.full((*shape, len(THRESHOLDS)), np.nan), {n: np.full(shape, np.nan) for n in recall_at}
        )
        for label in np.unique(self.gt_label[counted]):
            own = slice(*self.class_bounds[label : label + 2])
            gt_units = np.bincount(
                self.gt_unit[counted & (self.gt_label == label)], minlength=weights.shape[1]
            )
            wanted = weights @ gt_units
            step = 1 + _WEIGHTS_AT_ONCE // max(own.stop - own.start, 1)
            for rows in (slice(start, start + step) for start in range(0, len(weights), step)):
                result.precision[rows, label] = matching.average_precision(
                    hit[:, own], excused[:, own], weights[rows].take(self.unit[own], axis=1), wanted[rows]
                )
            for limit in recall_at:
                found = hit[:, own].mean(axis=0) * (self.rank[own] < limit)
                per_unit = np.bincount(self.unit[own], found, weights.shape[1])
                result.recall[limit][:, label] = ratio(weights @ per_unit, wanted)
        return result


def _detectable(truth: Dataset, instances: list[Instance]) -> list[Instance]:
    """A video's object stays labelled while it is out of sight, but a still of that frame doesn't hold it."""
    if all(frame.video_id is None for frame in truth.frames) or lacks_visible(truth, instances):
        return instances
    seen = areas([cast(Rle, each.visible) for each in instances])
    return [each for each, area in zip(instances, seen, strict=True) if area]


def score_detections(
    truth: Dataset, detections: Detections, samples: Resamples, protocol: Protocol, *, breakdown: bool
) -> Measured:
    by_fraction = protocol.detection == "visible-fraction"
    matcher = _Matcher(truth, detections, samples)
    objects, notes = matcher.objects, matcher.notes
    no_visible = lacks_visible(truth, objects)
    gt_amodal = [cast(Rle, each.amodal) for each in objects]
    gt_visible = gt_amodal if no_visible else [cast(Rle, each.visible) for each in objects]
    _, hidden, stray, seen = _split(gt_amodal, gt_visible).T
    area, pairs = hidden + seen, matcher.overlaps(detections.amodal, gt_amodal)

    counted, occluded = ~matcher.crowd, (100 * hidden >= OCCLUDED_PERCENT * area) & (hidden > 0)
    outside = None
    if by_fraction and not no_visible:
        stated = np.array([each.stated_visible_fraction for each in objects], np.float64)
        fraction = np.where(np.isnan(stated), ratio(seen + stray, area), stated)
        counted &= ~((fraction < 0) | (fraction > 1))
        occluded = ~(fraction > 0.85)
        notes += count_note("odd fractions", (~counted & ~matcher.crowd).sum())
        if detections.visible is not None:
            outside = ratio(venn(detections.amodal, detections.visible)[:, 3], detections.area) > 0.85

    overall = matcher.score(pairs, counted, recall_at=(1, 10, 100))
    undefined = np.full(len(samples.weights), np.nan)
    values = {
        "AP": overall.ap(),
        "AP50": class_mean(overall.precision[:, :, 0]),
        "AP75": class_mean(overall.precision[:, :, 5]),
        **{f"AR{limit}": class_mean(recall) for limit, recall in overall.recall.items()},
        "AP_occ": undefined,
        "AP_visible": undefined,
    }
    counts = {"images": matcher.used.sum(), "objects": counted.sum(), "detections": len(detections.score)}
    counts["classes"] = len(np.unique(matcher.gt_label[counted]))
    if not counted.any():
        notes.append(Note("text", detail="The truth has no object to detect."))
    if no_visible:
        notes += [Note("undefined", detail=no_visible, metric=name) for name in ("AP_occ", "AP_visible")]
    else:
        counts["occluded"] = (counted & occluded).sum()
        if not counts["occluded"]:
            notes.append(Note("undefined", detail="no true object is at least 15% hidden", metric="AP_occ"))
        if detections.visible is not None or not by_fraction:
            values["AP_occ"] = matcher.score(pairs, counted & occluded, outside).ap()
        if detections.visible is None:
            names = ["AP_occ", "AP_visible"] if by_fraction else ["AP_visible"]
            reason = "the detections have no `visible_segmentation`"
            notes += [Note("undefined", detail=reason, metric=name) for name in names]
        else:
            values["AP_visible"] = matcher.score(
                matcher.overlaps(detections.visible, gt_visible), counted
            ).ap()
    notes += count_note("no visible mask", detections.without_visible)
    wanted = {each.frame for each, counts in zip(objects, counted, strict=True) if counts}
    notes += count_note("bare images", len(wanted - set(detections.frame.tolist())), str(len(wanted)))
    notes += count_note("empty detections", (detections.area == 0).sum())
    notes += count_note("empty objects", (counted & (area == 0)).sum())
    notes += count_note("absent classes", (~np.isin(detections.label, matcher.gt_label[counted])).sum())

    groups: dict[str, list[Group]] = {}
    if breakdown:

        def row(name: str, members: Bools, outside: Bools | None = None) -> Group:
            result = matcher.score(pairs, counted & members, outside, resample=False)
            return Group(name, int((counted & members).sum()), {"AP": percent(result.ap()[0])})

        if not no_visible:
            groups["occlusion"] = [row(*level) for level in by_occlusion(area, hidden).items()]
        pred_sizes = by_size(detections.area)
        groups["size"] = [row(name, members, ~pred_sizes[name]) for name, members in by_size(area).items()]
        groups["class"] = _classes(matcher, overall, counted)
    unscored = matcher.unscored | {"visible fraction outside 0 to 1": (~counted & ~matcher.crowd).sum()}
    return Measured(values, {name: int(count) for name, count in counts.items()}, notes, groups, unscored)


def _split(amodal: list[Rle], visible: list[Rle]) -> Ints:
    """`venn`, skipping the work for the many objects whose two masks are the same."""
    same = np.array([a == v for a, v in zip(amodal, visible, strict=True)], np.bool_)
    counts = np.zeros((len(amodal), 4), np.int64)
    counts[same, 3] = areas([amodal[at] for at in np.flatnonzero(same)])
    differ = np.flatnonzero(~same).tolist()
    counts[differ] = venn([amodal[at] for at in differ], [visible[at] for at in differ])
    return counts


def _classes(matcher: _Matcher, overall: _Result, counted: Bools) -> list[Group]:
    truth = matcher.truth
    sizes = np.bincount(matcher.gt_label[counted], minlength=len(truth.categories))
    return [
        Group(truth.categories[id_], int(size), {"AP": percent(precision.mean())})
        for id_, size, precision in zip(truth.category_ids, sizes, overall.precision[0], strict=True)
    ]
