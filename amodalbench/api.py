"""The Python interface, with names and paths as on the command line. Raises `BadInput`."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from amodalbench import catalog
from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.scoring import Comparison, Evaluation, Scores, Task
from amodalbench.store.request import Request, Tier

if TYPE_CHECKING:  # each function imports what it needs, so that scoring waits for neither torch nor pandas
    import pandas as pd

    from amodalbench.predict.model import Model
    from amodalbench.runs.dry_run import DryRun
    from amodalbench.store.record import Record

PathLike = str | os.PathLike[str]
Listed = Sequence[Mapping[str, Any]]
_Checked = TypeVar("_Checked")


def load_truth(truth: PathLike | Dataset, tier: str = "mini") -> Dataset:
    """Read a known name, NAME:SPLIT, or a path. `tier` matters only to generated sets."""
    if isinstance(truth, Dataset):
        return replace(truth)  # without its cached values, since the caller may have edited it
    catalog.clear_caches()
    return catalog.load(catalog.Source.parse(os.fspath(truth), tier=tier))


def open_evaluation(
    truth: PathLike | Dataset, predictions: PathLike | Listed, protocol: str, tier: str, task: Task | None
) -> Evaluation:
    """Read the predictions once, for a caller that asks several things of them."""
    source = Path(predictions) if isinstance(predictions, str | os.PathLike) else predictions
    return Evaluation(load_truth(truth, tier), source, task, protocol)


def evaluate(
    truth: PathLike | Dataset,
    predictions: PathLike | Listed,
    protocol: str = "standard",
    *,
    breakdown: bool = False,
    intervals: bool = False,
    diagnosis: bool = False,
    tier: str = "mini",
    task: Task | None = None,
) -> Scores:
    """Score detections or completions: a file, a folder of PNG masks, or the list itself."""
    evaluation = open_evaluation(truth, predictions, protocol, tier, task)
    return evaluation.scores(protocol, breakdown=breakdown, intervals=intervals, diagnosis=diagnosis)


def objects(
    truth: PathLike | Dataset, predictions: PathLike | Listed, *, tier: str = "mini", task: Task | None = None
) -> "pd.DataFrame":
    """Return a row for each scored true object, as `amodalbench evaluate --objects` writes it."""
    return open_evaluation(truth, predictions, "standard", tier, task).data_frame()


def compare(
    truth: PathLike | Dataset,
    first: PathLike | Listed,
    second: PathLike | Listed,
    protocol: str = "standard",
    *,
    tier: str = "mini",
    task: Task | None = None,
) -> Comparison:
    """Return each metric of `first` minus that of `second`, with a paired 95% interval."""
    ours = open_evaluation(truth, first, protocol, tier, task)
    return ours.compare(open_evaluation(ours.truth, second, protocol, tier, task), protocol)


def occlusion_order(visible: ArrayLike, amodal: ArrayLike) -> NDArray[np.int64]:
    """From boolean masks (N, H, W), return (N, N): 1 where i is in front of j, -1 behind, else 0."""
    from amodalbench.scoring import order

    visible, amodal = np.asarray(visible), np.asarray(amodal)
    if visible.ndim != 3 or visible.shape != amodal.shape:
        raise BadInput(f"the masks must both be (N, H, W), and are {visible.shape} and {amodal.shape}")
    if not all(each.dtype == np.bool_ or np.isin(each, (0, 1, 255)).all() for each in (visible, amodal)):
        raise BadInput("the masks must be boolean; threshold probabilities first")
    return order.order_of(*([rle.encode(mask != 0) for mask in masks] for masks in (visible, amodal)))


def load(
    model: PathLike,
    *,
    train: PathLike | None = None,
    train_images: PathLike | None = None,
    weights: PathLike | None = None,
    task: Task | None = None,
    tier: Tier = "mini",
    seed: int = 0,
    set: Mapping[str, Any] | None = None,
    device: str | None = None,
) -> "Model":
    """Load a method by name, or a weights file. The options are those of `amodalbench predict`."""
    from amodalbench.engine import devices
    from amodalbench.predict.model import Model

    paths = {"train": train, "weights": weights, "images": train_images, "train_images": train_images}
    test = train or "orbit-simple"  # a request names one, which is never opened here
    request = _request(os.fspath(model), test, set, tier=tier, task=task, seed=seed, **paths)
    with devices.using(device):
        return Model(request)


def run(
    method: str,
    dataset: PathLike,
    *,
    tier: Tier = "mini",
    task: Task | None = None,
    set: Mapping[str, Any] | None = None,
    seed: int = 0,
    protocol: str = "standard",
    train: PathLike | None = None,
    weights: PathLike | None = None,
    detections: PathLike | None = None,
    images: PathLike | None = None,
    train_images: PathLike | None = None,
    fresh: bool = False,
    keep_weights: bool = False,
    device: str | None = None,
) -> "Record":
    """Train, predict and score, as `amodalbench run` does. The record's `cached` says if nothing ran."""
    from amodalbench.engine import devices
    from amodalbench.runs import measure

    if fresh and keep_weights:
        raise BadInput("`fresh` trains again, so `keep_weights` can't be given with it")
    paths = {"train": train, "weights": weights, "detections": detections}
    paths |= {"images": images, "train_images": train_images}
    request = _request(method, dataset, set, tier=tier, task=task, seed=seed, protocol=protocol, **paths)
    with devices.using(device):
        return measure.run(request, afresh=fresh, keep_weights=keep_weights)


