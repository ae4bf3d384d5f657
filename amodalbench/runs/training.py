"""Carry out a `Training`."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from mmengine import dist
from msgspec.structs import replace
from torch import nn

from amodalbench.catalog import Source
from amodalbench.data.schema import Dataset
from amodalbench.engine.fit import TrainStats, fit
from amodalbench.engine.processes import claim, loader_workers, on_first_rank, say
from amodalbench.engine.state import freeze, load_state
from amodalbench.plugins import ShapePrior
from amodalbench.runs import held_out
from amodalbench.runs.cache import read_manifest, unfinished, write_manifest
from amodalbench.runs.features import keep_features
from amodalbench.runs.machine import hardware
from amodalbench.runs.provenance import split_of, trained_on
from amodalbench.runs.reads import files_read, reads_of
from amodalbench.runs.splits import is_one_split
from amodalbench.runs.steps import Training
from amodalbench.runs.warm_start import start_file, warm_start
from amodalbench.runs.weights import BEST, Header, categories_of, read_header, read_state, save_weights
from amodalbench.tasks.prior import fit_prior


def train(step: Training, test: Source | None = None) -> None:
    """`test` is what the run is scored on. It shapes no last weights, and the best are never chosen on it."""
    with claim(step.path, str(step)) as missing:
        if not missing:
            return
        say(f"{step}, with {hardware()}, in {step.path.parent}")
        dataset = step.data.load()
        with _noting_reads(step, len(dataset.categories)):
            model, header = _fit(step, dataset, test)
        _finish(step.path, model, header)


def _fit(step: Training, dataset: Dataset, test: Source | None) -> tuple[nn.Module, Header]:
    adapter = step.adapter
    torch.manual_seed(step.seed)
    model: Any = adapter.build(dataset.category_ids)
    samples, schedule = adapter.samples(model, dataset.some_scenes(adapter.settings.train.scenes))
    model.load_pretrained()
    freeze(model)
    keep_features(step, model)
    if schedule.start:
        warm_start(model, adapter.plugin(model), start_file(schedule.start, step.settings["train.start"]))
    header = _header(step, dataset)
    if isinstance(prior := getattr(adapter.plugin(model), "prior", None), ShapePrior):
        _give_prior(step, prior, dataset, header)
    stats = fit(
        model,
        samples,
        schedule,
        unfinished(step.path),
        step.seed,
        str(step),
        logs=step.path.parent,
        about=msgspec.to_builtins(header),
        **_watching(step, model, header, test),
    )
    if not step.cacheable and (schedule.workers or loader_workers()):
        samples.draw(0, np.random.default_rng(0))  # files that the loader's processes open are not logged
    return model, replace(header, stats=stats)


@contextmanager
def _noting_reads(step: Training, classes: int) -> Iterator[None]:
    """Write the manifest before the training, and add the files that it read once it ends or is stopped."""
    since, manifest = time.time_ns(), read_manifest(step.path)
    manifest.reads = on_first_rank(lambda: manifest.reads or reads_of(step, classes))
    on_first_rank(lambda: write_manifest(step, manifest))
    try:
        yield
    finally:
        if manifest.reads and dist.is_main_process():
            manifest.reads.files = files_read(step, since) | manifest.reads.files
            write_manifest(step, manifest)


def _watching(step: Training, model: nn.Module, header: Header, test: Source | None) -> dict[str, Any]:
    """Return `fit`'s arguments for validation and the best weights."""
    val = held_out.val_source(split_of(step).source) if step.adapter.settings.train.validations else None
    if not val or not (validation := held_out.validation(step.adapter, model, header.categories, val, test)):
        return {}
    if test and is_one_split(val, test):
        say(f"This run is scored on {val}, so validation draws its curve there but keeps no best weights.")
        return {"validation": validation}
    chosen = replace(header, trained_on=f"{header.trained_on} + chosen on {val}")

    def keep_best(stats: TrainStats) -> None:
        save_weights(step.path.with_name(BEST), model, replace(chosen, stats=stats))

    return {"validation": validation, "keep_best": keep_best}


def _give_prior(step: Training, prior: ShapePrior, dataset: Dataset, header: Header) -> None:
    adapter, path = step.adapter, step.prior_path
    title = f"train {adapter.name}'s shape prior on {step.data.name}"
    with claim(path, title) as missing:
        if missing:
            shapes, schedule = adapter.prior_shapes(dataset), adapter.settings.prior
            stats = fit_prior(prior, shapes, schedule, unfinished(path), step.seed, title, path.parent)
            _finish(path, prior, replace(header, stats=stats))
    read_header(path)  # names a damaged file, where loading it would raise
    load_state(prior, read_state(path), path)
    prior.freeze()


def _header(step: Training, dataset: Dataset) -> Header:
    return Header(
        method=step.adapter.name,
        method_version=step.adapter.method.info.version,
        task=step.adapter.task,
        settings=msgspec.to_builtins(step.adapter.settings),
        categories=categories_of(dataset),
        stats=TrainStats(),
        hardware=hardware(),
        trained_on=trained_on(step),
    )


def _finish(path: Path, module: nn.Module, header: Header) -> None:
    on_first_rank(lambda: save_weights(path, module, header))
    on_first_rank(lambda: shutil.rmtree(unfinished(path)))
