"""ORCNN ties an amodal and a visible head together by a loss on their difference."""

from pathlib import Path

from torch import Tensor

from amodalbench.nn.heads import StandardHead
from amodalbench.plugins import Count, MaskHead, MethodInfo


class ORCNN(MaskHead):
    info = MethodInfo(
        name="orcnn",
        title="ORCNN",
        version=1,
        citation="Follmann, König, Härtinger, Klostermann and Böttger. Learning to See the Invisible: "
        "End-to-End Trainable Amodal Instance Segmentation. WACV 2019.",
        inputs={"rgb"},
        config=Path(__file__).with_suffix(".yaml"),
    )
    targets = ("amodal", "visible", "invisible")

    def __init__(self, in_channels: int, num_classes: int, width: Count = 256, convs: Count = 4) -> None:
        super().__init__()
        self.amodal = StandardHead(in_channels, width, convs, num_classes)
        self.visible = StandardHead(in_channels, width, convs, num_classes)

    def forward(self, features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        amodal, visible = self.amodal(features, labels), self.visible(features, labels)
        # Without the ReLU, a background pixel's negative visible logit would count as evidence of occlusion.
        return {"amodal": amodal, "visible": visible, "invisible": amodal - visible.relu()}
