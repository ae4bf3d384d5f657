"""The evaluator from Python, with names and paths as on the command line. Raises `BadInput`."""

import os
from pathlib import Path

from amodalbench import catalog, scoring
from amodalbench.data.schema import Dataset
from amodalbench.scoring.scores import Comparison, Scores, Task

PathLike = str | os.PathLike[str]


def load_truth(truth: PathLike | Dataset, tier: str = "mini") -> Dataset:
    """A known name, NAME:SPLIT, or a path. `tier` matters only to generated sets."""
    if isinstance(truth, Dataset):
        return truth
    return catalog.load(catalog.Source.parse(os.fspath(truth), tier=tier))


def evaluate(
    truth: PathLike | Dataset,
    predictions: PathLike,
    protocol: str = "standard",
    *,
    breakdown: bool = False,
    intervals: bool = False,
    tier: str = "mini",
    task: Task | None = None,
) -> Scores:
    """Score a file of detections or completions."""
    return scoring.evaluate(
        load_truth(truth, tier),
        Path(predictions),
        protocol,
        breakdown=breakdown,
        intervals=intervals,
        task=task,
    )


def compare(
    truth: PathLike | Dataset,
    first: PathLike,
    second: PathLike,
    protocol: str = "standard",
    *,
    tier: str = "mini",
    task: Task | None = None,
) -> Comparison:
    """Each metric of `first` minus that of `second`, with a paired 95% interval."""
    return scoring.compare(load_truth(truth, tier), Path(first), Path(second), protocol, task=task)
