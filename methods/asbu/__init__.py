"""ASBU: PCNet that says how unsure it is of each pixel, and can be shown only the occlusion boundary."""

from pathlib import Path
from typing import Annotated

from torch import Tensor
from torch.nn import functional as F

from amodalbench.plugins import Added, Amount, BadInput, Count, Crop, MethodInfo, Shapes

from ..pcnet import ClassNumbers, PCNet, Pixels, PreciseCrops, Probability, Threshold


class ASBU(PCNet):
    """The U-Net's two outputs are the logit of the mean μ, and the uncertainty σ before its softplus."""

    info = MethodInfo(
        name="asbu",
        title="ASBU",
        version=2,
        citation="Nguyen and Todorovic, A Weakly Supervised Amodal Segmenter with Boundary Uncertainty "
        "Estimation, ICCV 2021",
        inputs=PCNet.info.inputs,
        config=Path(__file__).with_name("config.yaml"),
    )

    def __init__(
        self,
        crop: Crop,
        widths: tuple[Count, ...] = (32, 64, 128, 256, 256),
        use_category: bool = True,
        eraser_in_front: Probability = 0.8,
        eraser_weight: Amount = 5.0,
        order_threshold: Threshold = 0.4,
        amodal_threshold: Threshold = 0.3,
        confine: Annotated[bool, Shapes.PREDICTION] = False,
        boundary: bool = False,
        boundary_kernel: int = 5,
        dilate_kernel: Pixels = 0,
        gap_radius: Pixels = 0,
        precise_crops: PreciseCrops = False,
        class_numbers: ClassNumbers = (),
        min_sigma: Annotated[Amount, Added(1e-2)] = 1e-6,
        num_classes: int = 1,
    ) -> None:
        super().__init__(
            crop,
            widths,
            use_category,
            eraser_in_front,
            eraser_weight,
            order_threshold,
            amodal_threshold,
            confine,
            dilate_kernel,
            gap_radius,
            precise_crops,
            class_numbers,
            num_classes,
        )
        if boundary_kernel < 3 or boundary_kernel % 2 == 0:
            raise BadInput(f"model.boundary_kernel: must be odd and at least 3, not {boundary_kernel}")
        self.boundary, self.boundary_kernel = boundary, boundary_kernel
        self.min_sigma = min_sigma  # the loss drives σ to zero wherever the mean is right, and divides by it

    def outputs(self, visible: Tensor, eraser: Tensor) -> Tensor:
        if self.boundary:
            eraser = occlusion_boundary(visible, eraser, self.boundary_kernel)
        return super().outputs(visible, eraser)

    def logits(self, outputs: Tensor) -> Tensor:
        return outputs[:, 0]

    def pixel_loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        mean, sigma = outputs[:, 0].sigmoid(), F.softplus(outputs[:, 1]) + self.min_sigma
        return (((truth - mean) / sigma) ** 2 + sigma**2) / 2


def occlusion_boundary(visible: Tensor, eraser: Tensor, kernel: int) -> Tensor:
    """Mark with 1 where the dilations of two (N, 1, S, S) masks meet."""
    near_visible, near_eraser = (F.max_pool2d(mask, kernel, 1, kernel // 2) > 0 for mask in (visible, eraser))
    return (near_visible & near_eraser).to(eraser.dtype)
