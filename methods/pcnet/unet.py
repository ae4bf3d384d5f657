"""PCNet-M's U-Net."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def _block(in_channels: int, out_channels: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels in (in_channels, out_channels):
        layers += [
            nn.Conv2d(channels, out_channels, 3, padding=1, bias=False),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(inplace=True),
        ]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """(N, 2, S, S) masks to (N, 2, S, S) raw outputs. Each of `widths` after the first halves the size."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.down = nn.ModuleList(_block(a, b) for a, b in pairwise([2, *widths]))
        self.up = nn.ModuleList()
        channels = widths[-1]
        for level in reversed(range(len(widths) - 1)):
            narrower = widths[max(level - 1, 0)]
            self.up.append(_block(channels + widths[level], narrower))
            channels = narrower
        self.out = nn.Conv2d(channels, 2, 1)

    def forward(self, masks: Tensor) -> Tensor:
        # Pooling and narrow convolutions are much faster on a CPU with the channels last.
        x = masks.contiguous(memory_format=torch.channels_last)
        skips: list[Tensor] = []
        for block in self.down:
            x = block(F.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for block, skip in zip(self.up, reversed(skips[:-1]), strict=True):
            x = F.interpolate(x, skip.shape[-2:], mode="bilinear", align_corners=True)
            x = block(torch.cat([skip, x], dim=1))
        return self.out(x)
