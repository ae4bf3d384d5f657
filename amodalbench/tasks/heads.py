"""Define what a mask head's two adapters share, and the samples of a head's shape prior."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from amodalbench.data.schema import Dataset, Instance
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.patch import crop_mask
from amodalbench.plugins.detection import MaskHead
from amodalbench.plugins.info import is_built_in
from amodalbench.tasks.adapter import Adapter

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


def source_masks(targets: Sequence[str]) -> tuple[str, ...]:
    """Name the masks that these targets are cut from, `amodal` first. `invisible` is derived afterwards."""
    return tuple(sorted({"amodal", *("visible" if name == "invisible" else name for name in targets)}))


class HeadAdapter(Adapter):
    kind = MaskHead
    config_group = "heads"

    @property
    def features(self) -> tuple[int, int]:
        """Return C and S of a region's features."""
        raise NotImplementedError

    def region_of(self, dataset: Dataset, instance: Instance) -> Region:
        """Return the window and the label by which the head sees an object, or None if it can't."""
        raise NotImplementedError

    def arguments(self) -> dict[str, Any]:
        return dict(zip(("in_channels", "roi_size"), self.features, strict=True))

    @property
    def has_prior(self) -> bool:
        """Answer without building the head. A built-in one declares its prior, and any other may have one."""
        if not is_built_in(self.method):
            return True
        classes = (each for each in self.method.__mro__ if each is not MaskHead)
        return any("prior" in inspect.get_annotations(each) for each in classes)

    def prior_shapes(self, dataset: Dataset) -> PriorShapes:
        return PriorShapes(dataset, self.region_of, 2 * self.features[1])
