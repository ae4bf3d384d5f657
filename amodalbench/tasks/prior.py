"""The stage that trains a head's shape prior on the training set's amodal masks."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from amodalbench.data.schema import Dataset, Instance
from amodalbench.engine.fit import TrainStats, fit
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.crop import crop_mask
from amodalbench.plugins.head import ShapePrior
from amodalbench.settings import Schedule

Region = tuple[rle.Box, int] | None
MOST_SHAPES = 200_000  # twice KINS; a video set has millions of near copies


class PriorShapes:
    """Holds amodal masks (N, M, M) and labels (N,). `region_of` gives an object's window and label."""

    def __init__(self, dataset: Dataset, region_of: Callable[[Dataset, Instance], Region], size: int) -> None:
        masks, labels = [], []
        for instance in dataset.instances[:: 1 + len(dataset.instances) // MOST_SHAPES]:
            if instance.amodal and not instance.crowd and (region := region_of(dataset, instance)):
                window, label = region
                masks.append(crop_mask(rle.decode(instance.amodal), window, (size, size)))
                labels.append(label)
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
