"""Full and occluded mIoU of amodal masks for given objects."""

from collections.abc import Hashable

import numpy as np

from amodalbench.data.schema import Dataset, Instance
from amodalbench.errors import BadInput
from amodalbench.masks.encodings import empty
from amodalbench.masks.runs import Ints
from amodalbench.scoring.groups import by_occlusion, by_size, lacks_visible
from amodalbench.scoring.intervals import Resamples
from amodalbench.scoring.notes import Note, count_note
from amodalbench.scoring.overlap import A, V, measure
from amodalbench.scoring.predictions import Completions
from amodalbench.scoring.protocols import Protocol, Terms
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

METRICS = ("mIoU_full", "mIoU_occ", "order_accuracy")  # only `pcnet` gives the last


def score_completions(
    truth: Dataset, completions: Completions, samples: Resamples, protocol: Protocol, *, breakdown: bool
) -> Measured:
    assert protocol.completion is not None
    places = [at for at, each in enumerate(truth.instances) if each.amodal is not None and not each.crowd]
    instances = [truth.instances[at] for at in places]
    if reason := lacks_visible(truth, instances):
        raise BadInput(f"{truth.name}: completion can't be scored: {reason}")
    blanks = [empty(frame.height, frame.width) for frame in truth.frames]
    given = np.array([at in completions.amodal for at in places], np.bool_)
    predicted = [completions.amodal.get(at) or blanks[truth.instances[at].frame] for at in places]
    overlap = measure(truth, instances, predicted, protocol.needs_others)
    area, hidden = overlap.pixels(A), overlap.pixels(A & ~V)
    scored = (area > 0) & ((overlap.pixels(V) > 0) | protocol.scores_unseen)
    metrics = dict(zip(METRICS, protocol.completion(overlap), strict=False))
    unit = samples.unit[[each.frame for each in instances]]
    cluster = _clusters(truth, instances, protocol)

    def means(members: Bools, weights: Floats) -> dict[str, Floats]:
        return {name: _mean(terms, members, cluster, unit, weights) for name, terms in metrics.items()}

    counts = {
        "videos"
        if any(frame.video_id is not None for frame in truth.frames)
        else "images": samples.weights.shape[1],
        "objects": int(scored.sum()),
        "occluded": int((scored & (hidden > 0)).sum()),
        "missing": int((scored & ~given).sum()),
        **{
            name: int((terms.count * (scored & terms.kept)).sum()) if terms else 0
            for name, terms in metrics.items()
        },
    }
    notes = count_note("missing completions", counts["missing"])
    notes += count_note("unscored completions", len(completions.amodal) - (scored & given).sum())
    for name, terms in metrics.items():
        if not counts[name]:
            why = "no object counts towards it" if terms else "this protocol has no such metric"
            notes.append(Note("undefined", detail=why, metric=name))

    groups: dict[str, list[Group]] = {}
    if breakdown:
        label_of = {id_: label for label, id_ in enumerate(truth.category_ids)}
        labels = np.array([label_of[each.category_id] for each in instances], np.int64)
        for kind, rows in (
            ("occlusion", by_occlusion(area, hidden).items()),
            ("size", by_size(area).items()),
            ("class", ((truth.categories[id_], labels == label) for id_, label in label_of.items())),
        ):
            groups[kind] = []
            for name, members in rows:
                values = means(scored & members, samples.weights[:1])
                row = {metric: percent(value[0]) for metric, value in values.items()}
                groups[kind].append(Group(name, int((scored & members).sum()), row))
    crowds = sum(each.crowd for each in truth.instances)
    unscored = {
        HIDDEN: (~scored & (area > 0)).sum(),
        CROWD: crowds,
        UNLABELLED: len(truth.instances) - len(places) - crowds,
        "empty amodal mask": (area == 0).sum(),
    }
    return Measured(means(scored, samples.weights), counts, notes, groups, unscored)


def _clusters(truth: Dataset, instances: list[Instance], protocol: Protocol) -> Ints | None:
    """Numbers for the sets that are averaged first. None of them spans two videos or stills."""
    if protocol.mean_within is None:
        return None
    if protocol.mean_within == "frame":
        return np.array([each.frame for each in instances], np.int64)
    numbers: dict[Hashable, int] = {}
    keys = (
        at if each.track_id is None else (truth.frames[each.frame].video_id, each.track_id)
        for at, each in enumerate(instances)
    )
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def _mean(terms: Terms | None, members: Bools, cluster: Ints | None, unit: Ints, weights: Floats) -> Floats:
    """One mean for each row of `weights`."""
    if terms is None:
        return np.full(len(weights), np.nan)
    kept = np.flatnonzero(members & terms.kept)
    share = np.broadcast_to(terms.weight, members.shape)[kept].astype(np.float64)
    if cluster is not None:
        share /= np.bincount(cluster[kept])[cluster[kept]]
    above, below = (np.bincount(unit[kept], w, weights.shape[1]) for w in (share * terms.score[kept], share))
    return ratio(weights @ above, weights @ below)
