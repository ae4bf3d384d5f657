"""This reconstruction of APSNet's amodal instance head has five heads that pass their features on."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional as F

from amodalbench.nn.heads import MaskPredictor, channels_last, deconv_relu
from amodalbench.plugins import Count, MaskHead, MethodInfo


def separable_stack(*channels: int) -> nn.Sequential:
    """Build depthwise-separable 3×3 convolutions with ReLU, through these channel counts."""
    layers = nn.Sequential()
    for before, after in pairwise(channels):
        depthwise = nn.Conv2d(before, before, 3, padding=1, groups=before, bias=False)
        pointwise = nn.Conv2d(before, after, 1)
        # Each pair keeps the variance, since the longest path has 21 of them and no normalisation.
        nn.init.kaiming_normal_(depthwise.weight, nonlinearity="linear")
        nn.init.kaiming_normal_(pointwise.weight, nonlinearity="relu")
        layers.extend([depthwise, pointwise, nn.ReLU(inplace=True)])
    return layers


class SeparableHead(nn.Module):
    """Maps (N, C, S, S) to its features (N, width, S, S) and its logits (N, M, M)."""

    def __init__(self, in_channels: int, width: int, convs: int, num_classes: int) -> None:
        super().__init__()
        self.convs = separable_stack(in_channels, *[width] * convs)
        self.deconv = deconv_relu(width, width)
        self.predictor = MaskPredictor(width, num_classes)

    def forward(self, inputs: list[Tensor], labels: Tensor) -> tuple[Tensor, Tensor]:
        features = self.convs(torch.cat(inputs, 1))
        return features, self.predictor(self.deconv(features), labels)


class APSNet(MaskHead):
    info = MethodInfo(
        name="apsnet",
        title="APSNet",
        version=1,
        citation="Mohan and Valada. Amodal Panoptic Segmentation. CVPR 2022.",
        inputs={"rgb"},
        reconstruction=True,
        config=Path(__file__).with_suffix(".yaml"),
    )
    targets = ("amodal", "visible", "invisible", "occluder")

    def __init__(
        self, in_channels: int, num_classes: int, width: Annotated[int, Meta(ge=4)] = 256, convs: Count = 4
    ) -> None:
        super().__init__()
        sizes = (width, convs, num_classes)
        self.occluder = SeparableHead(in_channels, *sizes)
        self.first_visible = SeparableHead(in_channels, *sizes)
        self.invisible = SeparableHead(2 * width + in_channels, *sizes)
        self.bottleneck = separable_stack(3 * width, width, width // 2, width // 4, width // 2, width)
        self.amodal = SeparableHead(width + in_channels, *sizes)
        self.visible = SeparableHead(2 * width, *sizes)

    def forward(self, features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        features, logits = channels_last(features), {}
        occluder, logits["occluder"] = self.occluder([features], labels)
        visible, logits["first_visible"] = self.first_visible([features], labels)
        invisible, logits["invisible"] = self.invisible([occluder, visible, features], labels)
        occlusion = self.bottleneck(torch.cat([occluder, visible, invisible], 1))
        amodal, logits["amodal"] = self.amodal([occlusion, features], labels)
        _, logits["visible"] = self.visible([visible, amodal], labels)
        return logits

    def loss(self, features: Tensor, labels: Tensor, targets: dict[str, Tensor]) -> dict[str, Tensor]:
        return {
            name: F.binary_cross_entropy_with_logits(logits, targets[name.removeprefix("first_")])
            for name, logits in self(features, labels).items()
        }
