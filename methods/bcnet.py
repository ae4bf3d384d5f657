"""BCNet has one layer for the occluder, and a second, which sees it, for the object behind."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amodalbench.nn.heads import (
    MaskPredictor,
    channels_last,
    conv_stack,
    deconv_relu,
    occluder_weights,
    region_losses,
)
from amodalbench.plugins import Amount, Count, MaskHead, MethodInfo


def boundary(masks: Tensor) -> Tensor:
    """Return dilation minus erosion of 0-or-1 floats (N, M, M). The box's edge is no boundary."""
    return dilated(masks) + dilated(1 - masks) - 1


def dilated(masks: Tensor) -> Tensor:
    """Grow 0-or-1 floats (N, M, M) by a 3×3 cross."""
    down = F.max_pool2d(masks, (3, 1), stride=1, padding=(1, 0))
    across = F.max_pool2d(masks, (1, 3), stride=1, padding=(0, 1))
    return torch.maximum(down, across)


class NonLocal(nn.Module):
    """The paper's graph convolution is residual self-attention over a region's pixels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query_key_value = nn.Linear(width, 3 * width, bias=False)
        self.output = nn.Linear(width, width, bias=False)
        self.norm = nn.BatchNorm2d(width, eps=1e-4)
        for projection in (*self.query_key_value.weight.chunk(3), self.output.weight):
            nn.init.kaiming_normal_(projection, mode="fan_out", nonlinearity="relu")

    def forward(self, features: Tensor) -> Tensor:
        if not len(features):  # fused attention on CUDA can't launch an empty batch
            return features
        tokens = features.flatten(2).mT[:, None]  # (N, one head, S·S, width)
        related = self.output(F.scaled_dot_product_attention(*self.query_key_value(tokens).chunk(3, -1)))
        return features + self.norm(related[:, 0].mT.reshape(features.shape))


class Layer(nn.Module):
    """Each of the two layers maps (N, C, S, S) to its features and to mask and boundary logits."""

    def __init__(self, in_channels: int, width: int, convs: int) -> None:
        super().__init__()
        before = (convs + 1) // 2
        self.trunk = nn.Sequential(
            conv_stack(in_channels, width, before), NonLocal(width), conv_stack(width, width, convs - before)
        )
        self.mask_deconv, self.mask = deconv_relu(width, width), MaskPredictor(width)
        self.boundary_deconv, self.boundary = deconv_relu(width, width), MaskPredictor(width)

    def forward(self, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = self.trunk(features)
        mask = self.mask(self.mask_deconv(features), labels)
        return features, mask, self.boundary(self.boundary_deconv(features), labels)


class BCNet(MaskHead):
    info = MethodInfo(
        name="bcnet",
        title="BCNet",
        version=2,
        citation="Ke, Tai and Tang. Deep Occlusion-Aware Instance Segmentation with Overlapping BiLayers. "
        "CVPR 2021.",
        inputs={"rgb"},
        config=Path(__file__).with_suffix(".yaml"),
    )
    targets = ("amodal", "occluder")

    def __init__(
        self,
        in_channels: int,
        width: Count = 256,
        convs: Count = 4,
        occluder_weight: Amount = 0.25,
        boundary_weight: Amount = 1.0,  # the authors halve a doubled cross-entropy
    ) -> None:
        super().__init__()
        self.occluder_weight, self.boundary_weight = occluder_weight, boundary_weight
        self.occluder = Layer(in_channels, width, convs)
        self.widen = nn.Identity() if width == in_channels else nn.Conv2d(width, in_channels, 1)
        self.amodal = Layer(in_channels, width, convs)

    def forward(self, features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        features = channels_last(features)
        front, occluder, occluder_boundary = self.occluder(features, labels)
        _, amodal, amodal_boundary = self.amodal(features + self.widen(front), labels)
        return {
            "amodal": amodal,
            "amodal_boundary": amodal_boundary,
            "occluder": occluder,
            "occluder_boundary": occluder_boundary,
        }

    def loss(self, features: Tensor, labels: Tensor, targets: dict[str, Tensor]) -> dict[str, Tensor]:
        logits = self(features, labels)
        losses = {}
        for name, mask_weight in (("amodal", 1.0), ("occluder", self.occluder_weight)):
            truth, edge = targets[name], f"{name}_boundary"
            share = occluder_weights(truth) if name == "occluder" else 1 / len(truth)
            losses[name] = mask_weight * (share * region_losses(logits[name], truth)).sum()
            losses[edge] = self.boundary_weight * (share * region_losses(logits[edge], boundary(truth))).sum()
        return losses
