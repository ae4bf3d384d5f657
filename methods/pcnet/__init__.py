"""PCNet-M: amodal completion learnt from visible masks alone."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import cv2
import numpy as np
import torch
from msgspec import Meta
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from amodalbench.plugins import (
    Added,
    Amount,
    Arrays,
    BadInput,
    Box,
    CompletionNetwork,
    Count,
    Crop,
    Example,
    Input,
    Mask,
    MethodInfo,
    Patch,
    Scene,
    Shapes,
    Tensors,
    Track,
    flippable,
    patches_of,
    to_probabilities,
)

from .crops import Cropper, Step
from .erasing import erase, large_enough
from .ordering import Order, Pair, ancestors, close_gaps, recover_order
from .unet import UNet, from_authors

Probability = Annotated[float, Meta(ge=0, le=1)]
Threshold = Annotated[Probability, Shapes.PREDICTION]
Pixels = Annotated[int, Meta(ge=0, le=64), Shapes.PREDICTION, Added(0)]
PreciseCrops = Annotated[bool, Shapes.PREDICTION, Added(True)]
ClassNumbers = Annotated[tuple[Count, ...], Added(())]

PIXELS_PER_BATCH = 2**20  # of crops at test time, so that a crowded frame can't exhaust memory


class Seen(NamedTuple):
    """This is what the method knows of one object in one frame."""

    visible: Patch
    window: Box
    number: float  # of its class
    can_hide: bool


class PCNet(CompletionNetwork):
    """A clip holds `visible_mask`, scaled by the class's number, and `eraser`, each (B, T, 1, S, S)."""

    info = MethodInfo(
        name="pcnet",
        title="PCNet",
        version=2,
        citation="Zhan et al., Self-Supervised Scene De-occlusion, CVPR 2020",
        inputs=("visible_mask", "neighbours", "category"),
        config=Path(__file__).with_name("config.yaml"),
    )
    targets = ("visible",)

    def __init__(
        self,
        crop: Crop,
        widths: tuple[Count, ...] = (32, 64, 128, 256, 256),
        use_category: bool = True,
        eraser_in_front: Probability = 0.8,
        eraser_weight: Amount = 5.0,
        order_threshold: Threshold = 0.1,
        amodal_threshold: Threshold = 0.2,
        confine: Annotated[bool, Shapes.PREDICTION] = False,
        dilate_kernel: Pixels = 0,
        gap_radius: Pixels = 0,
        precise_crops: PreciseCrops = False,
        class_numbers: ClassNumbers = (),
        num_classes: int = 1,
    ) -> None:
        super().__init__()
        if not widths or crop.size < 2 ** (len(widths) - 1):
            raise BadInput(
                f"model.widths: needs 1 to {crop.size.bit_length()} levels at crop.size {crop.size}, "
                f"not {len(widths)}"
            )
        if use_category and class_numbers and len(class_numbers) != num_classes:
            raise BadInput(
                f"model.class_numbers: needs one for each of {num_classes} classes, not {len(class_numbers)}"
            )
        self.unet = UNet(widths)
        self.use_category, self.confine = use_category, confine
        self.eraser_in_front, self.eraser_weight = eraser_in_front, eraser_weight
        self.order_threshold, self.amodal_threshold = order_threshold, amodal_threshold
        self.dilate_kernel, self.gap_radius = dilate_kernel, gap_radius
        self.class_numbers, self.num_classes = class_numbers, num_classes
        self.cropper = Cropper(crop.size, precise_crops)
        self.batch_size = max(PIXELS_PER_BATCH // crop.size**2, 1)

    @classmethod
    def inputs_for(cls, options: Mapping[str, Any]) -> frozenset[Input]:
        inputs = super().inputs_for(options)
        return inputs if options.get("use_category", True) else inputs - {"category"}

    def convert_checkpoint(self, state: Mapping[str, Any]) -> Mapping[str, Any]:
        if "outc.conv.weight" not in state:
            return state
        if self.use_category and self.num_classes > 1 and not self.class_numbers:
            raise BadInput(
                "the authors' checkpoints don't say which class numbers they were trained with. For COCOA's, "
                "set model.use_category=false. For KINS's, set model.class_numbers to the KINS id of each of "
                f"the {self.num_classes} classes."
            )
        return {f"unet.{key}": value for key, value in from_authors(state).items()}

    def outputs(self, visible: Tensor, eraser: Tensor) -> Tensor:
        """Map two (N, 1, S, S) masks to the U-Net's (N, 2, S, S): the logits of background and object."""
        return self.unet(torch.cat([visible, eraser], dim=1))

    def logits(self, outputs: Tensor) -> Tensor:
        """Return the object's logits (N, S, S). Their sigmoid is the softmax over the two classes."""
        return outputs[:, 1] - outputs[:, 0]

    def pixel_loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        """Return each pixel's unweighted loss, (N, S, S)."""
        return F.binary_cross_entropy_with_logits(self.logits(outputs), truth, reduction="none")

    def forward(self, clip: Tensors) -> Tensors:
        outputs = self.outputs(clip["visible_mask"].flatten(0, 1), clip["eraser"].flatten(0, 1))
        return {"amodal": self.logits(outputs).unflatten(0, clip["eraser"].shape[:2])}

    def loss(self, clip: Tensors, targets: Tensors) -> Tensors:
        eraser = clip["eraser"].flatten(0, 1)
        outputs = self.outputs(clip["visible_mask"].flatten(0, 1), eraser).float()
        weights = 1 + (self.eraser_weight - 1) * eraser[:, 0]
        return {"completion": (weights * self.pixel_loss(outputs, targets["visible"].flatten(0, 1))).mean()}

    @flippable
    def training_pair(self, example: Example, crop: Crop, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        frames, draw = [], example.other_patch
        for visible in patches_of(example.visible):
            target, other = large_enough(visible, draw), large_enough(draw(), draw)
            frames.append(erase(target, other, crop.size, self.eraser_in_front, rng))
        left, eraser, whole = np.array(frames, np.float32).swapaxes(0, 1)
        left *= self._number(example.track)
        return {"visible_mask": left[:, None], "eraser": eraser[:, None]}, {"visible": whole}

    def complete_scene(self, scene: Scene) -> Iterator[tuple[int, int, Patch]]:
        """Order each frame's objects, then complete each under all its ancestors."""
        for time in range(len(scene)):
            tracks = scene.at(time)
            given = [self.seen(track) for track in tracks]
            closed = self._without_gaps(given)
            order = self.order(closed)
            for start in range(0, len(given), self.batch_size):
                batch = range(len(given))[start : start + self.batch_size]
                objects = [closed[i] if order[i].any() else given[i] for i in batch]
                occluders = [[closed[j].visible for j in ancestors(order, i)] for i in batch]
                for i, amodal in zip(batch, self._complete(objects, occluders), strict=True):
                    yield tracks[i].number, time, amodal

    def seen(self, track: Track) -> Seen:
        """Describe a track of one frame."""
        visible = track.visible_patch[0]
        return Seen(visible, self.cropper.window(visible), self._number(track), track.is_neighbour)

    def _without_gaps(self, objects: list[Seen]) -> list[Seen]:
        """Close the gaps between the objects that can hide others."""
        chosen = [i for i, each in enumerate(objects) if each.can_hide]
        closed = list(objects)
        for i, mask in zip(
            chosen, close_gaps([objects[i].visible for i in chosen], self.gap_radius), strict=True
        ):
            closed[i] = objects[i]._replace(visible=mask, window=self.cropper.window(mask))
        return closed

    def order(self, objects: Sequence[Seen]) -> Order:
        def growth(pairs: list[Pair]) -> list[float]:
            gains = []
            for start in range(0, len(pairs), self.batch_size):
                batch = pairs[start : start + self.batch_size]
                behind = [objects[i] for i, _ in batch]
                masks = self._input(behind, [[objects[j].visible] for _, j in batch], "order")
                gained = (self._probabilities(masks) > self.order_threshold) & (masks[:, 1] > 0)
                for each, pixels in zip(behind, gained, strict=True):
                    zoom = (each.window[2] - each.window[0]) / self.cropper.size
                    gains.append(int(np.count_nonzero(pixels)) * zoom**2)
            return gains

        return recover_order([each.visible for each in objects], growth, [each.can_hide for each in objects])

    def _complete(self, objects: list[Seen], occluders: list[list[Patch]]) -> list[Patch]:
        masks = [each.visible for each in objects]
        chosen = [i for i, above in enumerate(occluders) if above or not self.confine]
        if not chosen:
            return masks
        crops = self._input([objects[i] for i in chosen], [occluders[i] for i in chosen], "complete")
        for i, probabilities in zip(chosen, self._probabilities(crops), strict=True):
            visible, height, width = masks[i], masks[i].height, masks[i].width
            amodal = self.cropper.paste(
                probabilities, self.amodal_threshold, objects[i].window, height, width
            )
            if self.confine:
                hidden = amodal.pixels & _union(occluders[i], amodal.box)
                amodal = visible | Patch(hidden, amodal.box, height, width)
            masks[i] = amodal
        return masks

    def _input(self, objects: list[Seen], occluders: list[list[Patch]], step: Step) -> NDArray[np.float32]:
        """Crop each object and the union of its occluders, the eraser, to (N, 2, S, S).

        The eraser wins any overlap, as the two never overlapped in training.
        """
        crops = []
        for each, above in zip(objects, occluders, strict=True):
            visible = self.cropper.crop(each.visible.within(each.window), step)
            eraser = self.cropper.crop(_union(above, each.window), step)
            if self.dilate_kernel:
                kernel = np.ones((self.dilate_kernel, self.dilate_kernel), np.uint8)
                eraser = cv2.dilate(eraser.view(np.uint8), kernel).view(np.bool_)
            crops.append([(visible & ~eraser) * each.number, eraser])
        return np.array(crops, np.float32)

    @torch.no_grad()
    def _probabilities(self, masks: NDArray[np.float32]) -> NDArray[np.float32]:
        """Map `_input`'s crops to the objects' probabilities, (N, S, S)."""
        left, eraser = torch.from_numpy(masks).to(self.unet.out.weight.device).split(1, dim=1)
        return to_probabilities(self.logits(self.outputs(left, eraser)), self)

    def _number(self, track: Track) -> float:
        """Return the factor on a visible mask. Labels start from 0, which would blank it.

        A class that the network was not trained on gets the middle of the range that it knows.
        """
        if not self.use_category:
            return 1
        numbers = self.class_numbers or range(1, self.num_classes + 1)
        if track.category < self.num_classes:
            return numbers[track.category]
        return (min(numbers) + max(numbers)) / 2


def _union(masks: Sequence[Patch], window: Box) -> Mask:
    merged = np.zeros((window[3] - window[1], window[2] - window[0]), np.bool_)
    for mask in masks:
        if mask.meets(window):
            merged |= mask.within(window)
    return merged
