"""The two routes by which a completion method does detection."""

from dataclasses import dataclass, replace
from typing import Any

import msgspec

from amodalbench.data.schema import Dataset, Id, Instance
from amodalbench.files import key_of
from amodalbench.runs.prediction import GivenPredictions, Prediction
from amodalbench.runs.training import Data, Training
from amodalbench.scoring.predictions import Completions, Detections, read_predictions
from amodalbench.tasks.completion.model import TestTracks
from amodalbench.tasks.completion.tracks import TrackReader

NEIGHBOUR_SCORE = 0.5  # below it, a "neighbour" is mostly a duplicate of the object itself


@dataclass
class Detected(Dataset):
    """Detections as objects to complete. An instance's id is its position in `scores`."""

    scores: list[float]

    def score(self, instance: Instance) -> float:
        assert isinstance(instance.id, int)
        return self.scores[instance.id]


@dataclass(frozen=True)
class DetectedObjects:
    """A test set's images with a modal detector's findings in place of its annotations."""

    images: Data
    detections: Prediction | GivenPredictions

    @property
    def key(self) -> str:
        return key_of("detected", self.images.key, self.detections.key)

    @property
    def name(self) -> str:
        return f"detections in {self.images.name}"

    @property
    def upstream(self) -> list[Training]:
        return list(self.detections.upstream)

    def load(self) -> Detected:
        truth = self.images.load()
        found = read_predictions(self.detections.ensure(), truth, "detection")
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
        return Detected(self.name, truth.format, truth.root, truth.categories, stills, instances, scores)


class CompletedDetections(Prediction):
    """The `modal-detector` route. Its `data` is a `DetectedObjects`; classes and scores pass through."""

    def _tracks(self, dataset: Dataset, labels: dict[Id, int]) -> TestTracks:
        assert isinstance(dataset, Detected)

        def address(instance: Instance) -> dict[str, Any]:
            return {
                "image_id": dataset.frames[instance.frame].id,
                "category_id": instance.category_id,
                "score": dataset.score(instance),
                "visible_segmentation": instance.visible,
            }

        reader = TrackReader(
            dataset, self.recipe.inputs, labels, lambda i: dataset.score(i) >= NEIGHBOUR_SCORE
        )
        return TestTracks(reader, address)

    def inputs(self, dataset: Dataset | None = None) -> dict[str, str]:
        found = {"visible_box", "visible_mask", "category", "neighbours"}
        inputs = {name: "predicted" if name in found else it for name, it in super().inputs(dataset).items()}
        return {"rgb": "true", **inputs}


@dataclass(frozen=True)
class PseudoLabelled:
    """The `pseudo-labels` route: a training set whose amodal labels are a completion method's output."""

    completions: Prediction

    @property
    def key(self) -> str:
        return key_of("pseudo-labels", self.completions.key)

    @property
    def name(self) -> str:
        return f"{self.completions.data.name} as {self.completions.recipe.name} completes it"

    @property
    def upstream(self) -> list[Training]:
        return self.completions.upstream

    def load(self) -> Dataset:
        dataset = self.completions.data.load()
        completed = read_predictions(self.completions.ensure(), dataset, "completion")
        assert isinstance(completed, Completions)
        instances = [
            msgspec.structs.replace(dataset.instances[position], amodal=mask, stated_visible_fraction=None)
            for position, mask in sorted(completed.amodal.items())
        ]
        return replace(dataset, name=self.name, instances=instances)
