"""A mask head inside the two-stage detector. mmdet takes seconds to import, so planning does without it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from amodalbench.data.schema import Dataset, Id
from amodalbench.engine.fit import Samples
from amodalbench.engine.infer import Items
from amodalbench.settings import Schedule, Section
from amodalbench.tasks.adapter import PROBES, Labels
from amodalbench.tasks.detection.detector import Detector
from amodalbench.tasks.detection.samples import TestImages, TrainingImages
from amodalbench.tasks.heads import HeadAdapter


class DetectionSettings(Section, frozen=True, kw_only=True):
    model: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies empty defaults
    detector: Detector = Detector()
    train: Schedule = Schedule()
    prior: Schedule = Schedule()


class HeadInDetectorAdapter(HeadAdapter):
    task = "detection"
    Settings = DetectionSettings
    training_only = (
        "train",
        "prior",
        *(f"detector.{name}" for name in ("short_sides", "flip", "train_proposals", "rois", "mask_rois")),
        *(f"detector.{name}" for name in ("positive_share", "box_weight", "occluder_boxes")),
    )

    @property
    def features(self) -> tuple[int, int]:
        return self.settings.detector.channels, self.settings.detector.roi_size

    @property
    def start(self) -> str | None:
        return self.settings.detector.weights

    def build(self, category_ids: list[Id]) -> nn.Module:
        head = self.build_method(len(category_ids))
        from amodalbench.tasks.detection.model import DetectionModel

        return DetectionModel(head, self.settings.detector, category_ids)

    def samples(self, model: Any, dataset: Dataset) -> tuple[Samples, Schedule]:
        return TrainingImages(dataset, self.settings.detector, model.head.targets), self.settings.train

    def test(self, model: Any, dataset: Dataset, labels: Labels) -> tuple[nn.Module, Items]:
        return Relabelled(model, model.category_ids, labels), TestImages(dataset, self.settings.detector)

    def probe(self, model: Any, dataset: Dataset, rng: np.random.Generator) -> dict[str, Tensor]:
        """One logit of each mask, and the score, for regions of noise.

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


class Relabelled(nn.Module):
    """Turns a detector's own category ids into the test set's, dropping classes that set lacks."""

    def __init__(self, detector: Any, own_ids: Sequence[Id], labels: Labels) -> None:
        super().__init__()
        self.detector: Any = detector
        self.ids = {own_ids[label]: id_ for id_, label in labels.items()}

    def predict(self, item: Any) -> list[dict[str, Any]]:
        found = (each for each in self.detector.predict(item) if each["category_id"] in self.ids)
        return [{**each, "category_id": self.ids[each["category_id"]]} for each in found]
