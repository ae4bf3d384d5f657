"""The steps that end in a predictions file."""

import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import torch
from torch import nn

from amodalbench.data.schema import Dataset, Id
from amodalbench.engine.infer import Items, write_predictions
from amodalbench.engine.processes import claim, on_first_rank
from amodalbench.files import key_of, work_dir, write_atomic
from amodalbench.runs.recipe import Recipe
from amodalbench.runs.resolve import DetectionSettings
from amodalbench.runs.training import Data, GivenFile, Training, trained_model
from amodalbench.tasks.completion.model import TestTracks
from amodalbench.tasks.completion.tracks import TrackReader, flow_source


class PredictionFacts(msgspec.Struct):
    inputs: dict[str, str] = {}
    parameters: int | None = None
    seconds: float | None = None  # CPU time, which other jobs don't inflate; on a GPU, time on the clock
    trainings: list[str] = []  # the keys of those that it depends on


@dataclass(frozen=True)
class Prediction:
    recipe: Recipe
    weights: Training | GivenFile | None
    data: Data

    @cached_property
    def key(self) -> str:
        post = getattr(self.recipe.settings, "post", None)
        return key_of(self.recipe.key(), self.weights and self.weights.key, self.data.key, post)

    @property
    def path(self) -> Path:
        return work_dir() / "predictions" / f"{self.recipe.name}-{self.key}.json"

    @property
    def upstream(self) -> list[Training]:
        return [*self.data.upstream, *(self.weights.upstream if self.weights else [])]

    def ensure(self) -> Path:
        title = f"predict {self.recipe.name} on {self.data.name}"
        with claim(self.path, title) as missing:
            if missing:
                dataset = self.data.load()  # before the training, so that a bad test file fails at once
                weights = self.weights.ensure() if self.weights else None
                model, labels = trained_model(self.recipe, weights, dataset)
                facts = PredictionFacts(self.inputs(dataset), sum(p.numel() for p in model.parameters()))
                facts.trainings = [training.key for training in self.upstream]
                model, items = self._job(model, labels, dataset)
                clock = time.perf_counter if torch.cuda.is_available() else time.process_time
                started = clock()
                unfinished = self.path.with_suffix(".unfinished")
                write_predictions(model, items, unfinished, title)
                facts.seconds = clock() - started
                on_first_rank(lambda: write_atomic(self._facts_path, msgspec.json.encode(facts)))
                on_first_rank(lambda: unfinished.replace(self.path))
        return self.path

    def facts(self) -> PredictionFacts:
        return msgspec.json.decode(self._facts_path.read_bytes(), type=PredictionFacts)

    @property
    def _facts_path(self) -> Path:
        return self.path.with_suffix(".facts")

    def _job(self, model: nn.Module, labels: dict[Id, int], dataset: Dataset) -> tuple[nn.Module, Items]:
        if isinstance(self.recipe.settings, DetectionSettings):
            from amodalbench.tasks.detection.samples import TestImages

            return _Relabelled(model, labels), TestImages(dataset, self.recipe.settings.detector)
        return model, self._tracks(dataset, labels)

    def _tracks(self, dataset: Dataset, labels: dict[Id, int]) -> TestTracks:
        return TestTracks(TrackReader(dataset, self.recipe.inputs, labels), dataset.address)

    def inputs(self, dataset: Dataset | None = None) -> dict[str, str]:
        """Each input's origin. That of flow and intrinsics depends on the data, and is blank without it."""
        names = set(self.recipe.inputs)
        if getattr(self.recipe.settings, "post", None) == "true-visible":
            names.add("visible_mask")
        origins = {"flow": "", "intrinsics": ""}
        if dataset:
            origins["flow"] = flow_source(dataset)
            origins["intrinsics"] = "true" if all(frame.intrinsics for frame in dataset.frames) else "default"
        return {name: origins.get(name, "true") for name in sorted(names)}


class GivenPredictions(GivenFile):
    def facts(self) -> PredictionFacts:
        return PredictionFacts()

    def inputs(self) -> dict[str, str]:
        return {}


class _Relabelled(nn.Module):
    """Turns a detector's labels into the test set's category ids, dropping classes that set lacks."""

    def __init__(self, detector: Any, labels: dict[Id, int]) -> None:
        super().__init__()
        self.detector: Any = detector
        self.ids = {label: id_ for id_, label in labels.items()}

    def predict(self, item: Any) -> list[dict[str, Any]]:
        found = (each for each in self.detector.predict(item) if each["category_id"] in self.ids)
        return [{**each, "category_id": self.ids[each["category_id"]]} for each in found]
