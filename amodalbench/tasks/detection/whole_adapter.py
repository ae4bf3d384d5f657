"""Run a whole detector: resize and mirror its images, and take its masks back to the original size."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amodalbench.data.schema import Dataset, Id
from amodalbench.engine.checkpoint import frozen_parts, load_state
from amodalbench.engine.fit import Samples
from amodalbench.errors import BadInput, RunFailed
from amodalbench.masks import rle
from amodalbench.nn.pretrained import read_weights
from amodalbench.plugins.detector import WholeDetector
from amodalbench.settings import Schedule
from amodalbench.tasks.detection.adapter import DetectionAdapter
from amodalbench.tasks.detection.detector import Detector
from amodalbench.tasks.detection.foreign import Classes, in_id_order, numbered, stated_classes
from amodalbench.tasks.detection.region_masks import RESULT_FIELDS, coco_result, full_targets
from amodalbench.tasks.detection.samples import TestImage, TrainingImage, TrainingImages, as_test_image

# The `detector` settings that concern images, labels and results. The rest describe the heads' detector.
_READ = {"short_sides", "test_short_side", "max_long_side", "flip", "labels", "occluder_boxes"}
_READ |= {"min_score", "max_detections", "classes", "empty_images"}


class WholeDetectorAdapter(DetectionAdapter):
    kind = WholeDetector
    targets = ("amodal", "visible", "invisible", "occluder")
    method: type[WholeDetector]

    def unused_settings(self) -> set[str]:
        of_heads = {f"detector.{name}" for name in Detector.__struct_fields__ if name not in _READ}
        return super().unused_settings() | of_heads

    def build(self, category_ids: list[Id]) -> nn.Module:
        return WholeDetectorModel(self.build_method(len(category_ids)), self.settings.detector, category_ids)

    def samples(self, model: Any, dataset: Dataset) -> tuple[Samples, Schedule]:
        return TrainingImages(dataset, self.settings.detector, model.method.targets), self.settings.train

    def own_classes(self, path: Path | None) -> Classes | None:
        if path:
            return stated_classes(self.settings.detector.classes, None, str(path))
        if not self.trained and not (self.pretrained and self.method.classes):
            raise BadInput(f"{self.name} is not trained, so it must be pretrained and name its `classes`")
        return None if self.trained else numbered(self.method.classes)

    def load_foreign(self, path: Path, dataset: Dataset) -> tuple[nn.Module, Classes]:
        classes = stated_classes(self.settings.detector.classes, in_id_order(dataset), str(path))
        model = self.build(list(range(len(classes))))
        method = self.plugin(model)
        if frozen_parts(method):  # which the file may lack
            method.load_pretrained()
        load_state(method, method.convert_checkpoint(read_weights(str(path))), path)
        return model, classes

    def check(self, model: Any) -> None:
        super().check(model)
        if self.inputs != {"rgb"}:
            raise AssertionError("a whole detector gets an image and no more, so its inputs are {'rgb'}")
        if not self.trained and not (self.pretrained and self.method.classes):
            raise AssertionError("a detector that is not trained must be pretrained, and name its `classes`")
        for name in filter(self.asks_for, ("crop", "backbone", "in_channels", "roi_size")):
            raise AssertionError(f"the argument `{name}` is reserved for other kinds of method; rename it")

    def check_edge_cases(self) -> None:
        model: Any = self.build(list(range(2 if self.trained else len(self.method.classes)))).eval()
        for shape in ((33, 97, 3), (97, 33, 3)):  # blank, and of sides that no stride divides
            model.predict(as_test_image(np.zeros(shape, np.uint8), 0, self.settings.detector))


class WholeDetectorModel(nn.Module):
    def __init__(self, method: WholeDetector, settings: Detector, category_ids: list[Id]) -> None:
        super().__init__()
        self.method, self.settings, self.category_ids = method, settings, list(category_ids)
        self.register_buffer("white", torch.tensor(255.0), persistent=False)  # it follows the model's device

    def load_pretrained(self) -> None:
        self.method.load_pretrained()

    def forward(self, batch: Sequence[TrainingImage]) -> dict[str, Tensor]:
        targets = [
            {"boxes": image.boxes, "labels": image.labels, **full_targets(image, self.method.targets)}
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
            masks = {
                name: _in_original(found[name][row], item.size) for name in RESULT_FIELDS if name in found
            }
            category_id, score = self.category_ids[int(found["labels"][row])], float(found["scores"][row])
            results.append(coco_result(item.image_id, category_id, score, masks, self.settings))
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
