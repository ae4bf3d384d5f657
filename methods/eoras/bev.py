"""The bird's-eye-view (BEV) translation network: equations 2 and 3 of the paper."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amodalbench.nn.fpn import normalise_in_parts


class BevTranslator(nn.Module):
    """Sample front-view features into a volume, fold its heights into channels, and shrink it four times.

    N is frames, C channels, and `grid` (N, heights, cells, cells, 2) is `geometry.project`'s result.
    """

    def __init__(self, channels: int, heights: int, width: int, align_corners: bool) -> None:
        super().__init__()
        self.heights, self.align_corners = heights, align_corners
        self.convs, self.norms = nn.ModuleList(), nn.ModuleList()
        for before, after in ((channels * heights, width), (width, channels)):
            self.convs.append(nn.Conv2d(before, after, 1))
            self.convs.extend(nn.Conv2d(after, after, 3, stride, padding=1) for stride in (1, 2))
            self.norms.extend(nn.BatchNorm2d(after) for _ in range(3))

    def volume(self, features: Tensor, grid: Tensor) -> Tensor:
        """Sample (N, C, G, G) into (N, C·heights, cells, cells), channel-major. Outside the crop is zero."""
        sampled = F.grid_sample(features, grid.flatten(1, 2), align_corners=self.align_corners)
        return sampled.unflatten(2, (self.heights, -1)).flatten(1, 2)

    def sees_nothing(self, features: Tensor, grid: Tensor) -> bool:
        """Say whether every cell samples zeros, as with the authors' KITTI camera."""
        ones = torch.ones(len(grid), 1, *features.shape[-2:], device=grid.device)
        return not self.volume(ones, grid).any()

    def compress(self, maps: Tensor, parts: int = 1) -> Tensor:
        """Run everything after the first convolution."""
        for position, (conv, norm) in enumerate(zip(self.convs, self.norms, strict=True)):
            maps = conv(maps) if position else maps.contiguous(memory_format=torch.channels_last)
            maps = F.leaky_relu(normalise_in_parts(norm, maps, parts))
        return maps

    def forward(self, features: Tensor, grid: Tensor, parts: int = 1) -> Tensor:
        """Map (N, C, G, G) to (N, C, cells/4, cells/4). BatchNorm sees the batch in `parts` runs."""
        first, grid = cast(nn.Conv2d, self.convs[0]), grid.to(features.device)
        # Sampling is linear, so the 1×1 convolution can come first, on G² positions instead of cells².
        # If it adds channels, that is a poor trade in training, where sampling's gradient is a slow scatter.
        if self.training and first.out_channels > features.shape[1]:
            return self.compress(first(self.volume(features, grid)), parts)
        maps = cast(Tensor, first.bias)[:, None, None]
        for height, weight in enumerate(first.weight.unflatten(1, (-1, self.heights)).unbind(2)):
            mixed = F.conv2d(features, weight)
            maps = maps + F.grid_sample(mixed, grid[:, height], align_corners=self.align_corners)
        return self.compress(maps, parts)
