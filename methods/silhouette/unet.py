"""A plain U-Net. B is clips, T frames, C channels and S the side of a crop."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=(kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class UNet(nn.Module):
    """Each level halves the side, the first one too, so the last layer gives 2 × 2 logits for each cell."""

    def __init__(self, channels: int, outputs: int, widths: Sequence[int], span: int) -> None:
        super().__init__()
        self.span = span
        steps = list(pairwise(widths))
        self.halve = nn.ModuleList([layer(channels, widths[0], 4, 2), *(layer(a, b, 3, 2) for a, b in steps)])
        self.encode = nn.ModuleList(layer(width, width) for width in widths)
        self.recall = nn.ModuleList(layer(2 * b, b, 1) for _, b in steps if span)
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in steps)
        self.decode = nn.ModuleList(layer(a, a) for a, _ in steps)
        self.out = nn.Conv2d(widths[0], 4 * outputs, 3, padding=1)

    def forward(self, clip: Tensor) -> Tensor:
        """(B, T, C, S, S) to logits (B, T, outputs, S, S)."""
        x = clip.flatten(0, 1).contiguous(memory_format=torch.channels_last)  # a CPU's fast layout
        skips = []
        for level, (halve, encode) in enumerate(zip(self.halve, self.encode, strict=True)):
            x = halve(x)
            if self.span and level:
                x = x + self.recall[level - 1](torch.cat([x, self.over_time(x, clip.shape[1])], 1))
            x = x + encode(x)
            skips.append(x)
        for level in reversed(range(len(self.decode))):
            x = skips[level] + F.interpolate(self.narrow[level](x), scale_factor=2)
            x = x + self.decode[level](x)
        return F.pixel_shuffle(self.out(x), 2).unflatten(0, clip.shape[:2])

    def over_time(self, x: Tensor, frames: int) -> Tensor:
        """For each frame of (B × T, C, h, w), the mean of the frames within `span` of it."""
        times = torch.arange(frames, device=x.device)
        weights = F.normalize(((times - times[:, None]).abs() <= self.span).float(), p=1).to(x.dtype)
        cells = x.permute(0, 2, 3, 1)
        means = weights @ cells.reshape(len(x) // frames, frames, -1)
        return means.view(cells.shape).permute(0, 3, 1, 2)
