"""This ResNet and feature pyramid encode crops, under the parameter names of EoRaS's checkpoints."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.resnet import Bottleneck

from amodalbench.errors import BadInput
from amodalbench.nn.pretrained import read_weights
from amodalbench.settings import Backbone

STRIDE = 8


def normalise_in_parts(norm: nn.Module, maps: Tensor, parts: int) -> Tensor:
    """Apply a BatchNorm to `parts` equal runs of (N, C, H, W) in turn, so each has its own statistics."""
    if parts == 1 or not norm.training:
        return norm(maps)
    return torch.cat([norm(part) for part in maps.chunk(parts)])


class CropEncoder(nn.Module):
    """Runs bottleneck stages with GroupNorm, and then a top-down pyramid as far as stride 8."""

    def __init__(self, backbone: Backbone, in_channels: int = 3) -> None:
        super().__init__()
        if not 2 <= len(backbone.blocks) <= 4:
            raise BadInput(f"backbone.blocks: expected 2 to 4 stages, got {len(backbone.blocks)}")
        if backbone.width % backbone.groups:
            raise BadInput(f"backbone.groups: {backbone.groups} doesn't divide the width {backbone.width}")
        self.backbone = backbone
        self.conv1 = nn.Conv2d(in_channels, backbone.width, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(backbone.width)

        def norm(channels: int) -> nn.GroupNorm:
            return nn.GroupNorm(backbone.groups, channels)

        stages, channels = len(backbone.blocks), backbone.width
        for stage, count in enumerate(backbone.blocks, 1):
            width, stride = backbone.width * 2 ** (stage - 1), 1 if stage == 1 else 2
            shortcut = nn.Sequential(nn.Conv2d(channels, 4 * width, 1, stride, bias=False), norm(4 * width))
            blocks = [Bottleneck(channels, width, stride, shortcut, norm_layer=norm)]
            channels = 4 * width
            blocks += [Bottleneck(channels, width, norm_layer=norm) for _ in range(count - 1)]
            for block in blocks:
                # Each block starts as its shortcut, which speeds up training from scratch.
                nn.init.zeros_(block.bn3.weight)
            self.add_module(f"layer{stage}", nn.Sequential(*blocks))
            if stage > 1:  # the pyramid's layers are numbered from the top
                self.add_module(f"latlayer{stages - stage + 1}", nn.Conv2d(channels, backbone.channels, 1))
        for level in range(1, stages - 1):
            self.add_module(f"toplayer{level}", nn.Conv2d(backbone.channels, backbone.channels, 3, padding=1))

    def forward(self, crops: Tensor, parts: int = 1) -> Tensor:
        """Map crops (N, in_channels, S, S) in 0..1 to features (N, backbone.channels, S/8, S/8), rounded up.

        The stem's BatchNorm sees the batch in `parts` equal runs.
        """
        # Pooling is several times faster channels-last, on a CPU above all.
        maps = self.conv1(crops.contiguous(memory_format=torch.channels_last))
        maps = F.relu(F.max_pool2d(normalise_in_parts(self.bn1, maps, parts), 3, stride=2, padding=1))
        stages = []
        for stage in range(1, len(self.backbone.blocks) + 1):
            maps = self.get_submodule(f"layer{stage}")(maps)
            stages.append(maps)
        features = self.get_submodule("latlayer1")(stages[-1])
        for level, maps in enumerate(reversed(stages[1:-1]), 1):
            lateral = self.get_submodule(f"latlayer{level + 1}")(maps)
            merged = F.interpolate(features, lateral.shape[-2:], mode="bilinear") + lateral
            features = self.get_submodule(f"toplayer{level}")(merged)
        return features

    def load_pretrained(self) -> None:
        """Fill the ResNet from `backbone.pretrained`. GroupNorm takes BatchNorm's scales and biases."""
        source = self.backbone.pretrained
        if source is None:
            return
        weights = read_weights(source)
        for key, own in self.state_dict().items():
            if key.startswith(("latlayer", "toplayer")) or key.endswith("num_batches_tracked"):
                continue
            if key == "conv1.weight" and self.conv1.in_channels != 3:
                continue  # as in the authors' code, a stem with other inputs starts at random
            if key not in weights or weights[key].shape != own.shape:
                raise BadInput(
                    f"{source}: no tensor {key} of shape {tuple(own.shape)}; "
                    "backbone.pretrained must name a ResNet that fits backbone.blocks and backbone.width"
                )
            own.copy_(weights[key])
