"""What a mask head's two adapters share."""

import inspect
from typing import Any

import torch

from amodalbench.data.schema import Dataset, Instance
from amodalbench.errors import BadInput
from amodalbench.plugins.head import MaskHead
from amodalbench.tasks.adapter import Adapter
from amodalbench.tasks.prior import PriorShapes, Region


class HeadAdapter(Adapter):
    kind = MaskHead
    config_group = "heads"
    targets = ("amodal", "visible", "invisible", "occluder")

    @property
    def features(self) -> tuple[int, int]:
        """Return C and S of a region's features."""
        raise NotImplementedError

    def region_of(self, dataset: Dataset, instance: Instance) -> Region:
        """Return the window and the label by which the head sees an object, or None if it can't."""
        raise NotImplementedError

    def build_method(self, num_classes: int) -> MaskHead:
        channels, side = self.features
        head = self.construct(num_classes=num_classes, in_channels=channels, roi_size=side)
        if head.prior is not None and not self.has_prior:
            raise BadInput(
                f"{self.name} sets `self.prior`, so its class needs the line "
                f"`prior: {type(head.prior).__name__}`, which tells a run to read the `prior` settings"
            )
        return head

    @property
    def has_prior(self) -> bool:
        """Say whether the head's class declares one, so that planning need not build the head."""
        classes = (each for each in self.method.__mro__ if each is not MaskHead)
        return any("prior" in inspect.get_annotations(each) for each in classes)

    def prior_shapes(self, dataset: Dataset) -> PriorShapes:
        return PriorShapes(dataset, self.region_of, 2 * self.features[1])

    def check(self, model: Any) -> None:
        super().check(model)
        if self.method.inputs_for(self.settings.model) != {"rgb"}:
            raise AssertionError("a mask head sees features of the image, so its inputs are {'rgb'}")

    def check_edge_cases(self) -> None:
        head, (channels, side) = self.build_method(2).eval(), self.features
        for regions in (0, 1):
            logits = head(torch.ones(regions, channels, side, side), torch.zeros(regions).long())
            shape, expected = tuple(logits["amodal"].shape), (regions, 2 * side, 2 * side)
            if shape != expected:
                raise AssertionError(f"{regions} region(s) gave logits of shape {shape}, not {expected}")
