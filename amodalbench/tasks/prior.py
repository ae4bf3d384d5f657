"""The stage that trains a head's shape prior on the training set's amodal masks."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from amodalbench.data.schema import Dataset
from amodalbench.engine.fit import TrainStats, fit
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.crop import crop_mask, doubled
from amodalbench.plugins.head import ShapePrior
from amodalbench.plugins.info import Task
from amodalbench.settings import Schedule

MOST_SHAPES = 200_000  # twice KINS; a video set has millions of near copies


class PriorShapes:
    """Holds amodal masks (N, M, M) and labels (N,), framed as the head's targets are in this task."""

    def __init__(self, dataset: Dataset, task: Task, size: int) -> None:
        masks, labels = [], []
        for instance in dataset.instances[:: 1 + len(dataset.instances) // MOST_SHAPES]:
            framed = instance.amodal if task == "detection" else instance.visible
            if instance.crowd or instance.amodal is None or framed is None or not rle.area(framed):
                continue
            window = rle.box(framed) if task == "detection" else doubled(rle.box(framed), *framed["size"])
            masks.append(crop_mask(rle.decode(instance.amodal), window, (size, size)))
            labels.append(dataset.labels[instance.category_id] if task == "detection" else 0)
        if not masks:
            raise BadInput(f"{dataset.name}: a shape prior needs amodal masks, and there are none")
        self.masks, self.labels = torch.from_numpy(np.stack(masks)).float(), torch.tensor(labels)

    def __len__(self) -> int:
        return len(self.labels)

    def draw(self, index: int, rng: np.random.Generator) -> int:
        return index

    def collate(self, items: list[int]) -> list[Tensor]:
        return [self.masks[items], self.labels[items]]


class _PriorLosses(nn.Module):
    def __init__(self, prior: ShapePrior) -> None:
        super().__init__()
        self.prior = prior

    def forward(self, batch: list[Tensor]) -> dict[str, Tensor]:
        return self.prior.loss(*batch)


def fit_prior(
    prior: ShapePrior,
    shapes: PriorShapes,
    schedule: Schedule,
    folder: Path,
    seed: int,
    title: str,
    logs: Path | None = None,
) -> TrainStats:
    if any(each.requires_grad for each in prior.parameters()):
        stats = fit(_PriorLosses(prior), shapes, schedule, folder, seed, title, logs=logs)
    else:  # it came pretrained, and only `finish` is left
        stats = TrainStats()
        folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(seed)
    with torch.no_grad():
        prior.cpu().eval().finish(shapes.masks, shapes.labels)
    return stats
