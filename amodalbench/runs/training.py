"""Carry out a `Training`: build the model, give it its start and its shape prior, fit it and validate it."""

import dataclasses
import platform
import re
import shutil
import textwrap
import time
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from mmengine import dist
from msgspec.structs import replace
from torch import Tensor, nn

from amodalbench import catalog, scoring
from amodalbench.catalog import Source
from amodalbench.data import pixels
from amodalbench.data.reading import splits_of
from amodalbench.data.schema import Dataset
from amodalbench.engine import devices
from amodalbench.engine.checkpoint import freeze, frozen_parts, load_state, trained_state
from amodalbench.engine.fit import TrainStats, Validation, fit
from amodalbench.engine.processes import claim, on_first_rank, say
from amodalbench.errors import BadInput
from amodalbench.files import content_digest, key_of
from amodalbench.nn.pretrained import local_file
from amodalbench.plugins import ShapePrior
from amodalbench.runs import code, splits, weights
from amodalbench.runs.cache import read_manifest, unfinished, write_manifest
from amodalbench.runs.steps import Training
from amodalbench.runs.weights import Header
from amodalbench.store.record import Reads
from amodalbench.tasks.adapter import Adapter, HeadAdapter, PriorShapes
from amodalbench.tasks.completion.caches import DiskCache


def train(step: Training, test: Source | None = None) -> None:
    """`test` is what the run is scored on. It shapes no last weights, and the best are never chosen on it."""
    with claim(step.path, str(step)) as missing:
        if not missing:
            return
        say(f"{step}, with {hardware()}, in {step.path.parent}")
        dataset, since, manifest = step.data.load(), time.time_ns(), read_manifest(step.path)
        classes = len(dataset.categories)
        manifest.reads = on_first_rank(lambda: manifest.reads or code.reads_of(step.adapter, classes))
        on_first_rank(lambda: write_manifest(step, manifest))
        try:
            model, header = _fit(step, dataset, test)
        finally:  # a training that is stopped has read files too
            if manifest.reads and dist.is_main_process():
                manifest.reads.files |= code.files_read(step.adapter.method, since)
                write_manifest(step, manifest)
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
    header = Header(
        method=adapter.name,
        method_version=adapter.method.info.version,
        task=adapter.task,
        settings=msgspec.to_builtins(adapter.settings),
        categories=dataset.classes,
        stats=TrainStats(),
        hardware=hardware(),
        trained_on=splits.trained_on(step),
        scenes=splits.scenes_seen(step),
    )
    if isinstance(prior := getattr(adapter.plugin(model), "prior", None), ShapePrior):
        _give_prior(step, prior, dataset, header)
    watching: dict[str, Any] = {"logs": step.path.parent, "about": msgspec.to_builtins(header)}
    watching["validation"] = _watching(step, model, header, test)
    stats = fit(model, samples, schedule, unfinished(step.path), step.seed, str(step), **watching)
    return model, replace(header, stats=stats)


def _watching(step: Training, model: nn.Module, header: Header, test: Source | None) -> Validation | None:
    """Return the validation, which keeps the best weights too. A useless split costs only those."""
    if not step.adapter.settings.train.validations or not (val := val_source(step.split.source)):
        return None
    try:
        validation = _validation(step.adapter, model, header, val, _tested_frames(val, test))
    except BadInput as error:
        say(f"No validation on {val}: {error}")
        return None
    if test and splits.is_one_split(val, test):
        say(f"This run is scored on {val}, so validation draws its curve there but keeps no best weights.")
        return validation
    chosen = replace(header, trained_on=f"{header.trained_on} + chosen on {val}")

    def keep_best(stats: TrainStats) -> None:
        weights.save_weights(step.path.with_name(weights.BEST), model, replace(chosen, stats=stats))

    return dataclasses.replace(validation, keep_best=keep_best)


def val_source(train: Source) -> Source | None:
    """Return None where the training split has no `val` beside it, or is itself no `train` split."""
    val = dataclasses.replace(train, split="val")
    whole = train.kind == "path" and not splits_of(Path(train.name))
    return val if train.split == "train" and not whole and catalog.available(val) else None


def _validation(adapter: Adapter, model: Any, header: Header, val: Source, barred: set[int]) -> Validation:
    """Score a fixed part of `val`, which has none of the `barred` frames."""
    whole = catalog.load(val)
    labels = weights.labels_by_name(header.categories, whole)
    if adapter.task == "completion" and adapter.uses_classes:
        barred = barred | {each.frame for each in whole.instances if each.category_id not in labels}
    if not (kept := _sample(whole, adapter.settings.train.val_frames, barred)):
        raise BadInput("each of its scenes shows a test image, lacks amodal masks or has unknown classes")
    truth = whole.subset(kept)
    if adapter.inputs & {"rgb", "flow"}:
        pixels.require_images(truth)
    return Validation(
        *adapter.test(model, truth, labels),
        lambda predictions: scoring.evaluate(truth, predictions, task=adapter.task).metrics,
        scoring.TASKS[adapter.task].main_metric,
    )


