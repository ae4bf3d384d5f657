"""What the evaluator returns. Every metric is in percent, and None where it is undefined."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from amodalbench.scoring.notes import Note

Task = Literal["completion", "detection"]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

# Reasons, common to both tasks, for which an annotation is not scored.
CROWD, UNLABELLED, HIDDEN = "crowd", "no amodal label", "fully hidden"


class Group(Struct):
    """One row of a breakdown."""

    name: str
    count: int  # true objects
    metrics: dict[str, float | None]


class Scores(Struct):
    protocol: str
    protocol_version: int
    task: Task
    metrics: dict[str, float | None]
    counts: dict[str, int]
    caveats: list[Note] = field(default_factory=list, name="notes")
    breakdown: dict[str, list[Group]] = {}  # by "occlusion", "size" and "class"
    intervals: dict[str, tuple[float, float]] = {}  # 95%
    # The metric on each bootstrap sample. The samples depend on the truth alone, so files pair up.
    replicates: dict[str, list[float | None]] = {}
    unscored: dict[str, int] = {}  # the truth's other annotations, besides counts["objects"], by reason

    @property
    def notes(self) -> list[str]:
        """The caveats as sentences."""
        return [str(note) for note in self.caveats]


class Difference(Struct):
    """One metric of two predictions files, on the same truth."""

    first: float | None
    second: float | None
    difference: float | None  # first minus second
    interval: tuple[float, float] | None  # 95%, paired


class Comparison(Struct):
    protocol: str
    protocol_version: int
    task: Task
    metrics: dict[str, Difference]
    notes: list[str] = []
    unscored: dict[str, int] = {}


class Measured(Struct):
    """A task's result before it is labelled with its protocol."""

    values: dict[str, Floats]  # shares from 0 to 1, one for each row of weights; NaN where undefined
    counts: dict[str, int]
    notes: list[Note]
    breakdown: dict[str, list[Group]]
    unscored: Mapping[str, Any]  # a count, perhaps zero, for each reason


def by_reason(unscored: Mapping[str, int]) -> str:
    return ", ".join(f"{why} {count:,}" for why, count in unscored.items())


def percent(share: Any) -> float | None:
    return None if np.isnan(share) else 100 * float(share)


def ratio(above: Any, below: Any) -> Floats:
    """NaN where both are zero."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.true_divide(above, below)
