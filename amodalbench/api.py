"""The evaluator from Python, with names and paths as on the command line. Raises `BadInput`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from amodalbench import catalog, scoring
from amodalbench.data.schema import Dataset
from amodalbench.scoring.scores import Comparison, Scores, Task

if TYPE_CHECKING:
    from amodalbench.records.request import Tier
    from amodalbench.runs.loaded import Model

PathLike = str | os.PathLike[str]
Listed = Sequence[Mapping[str, Any]]


def load_truth(truth: PathLike | Dataset, tier: str = "mini") -> Dataset:
    """A known name, NAME:SPLIT, or a path. `tier` matters only to generated sets."""
    if isinstance(truth, Dataset):
        return truth
    catalog.look_again()
    return catalog.load(catalog.Source.parse(os.fspath(truth), tier=tier))


def _predictions(given: PathLike | Listed) -> Path | Listed:
    return Path(given) if isinstance(given, str | os.PathLike) else given


def evaluate(
    truth: PathLike | Dataset,
    predictions: PathLike | Listed,
    protocol: str = "standard",
    *,
    breakdown: bool = False,
    intervals: bool = False,
    tier: str = "mini",
    task: Task | None = None,
) -> Scores:
    """Score detections or completions: a file, a folder of PNG masks, or the list itself."""
    return scoring.evaluate(
        load_truth(truth, tier),
        _predictions(predictions),
        protocol,
        breakdown=breakdown,
        intervals=intervals,
        task=task,
    )


def compare(
    truth: PathLike | Dataset,
    first: PathLike | Listed,
    second: PathLike | Listed,
    protocol: str = "standard",
    *,
    tier: str = "mini",
    task: Task | None = None,
) -> Comparison:
    """Each metric of `first` minus that of `second`, with a paired 95% interval."""
    return scoring.compare(
        load_truth(truth, tier), _predictions(first), _predictions(second), protocol, task=task
    )


def load(
    model: PathLike,
    *,
    train: PathLike | None = None,
    weights: PathLike | None = None,
    task: Task | None = None,
    tier: "Tier" = "mini",
    seed: int = 0,
    set: Mapping[str, Any] | None = None,
    device: str | None = None,
) -> "Model":
    """A method by name, or a weights file, ready for `complete` or `detect`. The options are `predict`'s."""
    from amodalbench.engine import devices
    from amodalbench.runs.applying import Predictor, find_model
    from amodalbench.runs.loaded import Model

    dataset, file = (os.fspath(each) if each else None for each in (train, weights))
    found = find_model(model, task, train=dataset, weights=file, tier=tier, seed=seed, overrides=set)
    with devices.using(device):
        return Model(Predictor(*found))
