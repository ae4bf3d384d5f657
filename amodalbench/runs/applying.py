"""Apply a finished model to a user's own images, outside any run: nothing is trained, keyed or scored."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from amodalbench.data.schema import Dataset
from amodalbench.engine.infer import write_predictions
from amodalbench.masks.rle import Box, Rle
from amodalbench.runs.weights import load_model
from amodalbench.scoring.predictions import Detections, read_predictions
from amodalbench.tasks.adapter import Adapter
from amodalbench.tasks.completion.scenes import TestScenes
from amodalbench.tasks.completion.tracks import TrackReader


class Found(NamedTuple):
    """One object in one frame."""

    number: int  # a given object's own, or a detection's rank in its image, from 1
    label: str
    amodal: Rle
    visible: Rle | None


class Looked(NamedTuple):
    """Where a head's queries attend for one object."""

    box: Box
    maps: dict[str, NDArray[np.float32]]  # by query, (h, w) over the box


@dataclass
class Applied:
    recipe: Adapter
    weights: Path | None
    dataset: Dataset

    def __post_init__(self) -> None:
        self.model, self.labels = load_model(self.recipe, self.weights, self.dataset)
        if self.recipe.task == "detection":
            from amodalbench.tasks.detection.samples import TestImages  # mmdet takes seconds to import

            self.model.category_ids = sorted(self.labels, key=self.labels.__getitem__)
            self.items: Any = TestImages(self.dataset, self.recipe.settings.detector)
        else:
            reader = TrackReader(self.dataset, self.recipe.inputs, self.labels)
            self.items = TestScenes(reader, self.model.method, self.model.crop, self.dataset.address)

    def predict(self, path: Path, min_score: float) -> list[list[Found]]:
        """Write a predictions file, and return each frame's objects: the detections from `min_score` up."""
        dataset = self.dataset
        write_predictions(self.model, self.items, path, f"predict {self.recipe.name}")
        read = read_predictions(path, dataset, self.recipe.task)
        frames: list[list[Found]] = [[] for _ in dataset.frames]
        if isinstance(read, Detections):
            for row in np.flatnonzero(read.score >= min_score):  # each image's come best first
                name, found = (
                    dataset.categories[dataset.category_ids[read.label[row]]],
                    frames[read.frame[row]],
                )
                visible = read.visible[row] if read.visible else None
                label = f"{len(found) + 1}: {name} {read.score[row]:.2f}"
                found.append(Found(len(found) + 1, label, read.amodal[row], visible))
        else:
            for position, each in enumerate(dataset.instances):
                number = int(each.track_id or each.region or 0)
                frames[each.frame].append(Found(number, str(number), read.amodal[position], each.visible))
        return frames

    @torch.no_grad()
    def attention(self, frame: int) -> Iterator[Looked]:
        """In the order of `predict`'s objects. The head must have `attention_maps`."""
        self.model.eval()
        if self.recipe.task == "detection":
            seen = self.model.attention(self.items[frame])
            for row, box in enumerate(seen.boxes.tolist()):
                x0, y0, x1, y1 = map(round, box)
                maps = {name: each[row].float().numpy() for name, each in seen.maps.items()}
                yield Looked((x0, y0, max(x1, x0 + 1), max(y1, y0 + 1)), maps)
            return
        network, device = self.model.method, next(self.model.parameters()).device
        for instance in self.dataset.by_frame[frame]:
            track = self.items.reader.track([instance])
            windows = network.windows(track)
            rgb = torch.from_numpy(network.prepare(track, windows, self.model.crop)["rgb"]).to(device)
            attended = network.head.attention_maps(network.regions(rgb)[0])
            yield Looked(windows[0], {name: each[0].float().cpu().numpy() for name, each in attended.items()})
