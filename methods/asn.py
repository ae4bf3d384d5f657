"""ASN: the box and occlusion branches lend their view of the whole object to both mask heads."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amodalbench.nn.heads import StandardHead, channels_last, conv_relu, conv_stack, deconv_relu
from amodalbench.plugins import Amount, Count, MaskHead, MethodInfo


class Tower(nn.Module):
    """Maps (N, C, side, side) to (N, out_features). The mask heads read the output of `first` too."""

    def __init__(self, in_channels: int, side: int, width: int, convs: int, out_features: int) -> None:
        super().__init__()
        self.out_features = out_features
        self.first = conv_relu(in_channels, width)
        self.rest = nn.Sequential(
            conv_stack(width, width, convs - 1),
            nn.Flatten(),
            nn.Linear(width * side * side, out_features),
            nn.ReLU(inplace=True),
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.rest(self.first(channels_last(features)))


class CodedHead(nn.Module):
    """Applies the paper's multi-level coding, and then a standard head."""

    def __init__(self, in_channels: int, context: int, width: int, convs: int, num_classes: int) -> None:
        super().__init__()
        self.extract = nn.Sequential(
            conv_relu(context, width), deconv_relu(width, width), conv_relu(width, width)
        )
        self.combine = conv_stack(width + in_channels, width, 2)
        self.head = StandardHead(width, width, convs, num_classes)

    def forward(self, features: Tensor, context: Tensor, labels: Tensor) -> Tensor:
        """Map features (N, C, S, S) and both towers' features (N, context, S/2, S/2) to logits (N, M, M)."""
        return self.head(self.combine(torch.cat([self.extract(context), features], 1)), labels)


class ASN(MaskHead):
    info = MethodInfo(
        name="asn",
        title="ASN",
        version=1,
        citation="Qi, Jiang, Liu, Shen and Jia. Amodal Instance Segmentation with KINS Dataset. CVPR 2019.",
        inputs={"rgb"},
        config=Path(__file__).with_suffix(".yaml"),
    )
    targets = ("amodal", "visible", "invisible")
    box_tower: Tower

    def __init__(
        self,
        in_channels: int,
        roi_size: int,
        num_classes: int,
        width: Count = 256,
        convs: Count = 4,
        tower_width: Count = 256,
        tower_convs: Count = 4,
        tower_features: Count = 1024,
        occluded_weight: Amount = 8.0,
    ) -> None:
        super().__init__()
        self.occluded_weight = occluded_weight
        tower = (in_channels, roi_size // 2, tower_width, tower_convs, tower_features)
        self.box_tower = Tower(*tower)
        self.occlusion_tower = Tower(*tower)
        self.occlusion = nn.Linear(tower_features, 2)
        self.amodal = CodedHead(in_channels, 2 * tower_width, width, convs, num_classes)
        self.visible = CodedHead(in_channels, 2 * tower_width, width, convs, num_classes)

    def forward(self, features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return self._masks(features, labels)[0]

    def loss(self, features: Tensor, labels: Tensor, targets: dict[str, Tensor]) -> dict[str, Tensor]:
        logits, occlusion_features = self._masks(features, labels)
        losses = {name: F.binary_cross_entropy_with_logits(logits[name], targets[name]) for name in logits}
        verdict = self.occlusion(self.occlusion_tower.rest(occlusion_features)).float()
        occluded = targets["invisible"].flatten(1).any(1).long()
        weights = verdict.new_tensor([1.0, self.occluded_weight])
        return losses | {"occlusion": F.cross_entropy(verdict, occluded, weights)}

    def _masks(self, features: Tensor, labels: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """Return mask logits, and the occlusion tower's first features (N, tower_width, S/2, S/2)."""
        features = channels_last(features)
        # RoIAlign averages over bins, so averaging 2×2 of them stands in for a second, coarser RoIAlign.
        coarse = F.avg_pool2d(features, 2)
        occlusion = self.occlusion_tower.first(coarse)
        context = torch.cat([self.box_tower.first(coarse), occlusion], 1)
        amodal, visible = self.amodal(features, context, labels), self.visible(features, context, labels)
        return {"amodal": amodal, "visible": visible}, occlusion
