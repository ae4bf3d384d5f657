"""A method, a task and resolved settings: all that it takes to build and train a model."""

import inspect
from dataclasses import dataclass
from typing import Any

import msgspec
from torch import nn

from amodalbench.data.schema import Dataset, Id
from amodalbench.engine.fit import Samples
from amodalbench.errors import BadInput
from amodalbench.files import key_of
from amodalbench.plugins import CompletionNetwork, MaskHead, Method, Rule
from amodalbench.plugins.info import Task
from amodalbench.runs.resolve import CompletionSettings, DetectionSettings, Settings
from amodalbench.settings import Schedule
from amodalbench.tasks.completion.model import CompletionModel
from amodalbench.tasks.completion.samples import TrainingClips
from amodalbench.tasks.completion.tracks import TrackReader

# Raise a task's number when a change to its engine alters what the same settings train or predict.
ENGINE_VERSIONS = {"completion": 1, "detection": 1}


@dataclass(frozen=True)
class Recipe:
    method: type[Method]
    settings: Settings
    start_digest: str | None = None  # of the pretrained weights, where they are a file

    @property
    def name(self) -> str:
        return self.method.info.name

    @property
    def task(self) -> Task:
        return "completion" if isinstance(self.settings, CompletionSettings) else "detection"

    @property
    def has_weights(self) -> bool:
        return not issubclass(self.method, Rule)

    @property
    def inputs(self) -> frozenset[str]:
        """What the method itself receives at test time."""
        if self.task == "detection":
            return frozenset({"rgb"})
        if issubclass(self.method, MaskHead):
            return frozenset({"rgb", "visible_box"})
        return frozenset(self.method.inputs_for(self.settings.model))

    @property
    def roi_size(self) -> int:
        if isinstance(self.settings, DetectionSettings):
            return self.settings.detector.roi_size
        crop = self.settings.crop
        if crop.mask_size % 4 or crop.aspect != 1:
            raise BadInput("a mask head needs square crops, and a crop.mask_size that is a multiple of 4")
        return crop.mask_size // 2

    @property
    def channels(self) -> int:
        settings = self.settings
        return (settings.detector if isinstance(settings, DetectionSettings) else settings.backbone).channels

    def key(self) -> str:
        """Covers the settings that shape the weights, and no others."""
        values = msgspec.to_builtins(self.settings)
        unused = {"post"}
        if not self.has_weights:
            unused = set(values) - {"model"}
        elif not issubclass(self.method, MaskHead):
            unused |= {"prior", "backbone"} - set(inspect.signature(self.method).parameters)
        used = {name: self._without_paths(section) for name, section in values.items() if name not in unused}
        return key_of(self.name, self.method.info.version, self.task, ENGINE_VERSIONS[self.task], used)

    def build_method(self, num_classes: int) -> Any:
        settings = self.settings
        context: dict[str, Any] = {"num_classes": num_classes}
        if issubclass(self.method, MaskHead):
            classes = num_classes if self.task == "detection" else 1
            context = {"num_classes": classes, "in_channels": self.channels, "roi_size": self.roi_size}
        elif isinstance(settings, CompletionSettings):
            context |= {"crop": settings.crop, "backbone": settings.backbone}
        asked = inspect.signature(self.method).parameters
        try:
            return self.method(
                **settings.model, **{key: value for key, value in context.items() if key in asked}
            )
        except ValueError as error:
            raise BadInput(f"settings of {self.name}: {error}") from error

    def build_model(self, method: Any, category_ids: list[Id]) -> nn.Module:
        """Wrap `build_method`'s result for the runner. Detections of label i get `category_ids[i]`."""
        if isinstance(self.settings, DetectionSettings):
            from amodalbench.tasks.detection.model import DetectionModel  # mmdet takes seconds to import

            return DetectionModel(method, self.settings.detector, category_ids)
        if isinstance(method, MaskHead):
            from amodalbench.tasks.completion.head_adapter import HeadOnCrops

            method = HeadOnCrops(method, self.settings.backbone, self.roi_size)
        return CompletionModel(method, self.settings.crop, self.settings.post)

    def samples(self, model: Any, method: Any, dataset: Dataset) -> tuple[Samples, Schedule]:
        schedule = self.settings.train
        if isinstance(self.settings, DetectionSettings):
            from amodalbench.tasks.detection.samples import TrainingImages

            return TrainingImages(dataset, self.settings.detector, method.targets), schedule
        assert isinstance(model.method, CompletionNetwork)
        reader = TrackReader(dataset, self.inputs, dataset.labels)
        clips = TrainingClips(reader, model.method, self.settings.crop)
        # On stills a video method gets more clips, so that a batch holds as many frames as on video.
        batch_size = schedule.batch_size * (self.settings.crop.frames // clips.frames)
        return clips, msgspec.structs.replace(schedule, batch_size=batch_size)

    def _without_paths(self, section: dict[str, Any]) -> dict[str, Any]:
        return (
            {**section, "pretrained": self.start_digest}
            if self.start_digest and "pretrained" in section
            else section
        )
