"""The groups of a breakdown, the same for both tasks."""

import numpy as np

from amodalbench.data.formats.coco import visible_field
from amodalbench.data.schema import Dataset, Instance
from amodalbench.masks.runs import Ints
from amodalbench.scoring.scores import Bools

OCCLUDED_PERCENT = 15


def by_occlusion(amodal: Ints, hidden: Ints) -> dict[str, Bools]:
    """From pixel counts, in whole numbers so that exactly 15% is never rounded to either side."""
    level = np.sum([100 * hidden >= percent * amodal for percent in (OCCLUDED_PERCENT, 40, 70)], axis=0)
    level = np.where(hidden > 0, level + 1, 0)
    names = ("none", "under 15%", "15-40%", "40-70%", "70% or more")
    return {name: level == number for number, name in enumerate(names)}


def by_size(amodal: Ints) -> dict[str, Bools]:
    """COCO's limits, on amodal pixels."""
    level = np.digitize(amodal, [32**2, 96**2])
    return {name: level == number for number, name in enumerate(("small", "medium", "large"))}


def lacks_visible(truth: Dataset, instances: list[Instance]) -> str | None:
    """Why occlusion can't be measured, if it can't."""
    lacking = [instance for instance in instances if instance.visible is None]
    if not lacking:
        return None
    field = visible_field(truth.format)
    if len(lacking) == len(instances):
        return f"the truth has no visible masks ({field})"
    return (
        f"{len(lacking)} true object(s) have no visible mask ({field}), first {describe(truth, lacking[0])}"
    )


def describe(truth: Dataset, instance: Instance) -> str:
    return ", ".join(f"{field} {value!r}" for field, value in truth.address(instance).items())
