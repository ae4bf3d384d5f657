"""Carry out a `Training`."""

import shutil
from pathlib import Path
from typing import Any

import msgspec
import torch
from msgspec.structs import replace
from torch import nn

from amodalbench.catalog import Source
from amodalbench.data.schema import Dataset
from amodalbench.data.subset import some_scenes
from amodalbench.engine.fit import TrainStats, fit
from amodalbench.engine.processes import claim, on_first_rank, say
from amodalbench.engine.state import freeze, load_state
from amodalbench.plugins import ShapePrior
from amodalbench.runs import held_out
from amodalbench.runs.features import keep_features
from amodalbench.runs.machine import hardware
from amodalbench.runs.origin import write_origin
from amodalbench.runs.splits import Split, is_one_split
from amodalbench.runs.steps import GivenFile, Keyed, Prediction, Training
from amodalbench.runs.warm_start import seen_by, start_file, warm_start
from amodalbench.runs.weights import BEST, Header, categories_of, read_header, read_state, save_weights
from amodalbench.tasks.prior import fit_prior


def train(step: Training, test: Source | None = None) -> None:
    """`test` is what the run is scored on. It shapes no last weights, and the best are never chosen on it."""
    with claim(step.path, str(step)) as missing:
        if not missing:
            return
        say(f"{step}, with {hardware()}, in {step.path.parent}")
        adapter, dataset = step.adapter, step.data.load()
        torch.manual_seed(step.seed)
        model: Any = adapter.build(dataset.category_ids)
        samples, schedule = adapter.samples(model, some_scenes(dataset, adapter.settings.train.scenes))
        model.load_pretrained()
        freeze(model)
        keep_features(step, model)
        if schedule.start:
            warm_start(model, adapter.plugin(model), start_file(schedule.start, step.settings["train.start"]))
        header = _header(step, dataset)
        on_first_rank(lambda: write_origin(step))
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
        _finish(step.path, model, replace(header, stats=stats))


def unfinished(weights: Path) -> Path:
    """The folder of a training's checkpoint."""
    return weights.with_name("unfinished")


def split_of(step: Training) -> Split:
    """Whose images it trains on, whatever made the labels."""
    split: Any = getattr(step.data, "images", step.data)
    return split


def trained_on(product: Keyed) -> str:
    """In words: all that the weights behind it have seen, earliest first."""
    parts = []
    for step in product.steps():
        if pretrained := step.adapter.pretrained:
            parts.append(pretrained.trained_on)
        if isinstance(step, Training):
            parts += [f"the weights {Path(step.adapter.start).name}"] if step.adapter.start else []
            parts += seen_by(start).split(" + ") if (start := step.adapter.settings.train.start) else []
            parts.append(split_of(step).name.removesuffix(":train"))
        elif isinstance(step, Prediction) and isinstance(step.weights, GivenFile):
            header = read_header(step.weights.path)
            parts += ((header and header.trained_on) or "not stated").split(" + ")
    return " + ".join(dict.fromkeys(parts))


def _watching(step: Training, model: nn.Module, header: Header, test: Source | None) -> dict[str, Any]:
    """`fit`'s arguments for validation and the best weights."""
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
