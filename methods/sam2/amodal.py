"""SAM 2.1 with a frozen encoder, and its decoder tuned to give whole objects. The recipe is our own.

A frame is encoded once. The decoder then sees those features in a window around one object, stretched to a
crop of side S, so an object has the same size there whatever its size in the frame. B, T and M are as in
`amodalbench.plugins.completion`.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import roi_align

from amodalbench.plugins import (
    Arrays,
    Box,
    CompletionNetwork,
    Crop,
    Input,
    Mask,
    MethodInfo,
    Patch,
    Shapes,
    Tensors,
    Track,
)

from .base import LEVELS, RELEASED, SamMethod

PROMPT_LOGIT = 10  # SAM takes a mask as logits, and its own code turns 0 and 1 into ∓10

_ENCODER = ("vision_encoder", "shared_image_embedding", "mask_decoder.conv_s0", "mask_decoder.conv_s1")
_BOX_PROMPT = ("shared_embedding", "point_embed", "not_a_point_embed", "no_mask_embed")
_UNUSED_HEADS = (
    "iou_prediction_head",
    "pred_obj_score_head",
    *(f"output_hypernetworks_mlps.{n}" for n in "123"),
)


class Sam2Amodal(SamMethod, CompletionNetwork):
    info = MethodInfo(
        name="sam2-amodal",
        title="Tuned SAM 2.1",
        version=1,
        citation="Our recipe on SAM 2.1 (Ravi et al. 2024), after an idea of SAMEO (Tai et al. 2025)",
        inputs=("rgb", "visible_box", "visible_mask"),
        pretrained=RELEASED,
        config=Path(__file__).with_name("amodal.yaml"),
    )

    def __init__(
        self,
        crop: Crop,
        size: Annotated[int, Shapes.PREDICTION] = 1024,
        train_size: int = 1024,
        mask_prompt: bool = True,
        margin: float = 2.0,
        tiny: bool = False,
    ) -> None:
        if any(side < 32 or side % 32 for side in (size, train_size, crop.size)) or crop.aspect != 1:
            raise ValueError("size, train_size and crop.size must be multiples of 32, and crop.aspect 1")
        if not margin >= 1:
            raise ValueError("margin must be at least 1")
        super().__init__(crop.size, tiny)
        self.size, self.train_size, self.side = size, train_size, crop.size
        self.mask_prompt, self.margin = mask_prompt, margin
        # Otherwise an unsure mask would give way to one of the three others, which are not tuned.
        self.sam.mask_decoder.dynamic_multimask_via_stability = False
        prompts = _BOX_PROMPT if mask_prompt else (*_BOX_PROMPT, "mask_embed")
        self.frozen = (
            *(f"sam.{name}" for name in _ENCODER),
            *(f"sam.prompt_encoder.{name}" for name in prompts),
            *(f"sam.mask_decoder.{name}" for name in _UNUSED_HEADS),
        )

    @classmethod
    def inputs_for(cls, options: Mapping[str, Any]) -> frozenset[Input]:
        return frozenset(name for name in cls.info.inputs if name != "visible_mask" or options["mask_prompt"])

    def encode_frame(self, rgb: NDArray[np.uint8]) -> Tensors:
        features = self.encode(rgb, self.train_size if self.training else self.size)
        return {name: each.half() for name, each in features.items()}

    def windows(self, track: Track) -> list[Box]:
        """Use squares, since the box of a visible sliver says little about the object's shape."""
        windows = []
        for x0, y0, x1, y1 in track.visible_box:
            side = round(self.margin * max(x1 - x0, y1 - y0))
            left, top = (x0 + x1 - side) // 2, (y0 + y1 - side) // 2
            windows.append((left, top, left + side, top + side))
        return windows

    def prepare(self, track: Track, windows: Sequence[Box], crop: Crop) -> Arrays:
        """Add `window` (T, 4), as shares of the frame's width and height."""
        shares = np.divide(windows, (track.width, track.height) * 2, dtype=np.float32)
        return {**super().prepare(track, windows, crop), "window": shares}

    def forward(self, clip: Tensors) -> Tensors:
        windows = clip["window"].flatten(0, 1)
        features = {
            name: cut_windows(clip[name].flatten(0, 1), windows, self.side // stride)
            for name, stride in LEVELS.items()
        }
        masks = None
        if self.mask_prompt:
            masks = PROMPT_LOGIT * (2 * F.avg_pool2d(clip["visible_mask"].flatten(0, 1), 4) - 1)
        logits = self.decode(features, clip["visible_box"].reshape(-1, 1, 4), masks)
        return {"amodal": logits[:, 0].unflatten(0, clip["window"].shape[:2])}

    def loss(self, clip: Tensors, targets: Tensors) -> Tensors:
        truth, labelled = targets["amodal"], targets["labelled"]
        logits = F.interpolate(self(clip)["amodal"].float(), truth.shape[-2:], mode="bilinear")
        logits, truth = logits[labelled], truth[labelled]
        return {
            "pixels": F.binary_cross_entropy_with_logits(logits, truth),
            "dice": _dice_loss(logits.sigmoid(), truth),
        }

    def predict(self, track: Track, crop: Crop, wanted: Sequence[str]) -> Iterator[dict[str, Mask | Patch]]:
        """Keep a given visible mask whole, at the frame's resolution."""
        for time, masks in enumerate(super().predict(track, crop, wanted)):
            yield (
                {"amodal": Patch.of(masks["amodal"]) | track.visible_patch[time]}
                if self.mask_prompt
                else masks
            )


def cut_windows(maps: Tensor, windows: Tensor, side: int) -> Tensor:
    """Cut one window from each of N square maps, to (N, C, side, side). Outside the frame is zero."""
    numbers = torch.arange(len(windows), device=windows.device)[:, None]
    return roi_align(maps.float(), torch.cat([numbers, windows], 1), side, maps.shape[-1], aligned=True)


def _dice_loss(probabilities: Tensor, truth: Tensor) -> Tensor:
    """Average the Dice loss over N masks (N, M, M). The slack keeps it defined where both are empty."""
    slack = 0.002  # as a share of the window
    shared, total = (probabilities * truth).mean((1, 2)), (probabilities + truth).mean((1, 2))
    return (1 - (2 * shared + slack) / (total + slack)).mean()