def _tested_frames(val: Source, test: Source | None) -> set[int]:
    """Return the frames that show a scene of the set's own test split, or of the run's."""
    tests = {dataclasses.replace(val, split="test")}
    if test and not splits.is_one_split(test, val):
        tests.add(test)
    return {at for each in tests if catalog.available(each) for at in splits.leaked_frames(val, each)}


def _sample(dataset: Dataset, frames: int, barred: set[int]) -> set[int]:
    """Take whole labelled scenes, in a fixed random order, until there are this many frames."""
    labelled = {each.frame for each in dataset.instances if each.amodal is not None}
    usable = [each for each in dataset.scenes() if not labelled.isdisjoint(each) and barred.isdisjoint(each)]
    kept: set[int] = set()
    for number in np.random.default_rng(0).permutation(len(usable)):
        if len(kept) < frames:
            kept.update(usable[number])
    return kept


class _PriorLosses(nn.Module):
    def __init__(self, prior: ShapePrior) -> None:
        super().__init__()
        self.prior = prior

    def forward(self, batch: list[Tensor]) -> dict[str, Tensor]:
        return self.prior.loss(*batch)


def _give_prior(step: Training, prior: ShapePrior, dataset: Dataset, header: Header) -> None:
    adapter, path = step.adapter, step.prior_path
    assert isinstance(adapter, HeadAdapter), "only a mask head can have a shape prior"
    title = f"train {adapter.name}'s shape prior on {step.data.name}"
    with claim(path, title) as missing:
        if missing:
            shapes, schedule = PriorShapes(adapter, dataset), adapter.settings.prior
            stats, folder = TrainStats(), unfinished(path)
            if any(each.requires_grad for each in prior.parameters()):
                stats = fit(_PriorLosses(prior), shapes, schedule, folder, step.seed, title, logs=path.parent)
            else:  # it came pretrained, and only `finish` is left
                folder.mkdir(parents=True, exist_ok=True)
            torch.manual_seed(step.seed)
            with torch.no_grad():
                prior.cpu().eval().finish(shapes.masks, shapes.labels)
            _finish(path, prior, replace(header, stats=stats, scenes=b""))
    weights.read_header(path)  # names a damaged file, where loading it would raise
    load_state(prior, weights.read_state(path), path)
    prior.freeze()


def _finish(path: Path, module: nn.Module, header: Header) -> None:
    on_first_rank(lambda: weights.save_weights(path, module, header))
    on_first_rank(lambda: shutil.rmtree(unfinished(path)))


def _share_features(step: Training, model: Any) -> None:
    """Keep what `encode_frame` gives on disk, for resuming and for other seeds, schedules and datasets."""
    if not (cache := getattr(model, "training_features", None)) or not code.has_source(step.adapter.method):
        return
    frozen = [tensor for part in frozen_parts(model).values() for tensor in part.state_dict().values()]
    settings = msgspec.to_builtins(step.adapter.settings)
    given = [settings[name] for name in ("crop", "backbone") if step.adapter.asks_for(name)]
    reads = read_manifest(step.path).reads or Reads()
    machine = (devices.device().type, torch.__version__)
    key = key_of(step.method, settings["model"], given, code.values_digest(frozen), reads.files, machine)
    cache.disk = DiskCache(f"{step.adapter.name}-{key}")


def _start_file(start: str, digest: str) -> Path:
    """`digest` is the content that the training's key stands for."""
    if not (path := local_file(start)):
        raise BadInput(f"train.start: {start} is not a file")
    if not weights.read_header(path):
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
    stored, own = weights.read_state(path), trained_state(model)
    place = next(f"{name}." for name, module in model.named_modules() if module is method)
    stored |= _moved(stored, place, list(trained_state(method)))
    wanted = {name for name in own if not name.startswith(f"{place}prior.")}
    fitting = {name: it for name, it in stored.items() if name in wanted and it.shape == own[name].shape}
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


def hardware() -> str:
    processes = f"{dist.get_world_size()} × " if dist.is_distributed() else ""
    if devices.on_cuda():
        return processes + torch.cuda.get_device_name(devices.device())
    if devices.on_gpu():
        return f"{processes}Apple GPU (MPS)"
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return f"{processes}{named[1] if named else platform.machine()}, {torch.get_num_threads()} thread(s)"
