"""Score the amodal masks of given objects: full and occluded mIoU, and the accuracy of occlusion order."""

from collections import defaultdict

import numpy as np

from amodalbench.errors import BadInput
from amodalbench.masks.rle import Ints, empty, ious
from amodalbench.scoring import protocols
from amodalbench.scoring.notes import Note, count_note
from amodalbench.scoring.predictions import PredictionsFile
from amodalbench.scoring.protocols import Overlap, Protocol, Q, Terms, V, by_occlusion, by_size
from amodalbench.scoring.scores import Bools, Floats, GroupScores, Resamples, Scores, percent, ratio

METRICS = ("mIoU_full", "mIoU_occ", "order_accuracy")  # only `pcnet` gives the last


class CompletionScorer:
    """It holds the labelled objects that are no crowds, each with its completion and their pixel counts."""

    def __init__(self, file: PredictionsFile) -> None:
        truth, completions = file.truth, file.completions()
        self.truth, self.supplied = truth, len(completions)
        places = [at for at, each in enumerate(truth.instances) if each.amodal is not None and not each.crowd]
        self.objects = [truth.instances[at] for at in places]
        if reason := protocols.lacks_visible(truth, self.objects):
            raise BadInput(f"{truth.name}: completion can't be scored: {reason}")
        self.given = np.array([at in completions for at in places], np.bool_)
        amodal, visible = ([getattr(each, kind) for each in self.objects] for kind in ("amodal", "visible"))
        predicted = [completions.get(at) or empty(*it["size"]) for at, it in zip(places, amodal, strict=True)]
        self.overlap = Overlap(truth, self.objects, [predicted, amodal, visible])
        self.hidden, stray, seen = truth.pixel_counts[:, places]
        self.area = self.hidden + seen
        self.seen = (self.area > 0) & (stray + seen > 0)

    def score(self, into: Scores, samples: Resamples, rule: Protocol, breakdown: bool) -> dict[str, Floats]:
        """Fill in the counts, notes and groups. Return each metric, from 0 to 1, on each of the samples."""
        assert rule.completion is not None
        truth, scored = self.truth, (self.area > 0) if rule.scores_unseen else self.seen
        metrics = dict(zip(METRICS, rule.completion(self.overlap), strict=False))
        unit, cluster = samples.units_of(self.objects, self.overlap.frame), self._clusters(rule)

        def means(members: Bools, weights: Floats) -> dict[str, Floats]:
            return {name: _mean(terms, members, cluster, unit, weights) for name, terms in metrics.items()}

        units = "videos" if truth.counts["videos"] else "images"
        into.counts = {
            units: len(truth.scenes()),
            "objects": int(scored.sum()),
            "occluded": int((scored & (self.hidden > 0)).sum()),
            "missing": int((scored & ~self.given).sum()),
        }
        into.caveats += count_note("missing completions", into.counts["missing"])
        into.caveats += count_note("unscored completions", self.supplied - (scored & self.given).sum())
        into.caveats += count_note("renumbered objects", self._count_renumbered())
        for name, terms in metrics.items():
            into.counts[name] = int((terms.stands_for * (scored & terms.kept)).sum()) if terms else 0
            if not into.counts[name]:
                why = "no object counts towards it" if terms else "this protocol has no such metric"
                into.caveats.append(Note("undefined", detail=why, metric=name))
        for kind, name, members in self._groups() if breakdown else ():
            values = means(scored & members, samples.weights[:1])
            row = {metric: percent(value[0]) for metric, value in values.items()}
            into.breakdown.setdefault(kind, []).append(GroupScores(name, int((scored & members).sum()), row))
        crowds = sum(each.crowd for each in truth.instances)
        into.unscored = {
            protocols.HIDDEN: (~scored & (self.area > 0)).sum(),
            protocols.CROWD: crowds,
            protocols.UNLABELLED: len(truth.instances) - len(self.objects) - crowds,
            "empty amodal mask": (self.area == 0).sum(),
        }
        return means(scored, samples.weights)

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
        if protocol.mean_within != "track":
            return self.overlap.frame if protocol.mean_within == "frame" else None
        track_of = {id(each): number for number, track in enumerate(self.truth.tracks) for each in track}
        return np.array([track_of[id(each)] for each in self.objects], np.int64)

    def _count_renumbered(self) -> int:
        """Count the completions that miss their own object, but fit another object that is missed too."""
        missed: dict[int, list[int]] = defaultdict(list)
        for at in np.flatnonzero(2 * self.overlap.pixels(Q & V) < self.overlap.pixels(V)):
            missed[self.objects[at].frame].append(int(at))
        count = 0
        for rows in missed.values():
            predicted, amodal = ([column[at] for at in rows] for column in self.overlap.masks[:2])
            iou = ious(predicted, amodal)
            count += ((iou.max(axis=1) >= 0.5) & (iou.max(axis=1) > iou.diagonal())).sum()
        return count if count > 1 else 0  # A single one is a method's own mistake, and no sign of a mix-up.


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
