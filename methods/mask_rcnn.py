"""Train Mask R-CNN's head on amodal masks."""

from pathlib import Path

from torch import Tensor

from amodalbench.nn.heads import StandardHead
from amodalbench.plugins import Count, MaskHead, MethodInfo


class MaskRCNN(MaskHead):
    info = MethodInfo(
        name="mask-rcnn",
        title="Mask R-CNN",
        version=1,
        citation="He, Gkioxari, Dollár and Girshick. Mask R-CNN. ICCV 2017.",
        inputs={"rgb"},
        config=Path(__file__).with_suffix(".yaml"),
    )

    def __init__(self, in_channels: int, num_classes: int, width: Count = 256, convs: Count = 4) -> None:
        super().__init__()
        self.amodal = StandardHead(in_channels, width, convs, num_classes)

    def forward(self, features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {"amodal": self.amodal(features, labels)}
