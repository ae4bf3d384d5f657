"""The steps of a run and the data that they read, as values. A step is done once for each key."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from amodalbench import catalog
from amodalbench.catalog import Source
from amodalbench.data.schema import Dataset, Id, Instance
from amodalbench.files import content_digest, key_of, work_dir
from amodalbench.plugins.info import is_built_in
from amodalbench.runs.code import code_digest
from amodalbench.scoring.predictions import PredictionsFile
from amodalbench.tasks.adapter import Adapter

WEIGHTS_NAME = "weights.safetensors"
NEIGHBOUR_SCORE = 0.5  # below it, a "neighbour" is mostly a duplicate of the object itself


class Keyed:
    """A keyed thing is known by what it is made from, before it is read or made."""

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

    def steps(self, unless_cached: bool = False) -> list["Step"]:
        """List each step that it needs once, in running order."""
        parts = (each for each in self.covers.values() if isinstance(each, Keyed))
        return list({step.key: step for part in parts for step in part.steps(unless_cached)}.values())


@dataclass(frozen=True, eq=False)
class Split(Keyed):
    source: Source
    content: str  # the fingerprint of what the step reads
    pixels: bool = False  # whether it reads the images
    left_out: frozenset[int] = frozenset()  # frames, by position
    left_out_key: str | None = None

    @property
    def covers(self) -> dict[str, Any]:
        return {"content": self.content, "left out": self.left_out_key}

    @property
    def name(self) -> str:
        return str(self.source)

    def load(self) -> Dataset:
        dataset = catalog.load(self.source)
        return dataset.subset(set(range(len(dataset.frames))) - self.left_out) if self.left_out else dataset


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
    data: "Data"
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

    @property
    def split(self) -> Split:
        """Return the split whose images the step reads, whatever made the labels."""
        return self.data if isinstance(self.data, Split) else self.data.images

    def steps(self, unless_cached: bool = False) -> list["Step"]:
        cached = unless_cached and self.cacheable and self.path.exists()
        return [] if cached else [*super().steps(unless_cached), self]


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

    def inputs(self, dataset: Dataset | None = None) -> dict[str, str]:
        origins = self.adapter.origins(dataset)
        if not isinstance(self.data, DetectedObjects):
            return origins
        found = origins.keys() & {"visible_box", "visible_mask", "category", "neighbours"}
        return {"rgb": "true", **origins, **dict.fromkeys(found, "predicted")}

    def __str__(self) -> str:
        return f"predict {self.adapter.name} on {self.data.name}"


@dataclass(kw_only=True)
class Detected(Dataset):
    """Its objects are detections, which are to be completed."""

    scores: dict[Id | None, float]  # by instance id

    def address(self, instance: Instance) -> dict[str, Any]:
        """A completed detection keeps its class and score."""
        return {
            "image_id": self.frames[instance.frame].id,
            "category_id": instance.category_id,
            "score": self.scores[instance.id],
            "visible_segmentation": instance.visible,
        }

    def is_neighbour(self, instance: Instance) -> bool:
        return self.scores[instance.id] >= NEIGHBOUR_SCORE


@dataclass(frozen=True, eq=False)
class DetectedObjects(Keyed):
    """In the `modal-detector` route, a detector's findings take the place of a test set's annotations."""

    images: Split
    detections: Prediction | GivenFile

    @property
    def covers(self) -> dict[str, Any]:
        return {"images": self.images, "detections": self.detections}

    @property
    def name(self) -> str:
        return f"detections in {self.images.name}"

    def load(self) -> Detected:
        truth = self.images.load()
        found = PredictionsFile(self.detections.path, truth).detections()
        # A modal detector's only mask is the visible one.
        masks, _ = (found.visible or found.amodal).rles()
        instances = [
            Instance(int(frame), truth.category_ids[label], None, mask, id=position)
            for position, (frame, label, mask) in enumerate(zip(found.frame, found.label, masks, strict=True))
        ]
        # Detection is given an image, so a video's other frames stay out of reach.
        stills = [msgspec.structs.replace(frame, video_id=None, flow=None) for frame in truth.frames]
        scores: dict[Id | None, float] = dict(enumerate(found.score.tolist()))
        about = self.name, truth.format, truth.root, truth.categories
        return Detected(*about, stills, instances, scores=scores)


@dataclass(frozen=True, eq=False)
class PseudoLabelled(Keyed):
    """In the `pseudo-labels` route, a training set's amodal labels are a completion method's output."""

    images: Split
    completions: Prediction

    @property
    def covers(self) -> dict[str, Any]:
        return {"images": self.images, "labels": self.completions}

    @property
    def name(self) -> str:
        return f"{self.images.name} as {self.completions.adapter.name} completes it"

    def load(self) -> Dataset:
        dataset = self.images.load()
        completed = PredictionsFile(self.completions.path, dataset).completions()
        instances = [
            msgspec.structs.replace(dataset.instances[position], amodal=mask, stated_visible_fraction=None)
            for position, mask in sorted(completed.items())
        ]
        return replace(dataset, name=self.name, instances=instances)


Data = Split | DetectedObjects | PseudoLabelled
