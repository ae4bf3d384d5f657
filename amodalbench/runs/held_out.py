"""What a training is validated on: a fixed part of the `val` split beside its training split."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from amodalbench import catalog, scoring
from amodalbench.catalog import Source
from amodalbench.data import pixels
from amodalbench.data.folders import splits_of
from amodalbench.data.schema import Dataset, Id
from amodalbench.engine.infer import Predictions
from amodalbench.engine.loop import Validation
from amodalbench.engine.processes import say
from amodalbench.errors import BadInput
from amodalbench.runs.leaks import leaked_frames
from amodalbench.runs.splits import is_one_split
from amodalbench.runs.weights import labels_by_name
from amodalbench.tasks.adapter import Adapter


def val_source(train: Source) -> Source | None:
    """Return None where the training split has no `val` beside it, or is itself no `train` split."""
    val = replace(train, split="val")
    whole = train.kind == "path" and not splits_of(Path(train.name))
    return val if train.split == "train" and not whole and catalog.available(val) else None


def validation(
    adapter: Adapter, model: Any, known: list[tuple[Id, str]], val: Source, test: Source | None
) -> Validation | None:
    """`known` lists the model's classes by label, and `test` is what the run is scored on.

    A split that can't be used costs the validation, never the training.
    """
    try:
        whole = catalog.load(val)
        labels = labels_by_name(known, whole)
        barred = _tested_frames(val, test)
        if adapter.task == "completion" and adapter.uses_classes:
            barred |= {each.frame for each in whole.instances if each.category_id not in labels}
        if not (kept := _sample(whole, adapter.settings.train.val_frames, barred)):
            raise BadInput("each of its scenes shows a test image, lacks amodal masks or has unknown classes")
        truth = whole.subset(kept)
        if adapter.inputs & {"rgb", "flow"}:
            pixels.require_images(truth)
        predictor, items = adapter.test(model, truth, labels)
    except BadInput as error:
        say(f"No validation on {val}: {error}")
        return None

    def score(predictions: Predictions) -> dict[str, float | None]:
        return scoring.evaluate(truth, predictions, task=adapter.task).metrics

    return Validation(predictor, items, score, scoring.TASKS[adapter.task].main_metric)


def _tested_frames(val: Source, test: Source | None) -> set[int]:
    """Return the frames that show a scene of the set's own test split, or of the run's."""
    tests = {replace(val, split="test")}
    if test and not is_one_split(test, val):
        tests.add(test)
    return {at for each in tests if catalog.available(each) for at in leaked_frames(val, each)}


def _sample(dataset: Dataset, frames: int, barred: set[int]) -> set[int]:
    """Take whole labelled scenes, in a fixed random order, until there are this many frames."""
    scenes: dict[Any, list[int]] = {}
    for at, frame in enumerate(dataset.frames):
        scenes.setdefault(at if frame.video_id is None else frame.video_id, []).append(at)
    labelled = {each.frame for each in dataset.instances if each.amodal is not None}
    usable = [each for each in scenes.values() if not labelled.isdisjoint(each) and barred.isdisjoint(each)]
    kept: set[int] = set()
    for number in np.random.default_rng(0).permutation(len(usable)):
        if len(kept) < frames:
            kept.update(usable[number])
    return kept
