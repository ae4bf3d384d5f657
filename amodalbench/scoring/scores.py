"""Define what the evaluator returns. Every metric is in percent, and None where it is undefined.

Intervals come from the bootstrap, which draws whole videos, or whole images. Each of those is called a unit.
In a pasted set the units are the source photos, since the objects of one recur in many pictures.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from amodalbench.data.formats.jsonfile import id_order
from amodalbench.data.schema import Dataset, Id, Instance
from amodalbench.masks.rle import Ints
from amodalbench.scoring.notes import Note

Task = Literal["completion", "detection"]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
_Value = TypeVar("_Value")

REPLICATES = 200
FEWEST_UNITS = 5
MANY_UNITS = 50  # from here on, widening would add under 4% to an interval


class GroupScores(Struct, Generic[_Value]):
    """It is one row of a breakdown."""

    name: str
    count: int  # true objects
    metrics: dict[str, _Value]


class Diagnosis(Struct):
    """It says where the points are lost, under the `standard` protocol."""

    costs: dict[str, dict[str, float | None]]  # points, by kind of error and then by metric
    measures: dict[str, float | None]
    counts: dict[str, int]  # the objects behind each measure


class Scores(Struct):
    protocol: str
    protocol_version: int
    task: Task
    metrics: dict[str, float | None]
    counts: dict[str, int]
    caveats: list[Note] = field(default_factory=list, name="notes")
    breakdown: dict[str, list[GroupScores[float | None]]] = {}  # by "occlusion", "size" and "class"
    intervals: dict[str, tuple[float, float]] = {}  # 95%
    # The metric on each bootstrap sample. The samples depend on the ground truth alone, so files pair up.
    replicates: dict[str, list[float | None]] = {}
    unscored: dict[str, int] = {}  # the annotations besides counts["objects"], by reason
    diagnosis: Diagnosis | None = None

    @property
    def notes(self) -> list[str]:
        """Return the caveats as sentences."""
        return [str(note) for note in self.caveats]

    def add_intervals(self, replicates: Mapping[str, Floats], units: int) -> None:
        """Add the intervals, given each metric's share (0 to 1) on each bootstrap sample."""
        if units >= FEWEST_UNITS:
            self._set_intervals(replicates, units)
        else:
            reason = f"resampling needs at least {FEWEST_UNITS} images or videos"
            self.caveats.append(Note("no intervals", detail=reason))

    def widen_stored(self) -> None:
        """Widen the intervals of a record of format 1 or 2, which were stored as the bootstrap gave them."""
        units = self.counts.get("videos") or self.counts["images"]
        if self.replicates and units < MANY_UNITS:
            shares = {name: np.array(values, np.float64) / 100 for name, values in self.replicates.items()}
            self._set_intervals(shares, units)

    def _set_intervals(self, replicates: Mapping[str, Floats], units: int) -> None:
        # Samples of a few units vary less than new test sets would. So they are spread about the score
        # until their interval is as wide as Student's t asks.
        spread = 0.0
        if units < MANY_UNITS:
            from scipy.special import stdtrit  # slow to import

            spread = stdtrit(units - 1, 0.975) / 1.96 * np.sqrt(units / (units - 1)) - 1
        for name, shares in replicates.items():
            if (score := self.metrics[name]) is None:
                continue
            shares = shares + spread * (shares - score / 100)
            if bounds := interval(100 * shares):
                self.intervals[name] = bounds
                self.replicates[name] = [value and round(value, 3) for value in map(percent, shares)]


class Difference(Struct):
    """It holds one metric of two predictions files, on the same ground truth."""

    first: float | None
    second: float | None
    difference: float | None  # first minus second
    interval: tuple[float, float] | None = None  # 95%, paired
    p_value: float | None = None  # two-sided, from the same bootstrap samples


class Comparison(Struct):
    protocol: str
    protocol_version: int
    task: Task
    metrics: dict[str, Difference]
    notes: list[str] = []
    unscored: dict[str, int] = {}
    breakdown: dict[str, list[GroupScores[Difference]]] = {}


def by_reason(unscored: Mapping[str, int]) -> str:
    return ", ".join(f"{why} {count:,}" for why, count in unscored.items())


def percent(share: Any) -> float | None:
    return None if np.isnan(share) else 100 * float(share)


def ratio(above: Any, below: Any) -> Floats:
    """Divide, giving NaN where both are zero."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.true_divide(above, below)


class Resamples(NamedTuple):
    """Row 0 of the weights is the set itself, and each further row is a bootstrap sample."""

    unit: Ints  # (frames,): each frame's video, or the image itself
    weights: Floats  # (rows, units): how often each unit was drawn
    sources: dict[Any, int]  # the unit of each source photo, in a pasted set

    def units_of(self, objects: Sequence[Instance], frames: Ints) -> Ints:
        """Return each object's unit, given the position of its frame."""
        if not self.sources:
            return self.unit[frames]
        return np.array([self.sources.get(each.source, self.unit[each.frame]) for each in objects], np.int64)


def draw(truth: Dataset, replicates: int) -> Resamples:
    keys: list[Id] = [it.source or (it.id if it.video_id is None else it.video_id) for it in truth.frames]
    sources = {each.source for each in truth.instances if each.source}
    units = {key: unit for unit, key in enumerate(sorted({*keys, *sources}, key=id_order))}
    weights = np.ones((1 + replicates if len(units) > 1 else 1, len(units)))
    # NumPy has frozen RandomState's stream, so stored replicates pair up across versions.
    random = np.random.RandomState(0)
    for row in weights[1:]:
        drawn = random.randint(len(row), size=len(row), dtype=np.int32)
        row[:] = np.bincount(drawn, minlength=len(row))
    unit = np.array([units[key] for key in keys], np.int64)
    return Resamples(unit, weights, {source: units[source] for source in sources})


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
            GroupScores(ours.name, ours.count, _differences(ours.metrics, theirs.metrics))
            for ours, theirs in zip(groups, second.breakdown[kind], strict=True)
        ]
        for kind, groups in first.breakdown.items()
    }
    notes = [note for note in first.notes if note in second.notes]
    for label, scores in (("First", first), ("Second", second)):
        notes += [f"{label} file: {note}" for note in scores.notes if note not in notes]
    rule = first.protocol, first.protocol_version, first.task
    return Comparison(*rule, metrics, notes, first.unscored, breakdown)


def _differences(first: dict[str, float | None], second: dict[str, float | None]) -> dict[str, Difference]:
    return {
        name: Difference(ours, theirs, None if ours is None or theirs is None else ours - theirs)
        for name, ours, theirs in zip(first, first.values(), second.values(), strict=True)
    }
