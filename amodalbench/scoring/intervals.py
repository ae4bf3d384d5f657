"""The bootstrap: whole videos, or whole images, drawn with replacement."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from amodalbench.data.formats.jsonfile import id_order
from amodalbench.data.schema import Frame
from amodalbench.masks.runs import Ints
from amodalbench.scoring.scores import Comparison, Difference, Floats, Scores

REPLICATES = 200


class Resamples(NamedTuple):
    """Weightings of the truth. Row 0 is the truth itself; each further row is a bootstrap sample."""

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


def interval(replicates: Sequence[float | None] | Floats) -> tuple[float, float] | None:
    """The middle 95% of the replicates that are defined."""
    values = np.array(replicates, np.float64)
    if np.isnan(values).all():
        return None
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return round(float(low), 3), round(float(high), 3)


def paired(first: Scores, second: Scores) -> Comparison:
    """First minus second. Both must come from one truth and protocol, scored with intervals."""
    metrics = {}
    for name, value in first.metrics.items():
        other = second.metrics.get(name)
        ours, theirs = (np.array(each.replicates.get(name, []), np.float64) for each in (first, second))
        metrics[name] = Difference(
            value,
            other,
            None if value is None or other is None else value - other,
            interval(ours - theirs) if len(ours) == len(theirs) else None,
        )
    notes = [note for note in first.notes if note in second.notes]
    for label, scores in (("First", first), ("Second", second)):
        notes += [f"{label} file: {note}" for note in scores.notes if note not in notes]
    return Comparison(first.protocol, first.protocol_version, first.task, metrics, notes, first.unscored)
