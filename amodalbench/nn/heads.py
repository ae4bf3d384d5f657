"""Mask heads share these layers and losses.

N is regions, C channels, S the side of a region's features, and M = 2S the side of its masks.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def channels_last(features: Tensor) -> Tensor:
    """Put the values in the memory layout that narrow convolutions run fastest in, and then keep."""
    return features.contiguous(memory_format=torch.channels_last)


def conv_relu(in_channels: int, out_channels: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(in_channels, out_channels, 3, stride, padding=1)
    return nn.Sequential(_for_relu(conv), nn.ReLU(inplace=True))


def conv_stack(in_channels: int, width: int, depth: int) -> nn.Sequential:
    """Build `depth` 3×3 convolutions with ReLU, which keep the side."""
    return nn.Sequential(*(conv_relu(*pair) for pair in pairwise([in_channels] + [width] * depth)))


def deconv_relu(in_channels: int, out_channels: int) -> nn.Sequential:
    """Build a deconvolution with ReLU, which doubles the side."""
    deconv = nn.ConvTranspose2d(in_channels, out_channels, 2, stride=2)
    return nn.Sequential(_for_relu(deconv), nn.ReLU(inplace=True))


def _for_relu(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Module:
    """Initialise the layer as Detectron2 does."""
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


class MaskPredictor(nn.Module):
    """Applies the 1×1 convolution of each region's own class. With one class it ignores labels."""

    def __init__(self, channels: int, num_classes: int = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.001 * torch.randn(num_classes, channels))
        self.bias = nn.Parameter(torch.zeros(num_classes))

    def forward(self, pixels: Tensor, labels: Tensor) -> Tensor:
        """Map (N, C, M, M) and labels (N,) to logits (N, M, M)."""
        logits = F.linear(pixels.movedim(1, -1), self.weight, self.bias)  # (N, M, M, classes)
        if len(self.weight) == 1:
            return logits[..., 0]
        return logits.take_along_dim(labels[:, None, None, None], -1)[..., 0]


class StandardHead(nn.Module):
    """Mask R-CNN's head has 3×3 convolutions, a deconvolution, and a predictor for each class."""

    def __init__(self, in_channels: int, width: int, convs: int, num_classes: int) -> None:
        super().__init__()
        self.convs = conv_stack(in_channels, width, convs)
        self.deconv = deconv_relu(width, width)
        self.predictor = MaskPredictor(width, num_classes)

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        """Map (N, C, S, S) and labels (N,) to logits (N, M, M)."""
        return self.predictor(self.deconv(self.convs(channels_last(features))), labels)


def region_losses(logits: Tensor, truth: Tensor) -> Tensor:
    """Return each region's mean cross-entropy (N,), from logits and 0-or-1 floats (N, M, M)."""
    return F.binary_cross_entropy_with_logits(logits.float(), truth, reduction="none").mean((1, 2))


def occluder_weights(occluder: Tensor) -> Tensor:
    """Return weights (N,) for a loss on occluder targets (N, M, M), as BCNet and AISFormer sample regions.

    The K regions that have an occluder count once, and the batch's first K count once more. The weights sum
    to 1, or to 0 when K is 0. Weighting rather than indexing keeps every parameter in the graph for DDP.
    """
    present = occluder.flatten(1).any(1)
    first = torch.arange(len(present), device=present.device) < present.sum()
    counts = present.float() + first.float()
    return counts / counts.sum().clamp(min=1)
