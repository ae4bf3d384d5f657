"""The steps that give a model its weights. Each has a key, and is done once per key and work folder."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import msgspec
import torch
from safetensors.torch import load_file
from torch import nn

from amodalbench.data.schema import Dataset, Id
from amodalbench.engine.fit import TrainStats, fit
from amodalbench.engine.processes import claim, on_first_rank, say
from amodalbench.errors import BadInput
from amodalbench.files import file_digest, key_of, work_dir
from amodalbench.nn.pretrained import read_weights
from amodalbench.plugins import MaskHead, ShapePrior
from amodalbench.runs.machine import hardware
from amodalbench.runs.recipe import ENGINE_VERSIONS, Recipe
from amodalbench.runs.weights import Header, load_state, read_header, save_weights
from amodalbench.tasks.prior import Shapes, fit_prior


class Data(Protocol):
    """A dataset that is known by its key before it is read, generated or predicted."""

    @property
    def key(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def upstream(self) -> list["Training"]: ...

    def load(self) -> Dataset: ...


@dataclass(frozen=True)
class Training:
    recipe: Recipe
    data: Data
    seed: int

    @cached_property
    def key(self) -> str:
        return key_of(self.recipe.key(), self.data.key, self.seed)

    @property
    def path(self) -> Path:
        return work_dir() / "training" / f"{self.recipe.name}-{self.key}" / "weights.safetensors"

    @property
    def prior_path(self) -> Path:
        """Its key leaves out the main schedule and the detector, which can change without repeating it."""
        recipe = self.recipe
        identity = [recipe.name, recipe.method.info.version, recipe.task, ENGINE_VERSIONS[recipe.task]]
        settings = msgspec.to_builtins([recipe.settings.model, recipe.settings.prior])
        sizes = [recipe.roi_size, recipe.channels] if issubclass(recipe.method, MaskHead) else None
        key = key_of(identity, settings, sizes, self.data.key, self.seed)
        return work_dir() / "training" / f"{recipe.name}-prior-{key}" / "prior.safetensors"

    @property
    def upstream(self) -> list["Training"]:
        """This training and those that it needs, in the order they run."""
        return [*self.data.upstream, self]

    def __str__(self) -> str:
        return f"train {self.recipe.name} on {self.data.name}"

    def ensure(self) -> Path:
        with claim(self.path, str(self)) as missing:
            if missing:
                self._train(self.data.load())
        return self.path

    def _train(self, dataset: Dataset) -> None:
        recipe = self.recipe
        torch.manual_seed(self.seed)
        method = recipe.build_method(len(dataset.category_ids))
        model: Any = recipe.build_model(method, dataset.category_ids)
        samples, schedule = recipe.samples(model, method, dataset)
        model.load_pretrained()
        if isinstance(method, MaskHead) and method.prior is not None:
            self._give_prior(method.prior, dataset)
        scratch = self.path.with_name("unfinished")
        stats = fit(model, samples, schedule, scratch, self.seed, str(self))
        self._save(self.path, model, stats, dataset, scratch)

    def _give_prior(self, prior: ShapePrior, dataset: Dataset) -> None:
        recipe, schedule, path = self.recipe, self.recipe.settings.prior, self.prior_path
        title = f"train {recipe.name}'s shape prior on {self.data.name}"
        with claim(path, title) as missing:
            if missing:
                shapes = Shapes(dataset, recipe.task, 2 * recipe.roi_size)
                scratch = path.with_name("unfinished")
                stats = fit_prior(prior, shapes, schedule, scratch, self.seed, title)
                self._save(path, prior, stats, dataset, scratch)
        read_header(path)  # names a damaged file, where loading it would raise
        load_state(prior, load_file(path), path)
        prior.freeze()

    def _save(
        self, path: Path, module: nn.Module, stats: TrainStats, dataset: Dataset, scratch: Path
    ) -> None:
        header = Header(
            method=self.recipe.name,
            method_version=self.recipe.method.info.version,
            task=self.recipe.task,
            settings=msgspec.to_builtins(self.recipe.settings),
            categories=_categories(dataset),
            stats=stats,
            hardware=hardware(),
        )
        on_first_rank(lambda: save_weights(path, module, header))
        on_first_rank(lambda: shutil.rmtree(scratch))


@dataclass(frozen=True)
class GivenFile:
    """Stands where a step would, for a file that the user brings."""

    path: Path
    upstream: tuple[Training, ...] = ()

    @cached_property
    def key(self) -> str:
        return file_digest(self.path)

    def ensure(self) -> Path:
        return self.path


def trained_model(recipe: Recipe, path: Path | None, dataset: Dataset) -> tuple[Any, dict[Id, int]]:
    """The model with the weights at `path`, and the label that it knows each of `dataset`'s classes by."""
    header = read_header(path) if path else None
    if header and header.method_version != recipe.method.info.version:
        say(f"{path} was trained with another version of {recipe.name}, which may predict otherwise.")
    known = header.categories if header else _categories(dataset)
    if known == _categories(dataset):
        labels = dataset.labels
    else:  # ids mean nothing across datasets
        label_of = {name: label for label, (_, name) in enumerate(known)}
        labels = {id_: label_of[name] for id_, name in dataset.categories.items() if name in label_of}
    if recipe.task == "detection" and not labels:
        raise BadInput(f"{dataset.name} shares no class name with the data that {recipe.name} was trained on")
    method = recipe.build_method(len(known))
    model = recipe.build_model(method, list(range(len(known))))
    if path and header:
        load_state(model, load_file(path), path)
    elif path and isinstance(method, MaskHead):
        raise BadInput(
            f"{path} was not trained by amodalbench; for a mask head, --weights takes only our own"
        )
    elif path:
        load_state(method, method.convert_checkpoint(read_weights(str(path))), path)
    return model, labels


def _categories(dataset: Dataset) -> list[tuple[Id, str]]:
    return [(id_, dataset.categories[id_]) for id_ in dataset.category_ids]