def dry_run(
    method: str, dataset: PathLike, time_steps: int | None = None, device: str | None = None, **options: Any
) -> "DryRun":
    """Return what `run` would do with these options, and time each training over `time_steps` if given."""
    from amodalbench.engine import devices
    from amodalbench.runs import dry_run

    with devices.using(device):
        return dry_run.dry_run(_request(method, dataset, **options), time_steps)


def _request(method: str, dataset: PathLike, set: Mapping[str, Any] | None = None, **options: Any) -> Request:
    fields = {"method": method, "test": dataset, "tier": "mini", "overrides": dict(set or {}), **options}
    request = _checked(fields, Request)
    if request.train and request.weights:
        raise BadInput("`weights` take the place of training, so `train` can't be given with them")
    catalog.clear_caches()
    return request


def table(
    name: PathLike,
    *,
    tier: Tier = "mini",
    published: bool = False,
    rows: str | Sequence[str] = (),
    datasets: str | Sequence[str] = (),
    metrics: str | Sequence[str] = (),
    add: str | Sequence[str | tuple[str, Mapping[str, Any]]] = (),
    add_files: Sequence[tuple[str, PathLike, PathLike]] = (),
    set: Mapping[str, Any] | None = None,
    train: PathLike | None = None,
    remeasure: bool = False,
) -> "pd.DataFrame":
    """Return a row per cell, with the columns of `amodalbench table --format json`. It never trains.

    `add` holds methods, or (method, settings); `add_files` holds (label, dataset, predictions file).
    """
    import pandas as pd

    from amodalbench.tables.selection import Selection, filled

    def listed(given: Any) -> list[Any]:
        return [given] if isinstance(given, str) else list(given)

    fields = {
        "tier": tier,
        "rows": listed(rows),
        "datasets": listed(datasets),
        "metrics": listed(metrics),
        "methods": [(each, {}) if isinstance(each, str) else each for each in listed(add)],
        "files": add_files,
        "set": dict(set or {}),
        "train": train,
        "remeasure": remeasure,
    }
    catalog.clear_caches()
    tables = filled(os.fspath(name), _checked(fields, Selection), published)
    for message in (message for each in tables for message in each.warnings()):
        warnings.warn(message, stacklevel=2)
    frame = pd.DataFrame(msgspec.to_builtins([cell for each in tables for cell in each.cells]))
    return frame.astype(dict.fromkeys(["measured", "published", "standard", "seed_spread"], float))


def records(*, own: bool = True, shipped: bool = True) -> "pd.DataFrame":
    """Return a row per record: the work folder's own, then the shipped ones."""
    from amodalbench.tables.frames import records_frame

    catalog.clear_caches()
    return records_frame(own, shipped)


def _checked(fields: dict[str, Any], kind: type[_Checked]) -> _Checked:
    """Convert paths to text and NumPy's numbers to Python's, as the command line would give them."""

    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.generic | np.ndarray) else os.fspath(value)

    try:
        return msgspec.convert(msgspec.json.decode(msgspec.json.encode(fields, enc_hook=plain)), kind)
    except (msgspec.ValidationError, TypeError) as error:
        raise BadInput(f"wrong argument: {error}") from error
