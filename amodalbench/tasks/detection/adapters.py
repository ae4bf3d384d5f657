"""These adapters put mask heads and whole detectors on the detection task."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn
from torch.nn import functional as F

from amodalbench.data.schema import Dataset, Id, Instance
from amodalbench.engine import Items, Samples
from amodalbench.engine.processes import say
from amodalbench.errors import BadInput, RunFailed
from amodalbench.masks import rle
from amodalbench.plugins import Method, WholeDetector
from amodalbench.settings import Schedule, Section
from amodalbench.tasks.adapter import PROBES, Adapter, Classes, HeadAdapter, Labels, Region, WeightsFrom
from amodalbench.tasks.detection import foreign, samples
from amodalbench.tasks.detection.detector import Detector
from amodalbench.tasks.detection.samples import RESULT_FIELDS, TestImage, TrainingImage

# These `detector` settings are read only by a training: for its start, its samples and its regions.
_OF_START = {"pretrained", "start_from", "conventions"}
_OF_SAMPLES = {"short_sides", "flip", "occluder_boxes", "targets", "empty_images"}
_OF_REGIONS = {"train_proposals", "rois", "mask_rois", "positive_share", "box_weight"}
# A whole detector reads those of images, labels and results. The rest describe the heads' detector.
_READ = {"short_sides", "test_short_side", "max_long_side", "flip", "labels", "occluder_boxes"}
_READ |= {"min_score", "max_detections", "classes", "empty_images"}


class DetectionSettings(Section, frozen=True, kw_only=True):
    model: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies empty defaults
    detector: Detector = Detector()
    train: Schedule = Schedule()
    prior: Schedule = Schedule()


class DetectionAdapter(Adapter):
    task = "detection"
    Settings = DetectionSettings
    uses_classes = True

    def unused_settings(self) -> set[str]:
        unused = super().unused_settings()
        if not self.trains:
            unused |= {f"detector.{name}" for name in _OF_START | _OF_SAMPLES | _OF_REGIONS}
        if self.weights_from != "foreign file":
            unused.add("detector.classes")
        return unused

    def samples(self, model: Any, dataset: Dataset) -> tuple[Samples, Schedule]:
        images = samples.TrainingImages(dataset, self.settings.detector, self.plugin(model).targets)
        return images, self.settings.train

    def test(self, model: Any, dataset: Dataset, labels: Labels) -> tuple[nn.Module, Items]:
        return Relabelled(model, labels), samples.TestImages(dataset, self.settings.detector)


class Relabelled(nn.Module):
    """Turns a detector's own category ids into the test set's, dropping classes that set lacks."""

    def __init__(self, detector: Any, labels: Labels) -> None:
        super().__init__()
        self.detector: Any = detector
        self.ids = {detector.category_ids[label]: id_ for id_, label in labels.items()}

    def predict(self, item: Any) -> list[dict[str, Any]]:
        found = (each for each in self.detector.predict(item) if each["category_id"] in self.ids)
        return [{**each, "category_id": self.ids[each["category_id"]]} for each in found]


class HeadInDetectorAdapter(HeadAdapter, DetectionAdapter):
    def __init__(self, method: type[Method], settings: Any, weights_from: WeightsFrom = "run") -> None:
        if (detector := settings.detector).caffe is None:  # settled now, since weights outlive their start
            caffe = foreign.follows_caffe(detector.weights)
            settings = replace(settings, detector=replace(detector, caffe=caffe))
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
        from amodalbench.tasks.detection.model import DetectionModel  # mmdet is slow to import

        return DetectionModel(head, self.settings.detector, category_ids)

    @classmethod
    def foreign_settings(cls, method: type[Method], path: Path) -> dict[str, Any]:
        return foreign.implied_settings(foreign.read_foreign(str(path)))

    def own_classes(self, path: Path | None) -> Classes | None:
        if path is None:
            return None
        count, stated = foreign.read_foreign(str(path)).class_count(), self.settings.detector.classes
        if stated is None:
            say(f"{path} stores no class names, so they are numbered. --set detector.classes names them.")
        return foreign.classes_of(count, stated, None, str(path))

    def load_foreign(self, path: Path, dataset: Dataset) -> tuple[nn.Module, Classes]:
        file, stated = foreign.read_foreign(str(path)), self.settings.detector.classes
        classes = foreign.classes_of(file.class_count(), stated, dataset.classes, str(path))
        model: Any = self.build(list(range(len(classes))))
        foreign.load_whole(model.detector, model.head, file.state, str(path))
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


class WholeDetectorAdapter(DetectionAdapter):
    kind = WholeDetector
    method: type[WholeDetector]

    def unused_settings(self) -> set[str]:
        of_heads = {f"detector.{name}" for name in Detector.__struct_fields__ if name not in _READ}
        return super().unused_settings() | of_heads

    def build(self, category_ids: list[Id]) -> nn.Module:
        return WholeDetectorModel(self.build_method(len(category_ids)), self.settings.detector, category_ids)

    def own_classes(self, path: Path | None) -> Classes | None:
        if path:
            return foreign.stated_classes(self.settings.detector.classes, None, str(path))
        if not self.trained and not (self.pretrained and self.method.classes):
            raise BadInput(f"{self.name} is not trained, so it must be pretrained and name its `classes`")
        return None if self.trained else foreign.numbered(self.method.classes)

    def load_foreign(self, path: Path, dataset: Dataset) -> tuple[nn.Module, Classes]:
        classes = foreign.stated_classes(self.settings.detector.classes, dataset.classes, str(path))
        return self.build_from_file(list(range(len(classes))), path), classes


class WholeDetectorModel(nn.Module):
    def __init__(self, method: WholeDetector, settings: Detector, category_ids: list[Id]) -> None:
        super().__init__()
        self.method, self.settings, self.category_ids = method, settings, list(category_ids)
        self.register_buffer("white", torch.tensor(255.0), persistent=False)  # it follows the model's device

    def load_pretrained(self) -> None:
        self.method.load_pretrained()

    def forward(self, batch: Sequence[TrainingImage]) -> dict[str, Tensor]:
        targets = [
            {"boxes": image.boxes, "labels": image.labels, **samples.full_targets(image, self.method.targets)}
            for image in batch
        ]
        return self.method.loss([self._image(each.pixels) for each in batch], targets)

    @torch.no_grad()
    def predict(self, item: TestImage) -> list[dict[str, Any]]:
        """Return COCO results, best first."""
        found = self.method(self._image(item.pixels))
        if problem := _problem(found, len(self.category_ids)):
            raise RunFailed(f"{self.method.info.name} must return {problem}")
        scores, rows = found["scores"].sort(descending=True, stable=True)
        results = []
        for row in rows[scores > self.settings.min_score][: self.settings.max_detections].tolist():
            masks = {it: _in_original(found[it][row], item.size) for it in RESULT_FIELDS if it in found}
            category_id, score = self.category_ids[int(found["labels"][row])], float(found["scores"][row])
            results.append(samples.coco_result(item.image_id, category_id, score, masks, self.settings))
        return results

    def _image(self, pixels: Tensor) -> Tensor:
        white = self.get_buffer("white")
        return pixels.to(white.device).permute(2, 0, 1).contiguous() / white


def _problem(found: Any, classes: int) -> str | None:
    """Name the first rule that a detector's output breaks. Each would otherwise pass for a poor detector."""
    needed = ("scores", "labels", "amodal")
    if not isinstance(found, dict) or not all(isinstance(found.get(name), Tensor) for name in needed):
        return "a dict with the tensors `scores`, `labels` and `amodal`"
    masks = [name for name in RESULT_FIELDS if name in found]
    for name, dimensions in {"scores": 1, "labels": 1, **dict.fromkeys(masks, 3)}.items():
        if found[name].dim() != dimensions or len(found[name]) != len(found["scores"]):
            shape = "(N,)" if dimensions == 1 else "(N, h, w)"
            return f"`{name}` of shape {shape} for its N detections, not {tuple(found[name].shape)}"
    if not len(found["scores"]):
        return None
    for name, most in {"scores": 1, "labels": classes - 1, **dict.fromkeys(masks, 1)}.items():
        low, high = found[name].min().item(), found[name].max().item()
        if not 0 <= low <= high <= most:
            advice = "If its training diverged, lower train.lr." if np.isnan(low) else ""
            return f"`{name}` from 0 to {most}, not from {low:.4g} to {high:.4g}. {advice}".strip()
    return None


def _in_original(mask: Tensor, size: tuple[int, int]) -> rle.Rle:
    if mask.shape != size:
        mask = F.interpolate(mask[None, None].float(), size, mode="bilinear", antialias=True)[0, 0]
    return rle.encode((mask >= 0.5).cpu().numpy())
