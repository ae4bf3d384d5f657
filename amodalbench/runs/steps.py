"""The steps of a run, as data. A step is done once for each key and work folder."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from torch import nn

from amodalbench.data.schema import Dataset
from amodalbench.engine.infer import Items
from amodalbench.files import file_digest, key_of, stamps, work_dir
from amodalbench.plugins.info import is_built_in
from amodalbench.runs.code import code_digest
from amodalbench.tasks.adapter import Adapter, Labels

WEIGHTS_NAME = "weights.safetensors"


class Keyed:
    """Something that is known by what it is made from, before it is read or made."""

    @property
    def covers(self) -> dict[str, Any]:
        """Return all that can change it: plain values, and other `Keyed` things."""
        raise NotImplementedError

    @cached_property
    def values(self) -> dict[str, Any]:
        return {name: it.key if isinstance(it, Keyed) else it for name, it in self.covers.items()}

    @cached_property
    def key(self) -> str:
        return key_of(self.values)

    @cached_property
    def lineage(self) -> str:
        """Return a hash like `key`, which stays the same after an edit to a method's code."""
        rest = {name: it for name, it in self.covers.items() if name != "code"}
        return key_of({name: it.lineage if isinstance(it, Keyed) else it for name, it in rest.items()})

    @cached_property
    def cacheable(self) -> bool:
        """Whether its key alone shows that it is current, which holds only for built-in methods."""
        return all(is_built_in(step.adapter.method) for step in self.steps())

    def steps(self, unless_done: bool = False) -> Iterator["Step"]:
        """Yield the steps that it needs, in running order. `unless_done` skips those that are cached."""
        for each in self.covers.values():
            if isinstance(each, Keyed):
                yield from each.steps(unless_done)


class Data(Keyed):
    @property
    def name(self) -> str:
        raise NotImplementedError

    def load(self) -> Dataset:
        """The steps that it needs must be done."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class GivenFile(Keyed):
    """The user's own weights or predictions stand where a step would."""

    path: Path

    @cached_property
    def covers(self) -> dict[str, Any]:
        return {"content": content_digest(self.path)}


@dataclass(frozen=True, eq=False)
class Step(Keyed):
    adapter: Adapter
    settings: dict[str, Any]  # those that shape this step, by dotted key; a file stands as its content
    data: Data
    root: Path = field(default_factory=work_dir, kw_only=True)

    @property
    def path(self) -> Path:
        raise NotImplementedError

    @property
    def method(self) -> dict[str, Any]:
        adapter = self.adapter
        return {
            "method": adapter.name,
            "version": adapter.method.info.version,
            "task": adapter.task,
            "adapter version": adapter.version,
            "code": code_digest(adapter.method),
        }

    def steps(self, unless_done: bool = False) -> Iterator["Step"]:
        if not (unless_done and self.cacheable and self.path.exists()):
            yield from super().steps(unless_done)
            yield self


@dataclass(frozen=True, eq=False)
class Training(Step):
    seed: int

    @cached_property
    def covers(self) -> dict[str, Any]:
        return {**self.method, **self.settings, "training data": self.data, "seed": self.seed}

    @property
    def path(self) -> Path:
        return self.root / "training" / f"{self.adapter.name}-{self.key}" / WEIGHTS_NAME

    @property
    def prior_path(self) -> Path:
        """Its key leaves out the main schedule and the detector, which can change without repeating it."""
        own = ("train.", "detector.", "crop.", "backbone.")
        values = {name: it for name, it in self.values.items() if not name.startswith(own)}
        key = key_of(values, getattr(self.adapter, "features", None))
        return self.root / "training" / f"{self.adapter.name}-prior-{key}" / "prior.safetensors"

    def __str__(self) -> str:
        return f"train {self.adapter.name} on {self.data.name}"


@dataclass(frozen=True, eq=False)
class Prediction(Step):
    weights: Training | GivenFile | None

    @cached_property
    def covers(self) -> dict[str, Any]:
        return {**self.method, **self.settings, "test data": self.data, "weights": self.weights}

    @property
    def path(self) -> Path:
        return self.root / "predictions" / f"{self.adapter.name}-{self.key}.json"

    def job(self, model: nn.Module, dataset: Dataset, labels: Labels) -> tuple[nn.Module, Items]:
        return self.adapter.test(model, dataset, labels)

    def inputs(self, dataset: Dataset | None = None) -> dict[str, str]:
        return self.adapter.origins(dataset)

    def __str__(self) -> str:
        return f"predict {self.adapter.name} on {self.data.name}"


def content_digest(path: Path) -> str:
    """Return `file_digest`, which is cached until a file's size or time changes."""
    files = sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]
    return _digest(path.absolute(), tuple(files), stamps(tuple(files)))


@lru_cache(maxsize=64)
def _digest(path: Path, *state: object) -> str:
    return file_digest(path)
