"""What the evaluator returns, and the groups of its breakdowns.

Every metric is in percent, and None where it is undefined.
"""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from amodalbench.data.formats.coco import visible_field
from amodalbench.data.schema import Dataset, Instance
from amodalbench.masks.rle import Ints
from amodalbench.scoring.notes import Note

Task = Literal["completion", "detection"]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

# Both tasks leave annotations unscored for these reasons.
CROWD, UNLABELLED, HIDDEN = "crowd", "no amodal label", "fully hidden"
OCCLUDED_PERCENT = 15


class GroupScores(Struct):
    """One row of a breakdown."""

    name: str
    count: int  # true objects
    metrics: dict[str, float | None]


class Diagnosis(Struct):
    """Where the points are lost, under the `standard` protocol."""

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
    breakdown: dict[str, list[GroupScores]] = {}  # by "occlusion", "size" and "class"
    intervals: dict[str, tuple[float, float]] = {}  # 95%
    # The metric on each bootstrap sample. The samples depend on the ground truth alone, so files pair up.
    replicates: dict[str, list[float | None]] = {}
    unscored: dict[str, int] = {}  # the annotations besides counts["objects"], by reason
    diagnosis: Diagnosis | None = None

    @property
    def notes(self) -> list[str]:
        """Return the caveats as sentences."""
        return [str(note) for note in self.caveats]


class Difference(Struct):
    """One metric of two predictions files, on the same ground truth."""

    first: float | None
    second: float | None
    difference: float | None  # first minus second
    interval: tuple[float, float] | None = None  # 95%, paired
    p_value: float | None = None  # two-sided, from the same bootstrap samples


class GroupDifference(Struct):
    """One row of a comparison's breakdown."""

    name: str
    count: int  # true objects
    metrics: dict[str, Difference]


class Comparison(Struct):
    protocol: str
    protocol_version: int
    task: Task
    metrics: dict[str, Difference]
    notes: list[str] = []
    unscored: dict[str, int] = {}
    breakdown: dict[str, list[GroupDifference]] = {}


class Measured(Struct):
    """A task's result before it is labelled with its protocol."""

    values: dict[str, Floats]  # shares from 0 to 1, one for each row of weights; NaN where undefined
    counts: dict[str, int]
    notes: list[Note]
    breakdown: dict[str, list[GroupScores]]
    unscored: Mapping[str, Any]  # a count, perhaps zero, for each reason


def by_occlusion(amodal: Ints, hidden: Ints) -> dict[str, Bools]:
    """Group objects by their pixel counts. Whole numbers keep exactly 15% from being rounded either way."""
    level = np.sum([100 * hidden >= percent * amodal for percent in (OCCLUDED_PERCENT, 40, 70)], axis=0)
    level = np.where(hidden > 0, level + 1, 0)
    names = ("none", "under 15%", "15-40%", "40-70%", "70% or more")
    return {name: level == number for number, name in enumerate(names)}


def by_size(amodal: Ints) -> dict[str, Bools]:
    """Group objects by COCO's limits on their amodal pixels."""
    level = np.digitize(amodal, [32**2, 96**2])
    return {name: level == number for number, name in enumerate(("small", "medium", "large"))}


def lacks_visible(truth: Dataset, instances: list[Instance]) -> str | None:
    """Say why occlusion can't be measured, if it can't."""
    lacking = [instance for instance in instances if instance.visible is None]
    if not lacking:
        return None
    spelling = visible_field(truth.format)
    if len(lacking) == len(instances):
        return f"the truth has no visible masks ({spelling})"
    first = truth.describe(lacking[0])
    return f"{len(lacking)} true object(s) have no visible mask ({spelling}), first {first}"


def by_reason(unscored: Mapping[str, int]) -> str:
    return ", ".join(f"{why} {count:,}" for why, count in unscored.items())


def percent(share: Any) -> float | None:
    return None if np.isnan(share) else 100 * float(share)


def ratio(above: Any, below: Any) -> Floats:
    """Divide, giving NaN where both are zero."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.true_divide(above, below)
