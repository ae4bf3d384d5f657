"""PCNet-M's U-Net, and the names that its authors' checkpoints give to its tensors."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

INITIAL_SCALE = 0.02
AUTHORS_NAMES = {
    r"^inc\.conv\.conv\.": "down.0.",
    r"^down(\d)\.mpconv\.1\.conv\.": r"down.\1.",
    **{rf"^up{level + 1}\.conv\.conv\.": f"up.{level}." for level in range(4)},
    r"^outc\.conv\.": "out.",
}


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
    """Map (N, 2, S, S) masks to (N, 2, S, S) raw outputs. Each width after the first halves the size."""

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
        # Under BatchNorm, such small weights raise SGD's effective rate, which the authors' schedule needs.
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.xavier_normal_(layer.weight, gain=INITIAL_SCALE)
            elif isinstance(layer, nn.BatchNorm2d):
                nn.init.normal_(layer.weight, mean=1, std=INITIAL_SCALE)
        nn.init.zeros_(self.out.get_parameter("bias"))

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


def from_authors(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Rename the authors' tensors, and fold each inner convolution's bias into the BatchNorm after it."""
    renamed = {}
    for key, value in state.items():
        for theirs, ours in AUTHORS_NAMES.items():
            key = re.sub(theirs, ours, key)
        renamed[key] = value
    for key in list(renamed):
        if norm := re.fullmatch(r"(.+)\.(\d)\.running_mean", key):
            renamed[key] = renamed[key] - renamed.pop(f"{norm[1]}.{int(norm[2]) - 1}.bias", 0)
    return renamed
