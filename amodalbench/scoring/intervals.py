"""The bootstrap draws whole videos, or whole images, with replacement. Each is called a unit."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from amodalbench.data.formats.jsonfile import id_order
from amodalbench.data.schema import Frame
from amodalbench.masks.rle import Ints
from amodalbench.scoring.scores import Comparison, Difference, Floats, GroupDifference, Scores, percent

REPLICATES = 200
FEWEST_UNITS = 5
MANY_UNITS = 50  # from here on, widening would add under 4% to an interval


class Resamples(NamedTuple):
    """Weightings of the ground truth. Row 0 is the set itself, and each further row is a bootstrap sample."""

    unit: Ints  # (frames,): each frame's video, or the image itself
    weights: Floats  # (rows, units): how often each unit was drawn


def draw(frames: Sequence[Frame], replicates: int) -> Resamples:
    keys = [frame.id if frame.video_id is None else frame.video_id for frame in frames]
    units = {key: unit for unit, key in enumerate(sorted(set(keys), key=id_order))}
    weights = np.ones((1 + replicates if len(units) > 1 else 1, len(units)))
    # NumPy has frozen RandomState's stream, so stored replicates pair up across versions.
    random = np.random.RandomState(0)
    for row in weights[1:]:
        row[:] = np.bincount(
            random.randint(len(units), size=len(units), dtype=np.int32), minlength=len(units)
        )
    return Resamples(np.array([units[key] for key in keys], np.int64), weights)


def set_intervals(scores: Scores, replicates: Mapping[str, Floats], units: int) -> None:
    """Give `scores` its intervals, from each metric's share (0 to 1) on each bootstrap sample.

    Samples of a few units vary less than new test sets would. So they are spread about the score until
    their interval is as wide as Student's t asks.
    """
    spread = 0.0
    if units < MANY_UNITS:
        from scipy.special import stdtrit  # slow to import

        spread = stdtrit(units - 1, 0.975) / 1.96 * np.sqrt(units / (units - 1)) - 1
    for name, shares in replicates.items():
        if (score := scores.metrics[name]) is None:
            continue
        shares = shares + spread * (shares - score / 100)
        if bounds := interval(100 * shares):
            scores.intervals[name] = bounds
            scores.replicates[name] = [value and round(value, 3) for value in map(percent, shares)]


def widen_stored(scores: Scores) -> None:
    """Widen the intervals of a record of format 1 or 2, which were stored as the bootstrap gave them."""
    units = scores.counts.get("videos") or scores.counts["images"]
    if scores.replicates and units < MANY_UNITS:
        shares = {name: np.array(values, np.float64) / 100 for name, values in scores.replicates.items()}
        set_intervals(scores, shares, units)


def interval(replicates: Sequence[float | None] | Floats, lowest: float = 0) -> tuple[float, float] | None:
    """Return the middle 95% of the replicates that are defined, kept between `lowest` and 100."""
    values = np.array(replicates, np.float64)
    if np.isnan(values).all():
        return None
    low, high = np.nanpercentile(values, [2.5, 97.5]).clip(lowest, 100)
    return round(float(low), 3), round(float(high), 3)


def paired(first: Scores, second: Scores) -> Comparison:
    """Subtract second from first. Both must be scored with intervals, on one ground truth and protocol."""
    metrics = _differences(first.metrics, second.metrics)
    for name in first.replicates.keys() & second.replicates.keys():
        gains = np.array(first.replicates[name], np.float64) - np.array(second.replicates[name], np.float64)
        metrics[name].interval = interval(gains, lowest=-100)
        # The test set itself counts as one more sample, so that the p-value is never zero.
        against = min((gains <= 0).sum(), (gains >= 0).sum())
        metrics[name].p_value = min(1.0, float(2 * (against + 1) / (np.isfinite(gains).sum() + 1)))
    breakdown = {
        kind: [
            GroupDifference(ours.name, ours.count, _differences(ours.metrics, theirs.metrics))
            for ours, theirs in zip(groups, second.breakdown[kind], strict=True)
        ]
        for kind, groups in first.breakdown.items()
    }
    notes = [note for note in first.notes if note in second.notes]
    for label, scores in (("First", first), ("Second", second)):
        notes += [f"{label} file: {note}" for note in scores.notes if note not in notes]
    return Comparison(
        first.protocol, first.protocol_version, first.task, metrics, notes, first.unscored, breakdown
    )


def _differences(
    first: Mapping[str, float | None], second: Mapping[str, float | None]
) -> dict[str, Difference]:
    return {
        name: Difference(ours, theirs, None if ours is None or theirs is None else ours - theirs)
        for name, ours, theirs in zip(first, first.values(), second.values(), strict=True)
    }
