"""The adapter that lets any mask head do completion."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from amodalbench.nn.fpn import CropEncoder
from amodalbench.plugins.completion import CompletionNetwork, Tensors
from amodalbench.plugins.head import MaskHead
from amodalbench.plugins.promises import batched
from amodalbench.settings import Backbone

FRAMES_AT_ONCE = 32


class HeadOnCrops(CompletionNetwork):
    """The region is the doubled visible box, encoded frame by frame. No amodal box or class is involved."""

    def __init__(self, head: MaskHead, backbone: Backbone, roi_size: int) -> None:
        super().__init__()
        self.encoder, self.head, self.roi_size = CropEncoder(backbone), head, roi_size
        self.info = head.info  # type: ignore[misc]
        needed = {"amodal", *head.targets}
        if "invisible" in needed:
            needed = needed - {"invisible"} | {"visible"}
        self.targets = tuple(sorted(needed))

    def load_pretrained(self) -> None:
        self.encoder.load_pretrained()
        self.head.load_pretrained()

    def regions(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        """Crops (N, 3, S, S) to features (N, C, roi_size, roi_size) and the one class's labels (N,)."""
        features = self.encoder(rgb)
        if features.shape[-2:] != (self.roi_size, self.roi_size):
            features = F.interpolate(features, self.roi_size, mode="bilinear")
        return features, torch.zeros(len(rgb), dtype=torch.long, device=rgb.device)

    def forward(self, clip: Tensors) -> Tensors:
        logits = self.head(*self.regions(clip["rgb"].flatten(0, 1)))
        return {name: value.unflatten(0, clip["rgb"].shape[:2]) for name, value in logits.items()}

    def loss(self, clip: Tensors, targets: Tensors) -> Tensors:
        labelled = targets["labelled"]
        truth = {name: targets[name][labelled] for name in self.targets}
        if "invisible" in self.head.targets:
            truth["invisible"] = (truth["amodal"] != truth["visible"]).float()
        return self.head.loss(*self.regions(clip["rgb"][labelled]), truth)

    @batched
    def infer(self, clip: Tensors, wanted: Sequence[str]) -> Tensors:
        parts = [self({"rgb": rgb}) for rgb in clip["rgb"].split(FRAMES_AT_ONCE, dim=1)]
        return {name: torch.cat([part[name] for part in parts], dim=1) for name in parts[0] if name in wanted}
