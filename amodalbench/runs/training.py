"""Carry out a `Training`."""

import shutil
from pathlib import Path
from typing import Any

import msgspec
import torch
from safetensors.torch import load_file
from torch import nn

from amodalbench.data.schema import Dataset
from amodalbench.engine.fit import TrainStats, fit
from amodalbench.engine.processes import claim, on_first_rank
from amodalbench.engine.state import freeze, load_state
from amodalbench.plugins import ShapePrior
from amodalbench.runs.machine import hardware
from amodalbench.runs.origin import write_origin
from amodalbench.runs.steps import GivenFile, Keyed, Prediction, Training
from amodalbench.runs.weights import Header, categories_of, read_header, save_weights
from amodalbench.tasks.prior import fit_prior


def train(step: Training) -> None:
    with claim(step.path, str(step)) as missing:
        if not missing:
            return
        adapter, dataset = step.adapter, step.data.load()
        torch.manual_seed(step.seed)
        model: Any = adapter.build(dataset.category_ids)
        samples, schedule = adapter.samples(model, dataset)
        model.load_pretrained()
        freeze(model)
        on_first_rank(lambda: write_origin(step))
        if isinstance(prior := getattr(adapter.plugin(model), "prior", None), ShapePrior):
            _give_prior(step, prior, dataset)
        stats = fit(model, samples, schedule, unfinished(step.path), step.seed, str(step))
        _save(step, step.path, model, stats, dataset)


def unfinished(weights: Path) -> Path:
    """The folder of a training's checkpoint."""
    return weights.with_name("unfinished")


def trained_on(product: Keyed) -> str:
    """In words: all that the weights behind it have seen, earliest first."""
    parts = []
    for step in product.steps():
        if pretrained := step.adapter.pretrained:
            parts.append(pretrained.trained_on)
        if isinstance(step, Training):
            start = [f"the weights {Path(step.adapter.start).name}"] if step.adapter.start else []
            parts += [*start, getattr(step.data, "images", step.data).name.removesuffix(":train")]
        elif isinstance(step, Prediction) and isinstance(step.weights, GivenFile):
            header = read_header(step.weights.path)
            parts += ((header and header.trained_on) or "not stated").split(" + ")
    return " + ".join(dict.fromkeys(parts))


def _give_prior(step: Training, prior: ShapePrior, dataset: Dataset) -> None:
    adapter, path = step.adapter, step.prior_path
    title = f"train {adapter.name}'s shape prior on {step.data.name}"
    with claim(path, title) as missing:
        if missing:
            shapes = adapter.prior_shapes(dataset)
            stats = fit_prior(prior, shapes, adapter.settings.prior, unfinished(path), step.seed, title)
            _save(step, path, prior, stats, dataset)
    read_header(path)  # names a damaged file, where loading it would raise
    load_state(prior, load_file(path), path)
    prior.freeze()


def _save(step: Training, path: Path, module: nn.Module, stats: TrainStats, dataset: Dataset) -> None:
    header = Header(
        method=step.adapter.name,
        method_version=step.adapter.method.info.version,
        task=step.adapter.task,
        settings=msgspec.to_builtins(step.adapter.settings),
        categories=categories_of(dataset),
        stats=stats,
        hardware=hardware(),
        trained_on=trained_on(step),
    )
    on_first_rank(lambda: save_weights(path, module, header))
    on_first_rank(lambda: shutil.rmtree(unfinished(path)))
