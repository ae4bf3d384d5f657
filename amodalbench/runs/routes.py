"""The two routes by which a completion method does detection."""

from dataclasses import dataclass, replace
from typing import Any

import msgspec
from torch import nn

from amodalbench.data.schema import Dataset, Instance
from amodalbench.engine.infer import Items
from amodalbench.runs.splits import Split
from amodalbench.runs.steps import Data, GivenFile, Prediction
from amodalbench.scoring import read_predictions
from amodalbench.scoring.predictions import Completions, Detections
from amodalbench.tasks.adapter import Labels
from amodalbench.tasks.completion.adapters import CompletionAdapter

ROUTES = ("modal-detector", "pseudo-labels")
NEIGHBOUR_SCORE = 0.5  # below it, a "neighbour" is mostly a duplicate of the object itself


@dataclass(kw_only=True)
class Detected(Dataset):
    """Detections as objects to complete. An instance's id is its position in `scores`."""

    scores: list[float]

    def score(self, instance: Instance) -> float:
        assert isinstance(instance.id, int)
        return self.scores[instance.id]


@dataclass(frozen=True, eq=False)
class DetectedObjects(Data):
    """A test set's images with a modal detector's findings in place of its annotations."""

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
        found = read_predictions(self.detections.path, truth, "detection")
        assert isinstance(found, Detections)
        # A modal detector's only mask is the visible one.
        masks = found.amodal if found.visible is None else found.visible
        instances = [
            Instance(int(frame), truth.category_ids[label], None, mask, id=position)
            for position, (frame, label, mask) in enumerate(zip(found.frame, found.label, masks, strict=True))
        ]
        # Detection is given an image, so a video's other frames stay out of reach.
        stills = [msgspec.structs.replace(frame, video_id=None, flow=None) for frame in truth.frames]
        scores = found.score.tolist()
        return Detected(
            self.name, truth.format, truth.root, truth.categories, stills, instances, scores=scores
        )


class CompletedDetections(Prediction):
    """In the `modal-detector` route, `data` is a `DetectedObjects`, whose classes and scores are kept."""

    def job(self, model: nn.Module, dataset: Dataset, labels: Labels) -> tuple[nn.Module, Items]:
        assert isinstance(dataset, Detected) and isinstance(self.adapter, CompletionAdapter)

        def address(instance: Instance) -> dict[str, Any]:
            return {
                "image_id": dataset.frames[instance.frame].id,
                "category_id": instance.category_id,
                "score": dataset.score(instance),
                "visible_segmentation": instance.visible,
            }

        return self.adapter.test(
            model, dataset, labels, address, lambda it: dataset.score(it) >= NEIGHBOUR_SCORE
        )

    def inputs(self, dataset: Dataset | None = None) -> dict[str, str]:
        found = {"visible_box", "visible_mask", "category", "neighbours"}
        inputs = {name: "predicted" if name in found else it for name, it in super().inputs(dataset).items()}
        return {"rgb": "true", **inputs}


@dataclass(frozen=True, eq=False)
class PseudoLabelled(Data):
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
        completed = read_predictions(self.completions.path, dataset, "completion")
        assert isinstance(completed, Completions)
        instances = [
            msgspec.structs.replace(dataset.instances[position], amodal=mask, stated_visible_fraction=None)
            for position, mask in sorted(completed.amodal.items())
        ]
        return replace(dataset, name=self.name, instances=instances)
