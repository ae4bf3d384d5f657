"""Carry out a `Training`: build the model, give it its start and its shape prior, and fit it."""

import shutil
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import torch
from mmengine import dist
from msgspec.structs import replace
from torch import Tensor, nn

from amodalbench.catalog import Source
from amodalbench.data.schema import Dataset
from amodalbench.engine import devices
from amodalbench.engine.checkpoint import freeze, frozen_parts, load_state, trained_state
from amodalbench.engine.fit import TrainStats, fit
from amodalbench.engine.processes import claim, on_first_rank, say
from amodalbench.errors import BadInput
from amodalbench.files import key_of
from amodalbench.nn.pretrained import local_file
from amodalbench.plugins import ShapePrior
from amodalbench.runs import held_out
from amodalbench.runs.cache import read_manifest, unfinished, write_manifest
from amodalbench.runs.code import has_source
from amodalbench.runs.machine import hardware
from amodalbench.runs.provenance import scenes_seen, trained_on
from amodalbench.runs.reads import files_read, reads_of, values_digest
from amodalbench.runs.splits import is_one_split, split_of
from amodalbench.runs.steps import Training, content_digest
from amodalbench.runs.weights import BEST, Header, categories_of, read_header, read_state, save_weights
from amodalbench.store.record import Reads
from amodalbench.tasks.completion.caches import DiskCache
from amodalbench.tasks.heads import fit_prior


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
    _share_features(step, model)
    if schedule.start:
        _warm_start(model, adapter.plugin(model), _start_file(schedule.start, step.settings["train.start"]))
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
            manifest.reads.files |= files_read(step, since)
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
            _finish(path, prior, replace(header, stats=stats, scenes=""))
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
        scenes=scenes_seen(step),
    )


def _finish(path: Path, module: nn.Module, header: Header) -> None:
    on_first_rank(lambda: save_weights(path, module, header))
    on_first_rank(lambda: shutil.rmtree(unfinished(path)))


def _share_features(step: Training, model: Any) -> None:
    """Keep what `encode_frame` gives on disk, for resuming and for other seeds, schedules and datasets."""
    if not (cache := getattr(model, "training_features", None)) or not has_source(step.adapter.method):
        return
    frozen = values_digest(it for part in frozen_parts(model).values() for it in part.state_dict().values())
    settings = msgspec.to_builtins(step.adapter.settings)
    given = [settings[name] for name in ("crop", "backbone") if step.adapter.asks_for(name)]
    reads = read_manifest(step.path).reads or Reads()
    machine = (devices.device().type, torch.__version__)
    key = key_of(step.method, settings["model"], given, frozen, reads.files, machine)
    cache.disk = DiskCache(f"{step.adapter.name}-{key}")


def _start_file(start: str, digest: str) -> Path:
    """`digest` is the content that the training's key stands for."""
    if not (path := local_file(start)):
        raise BadInput(f"train.start: {start} is not a file")
    if not read_header(path):
        raise BadInput(
            f"train.start takes weights that amodalbench trained, and {start} holds others. "
            "Name those in backbone.pretrained or detector.pretrained."
        )
    if content_digest(path) != digest:
        raise BadInput(f"train.start: {start} has just changed. If its training goes on, start from a copy.")
    return path


def _warm_start(model: nn.Module, method: nn.Module, path: Path) -> None:
    """Copy each tensor whose name and shape agree. `method` is the plugin within `model`.

    Frozen parts stay as pretrained, and a shape prior has its own training.
    """
    stored, own = read_state(path), trained_state(model)
    place = next(f"{name}." for name, module in model.named_modules() if module is method)
    stored |= _moved(stored, place, list(trained_state(method)))
    wanted = {name for name in own if not name.startswith(f"{place}prior.")}
    fitting = {
        name: stored[name] for name in wanted if name in stored and stored[name].shape == own[name].shape
    }
    trained = [name for name, each in model.named_parameters() if each.requires_grad and name in wanted]
    fresh = [name for name in trained if name not in fitting]
    if len(fresh) == len(trained):
        raise BadInput(f"train.start: nothing in {path} fits this model")
    model.load_state_dict(fitting, strict=False)
    say(f"{len(trained) - len(fresh)} of {len(trained)} parameter tensors start from {path}.")
    if fresh:
        say(f"It has none that fits {textwrap.shorten(', '.join(fresh), 200)}")


def _moved(stored: dict[str, Tensor], place: str, names: list[str]) -> dict[str, Tensor]:
    """Find the method's own tensors at another place in the file, as a head's are in its other task."""
    if not names or any(key.startswith(place) for key in stored):
        return {}
    places = (key.removesuffix(names[0]) for key in stored if key.endswith(f".{names[0]}"))
    found = next((each for each in places if all(each + name in stored for name in names)), None)
    return {place + name: stored[found + name] for name in names} if found else {}
