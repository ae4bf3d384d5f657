"""What a mask head's two adapters share."""

from functools import cached_property
from typing import Any

import torch

from amodalbench.data.schema import Dataset
from amodalbench.plugins.head import MaskHead
from amodalbench.tasks.adapter import Adapter, unread_in
from amodalbench.tasks.prior import PriorShapes


class HeadAdapter(Adapter):
    kind = MaskHead
    config_group = "heads"
    targets = ("amodal", "visible", "invisible", "occluder")

    @property
    def features(self) -> tuple[int, int]:
        """C and S of a region's features."""
        raise NotImplementedError

    def build_method(self, num_classes: int) -> MaskHead:
        channels, side = self.features
        return self.construct(num_classes=num_classes, in_channels=channels, roi_size=side)

    @cached_property
    def _has_prior(self) -> bool:
        with torch.random.fork_rng([]):  # planning must not move the caller's random numbers
            return self.build_method(1).prior is not None

    def unread(self) -> set[str]:
        return super().unread() | (unread_in("prior", self.settings.prior) if self._has_prior else {"prior"})

    def prior_shapes(self, dataset: Dataset) -> PriorShapes:
        return PriorShapes(dataset, self.task, 2 * self.features[1])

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
