"""What the adapters of the detection task share."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from amodalbench.data.schema import Dataset, Id
from amodalbench.engine.infer import Items
from amodalbench.settings import Schedule, Section
from amodalbench.tasks.adapter import Adapter, Labels
from amodalbench.tasks.detection.detector import Detector
from amodalbench.tasks.detection.samples import TestImages

_READ_IN_TRAINING = (
    "short_sides",
    "flip",
    "train_proposals",
    "rois",
    "mask_rois",
    "positive_share",
    "box_weight",
    "occluder_boxes",
    "pretrained",
    "start_from",
    "conventions",
    "targets",
    "empty_images",
)


class DetectionSettings(Section, frozen=True, kw_only=True):
    model: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies empty defaults
    detector: Detector = Detector()
    train: Schedule = Schedule()
    prior: Schedule = Schedule()


class DetectionAdapter(Adapter):
    task = "detection"
    Settings = DetectionSettings

    @property
    def uses_classes(self) -> bool:
        return True

    def unused_settings(self) -> set[str]:
        unused = super().unused_settings()
        if not self.trains:
            unused |= {f"detector.{name}" for name in _READ_IN_TRAINING}
        if self.weights_from != "foreign file":
            unused.add("detector.classes")
        return unused

    def test(self, model: Any, dataset: Dataset, labels: Labels) -> tuple[nn.Module, Items]:
        return Relabelled(model, model.category_ids, labels), TestImages(dataset, self.settings.detector)


class Relabelled(nn.Module):
    """Turns a detector's own category ids into the test set's, dropping classes that set lacks."""

    def __init__(self, detector: Any, own_ids: Sequence[Id], labels: Labels) -> None:
        super().__init__()
        self.detector: Any = detector
        self.ids = {own_ids[label]: id_ for id_, label in labels.items()}

    def predict(self, item: Any) -> list[dict[str, Any]]:
        found = (each for each in self.detector.predict(item) if each["category_id"] in self.ids)
        return [{**each, "category_id": self.ids[each["category_id"]]} for each in found]
