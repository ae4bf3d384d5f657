"""Put a mask head inside the two-stage detector. mmdet is slow to import, so planning does without it."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from amodalbench.data.schema import Dataset, Id, Instance
from amodalbench.engine.fit import Samples
from amodalbench.engine.processes import say
from amodalbench.masks import rle
from amodalbench.plugins.info import Method
from amodalbench.settings import Schedule
from amodalbench.tasks.adapter import PROBES, WeightsFrom
from amodalbench.tasks.detection.adapter import DetectionAdapter
from amodalbench.tasks.detection.foreign import (
    Classes,
    class_count,
    classes_of,
    follows_caffe,
    implied_settings,
    in_id_order,
    load_whole,
    read_foreign,
)
from amodalbench.tasks.detection.samples import TrainingImages
from amodalbench.tasks.heads import HeadAdapter, Region


class HeadInDetectorAdapter(HeadAdapter, DetectionAdapter):
    def __init__(self, method: type[Method], settings: Any, weights_from: WeightsFrom = "run") -> None:
        if (detector := settings.detector).caffe is None:  # settled now, since weights outlive their start
            settings = replace(settings, detector=replace(detector, caffe=follows_caffe(detector.weights)))
        super().__init__(method, settings, weights_from)

    @property
    def features(self) -> tuple[int, int]:
        return self.settings.detector.channels, self.settings.detector.roi_size

    @property
    def start(self) -> str | None:
        return self.settings.detector.weights

    def region_of(self, dataset: Dataset, instance: Instance) -> Region:
        if not instance.amodal or not rle.area(instance.amodal):
            return None
        return rle.box(instance.amodal), dataset.labels[instance.category_id]

    def build(self, category_ids: list[Id]) -> nn.Module:
        head = self.build_method(len(category_ids))
        from amodalbench.tasks.detection.model import DetectionModel

        return DetectionModel(head, self.settings.detector, category_ids)

    def samples(self, model: Any, dataset: Dataset) -> tuple[Samples, Schedule]:
        return TrainingImages(dataset, self.settings.detector, model.head.targets), self.settings.train

    @classmethod
    def foreign_settings(cls, method: type[Method], path: Path) -> dict[str, Any]:
        implied = implied_settings(read_foreign(str(path)), str(path))
        return {f"detector.{name}": value for name, value in implied.items()}

    def own_classes(self, path: Path | None) -> Classes | None:
        if path is None:
            return None
        count, stated = class_count(read_foreign(str(path)), str(path)), self.settings.detector.classes
        if stated is None:
            say(f"{path} stores no class names, so they are numbered. --set detector.classes names them.")
        return classes_of(count, stated, None, str(path))

    def load_foreign(self, path: Path, dataset: Dataset) -> tuple[nn.Module, Classes]:
        file, source = read_foreign(str(path)), str(path)
        classes = classes_of(
            class_count(file, source), self.settings.detector.classes, in_id_order(dataset), source
        )
        model: Any = self.build(list(range(len(classes))))
        load_whole(model.detector, model.head, file.state, source)
        return model, classes

    def probe(self, model: Any, dataset: Dataset, rng: np.random.Generator) -> dict[str, Tensor]:
        """Return one logit of each mask, and the score, for regions of noise.

        Detections would not do: their scores are so close that another CPU picks others.
        """
        channels, side = self.features
        features = torch.from_numpy(rng.standard_normal((PROBES, channels, side, side), "float32"))
        regions = torch.arange(PROBES)
        labels = regions % len(model.category_ids)
        rows, columns = torch.from_numpy(rng.integers(2 * side, size=(2, PROBES)))
        logits = model.head(features, labels)
        masks = {name: each for name, each in logits.items() if each.shape == logits["amodal"].shape}
        outputs = {name: each[regions, rows, columns] for name, each in masks.items()}
        return {**outputs, "score": model.head.rescore(features, labels, torch.full([PROBES], 0.5))}
