"""PCNet-M: amodal completion learnt from visible masks alone."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from msgspec import Meta
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from amodalbench.plugins import (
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
    crop_mask,
    flippable,
    patches_of,
    to_probabilities,
)

from .erasing import erase, square
from .ordering import Order, Pair, ancestors, recover_order
from .unet import UNet

Probability = Annotated[float, Meta(ge=0, le=1)]
Threshold = Annotated[Probability, Shapes.PREDICTION]

PIXELS_PER_BATCH = 2**20  # of crops at test time, so that a crowded frame can't exhaust memory


class Seen(NamedTuple):
    """One object in one frame."""

    visible: Patch
    window: Box
    crop: Mask  # (S, S): the visible mask in the window
    number: float  # of its class
    can_hide: bool


class PCNet(CompletionNetwork):
    """A clip holds `visible_mask`, scaled by the class's number, and `eraser`, each (B, T, 1, S, S)."""

    info = MethodInfo(
        name="pcnet",
        title="PCNet",
        version=1,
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
        num_classes: int = 1,
    ) -> None:
        super().__init__()
        if not widths or crop.size < 2 ** (len(widths) - 1):
            raise BadInput(
                f"model.widths: needs 1 to {crop.size.bit_length()} levels at crop.size {crop.size}, "
                f"not {len(widths)}"
            )
        self.unet = UNet(widths)
        self.use_category, self.confine = use_category, confine
        self.eraser_in_front, self.eraser_weight = eraser_in_front, eraser_weight
        self.order_threshold, self.amodal_threshold = order_threshold, amodal_threshold
        self.num_classes, self.size = num_classes, (crop.size, crop.size)
        self.batch_size = max(PIXELS_PER_BATCH // crop.size**2, 1)

    @classmethod
    def inputs_for(cls, options: Mapping[str, Any]) -> frozenset[Input]:
        inputs = super().inputs_for(options)
        return inputs if options.get("use_category", True) else inputs - {"category"}

    def outputs(self, visible: Tensor, eraser: Tensor) -> Tensor:
        """Two (N, 1, S, S) masks to the U-Net's (N, 2, S, S): the logits of background and object."""
        return self.unet(torch.cat([visible, eraser], dim=1))

    def logits(self, outputs: Tensor) -> Tensor:
        """The object's logits (N, S, S). Their sigmoid is the softmax over the two classes."""
        return outputs[:, 1] - outputs[:, 0]

    def pixel_loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        """(N, S, S), unweighted."""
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
        frames = [
            erase(visible, example.other_patch(), crop.size, self.eraser_in_front, rng)
            for visible in patches_of(example.visible)
        ]
        left, eraser, whole = np.array(frames, np.float32).swapaxes(0, 1)
        left *= self._number(example.track)
        return {"visible_mask": left[:, None], "eraser": eraser[:, None]}, {"visible": whole}

    def complete_scene(self, scene: Scene) -> Iterator[tuple[int, int, Patch]]:
        """Order each frame's objects, then complete each under all its ancestors."""
        for time in range(len(scene)):
            tracks = scene.at(time)
            objects = [self.seen(track) for track in tracks]
            order = self.order(objects)
            for start in range(0, len(objects), self.batch_size):
                batch = range(len(objects))[start : start + self.batch_size]
                occluders = [[objects[j].visible for j in ancestors(order, i)] for i in batch]
                for i, amodal in zip(
                    batch, self._complete([objects[i] for i in batch], occluders), strict=True
                ):
                    yield tracks[i].number, time, amodal

    def seen(self, track: Track) -> Seen:
        """Of a track of one frame."""
        window = square(visible := track.visible_patch[0])
        return Seen(visible, window, visible.crop(window, self.size), self._number(track), track.is_neighbour)

    def order(self, objects: Sequence[Seen]) -> Order:
        def growth(pairs: list[Pair]) -> list[float]:
            gains = []
            for start in range(0, len(pairs), self.batch_size):
                batch = [(objects[i], objects[j]) for i, j in pairs[start : start + self.batch_size]]
                erasers = np.stack([other.visible.crop(each.window, self.size) for each, other in batch])
                grown = self._probabilities([each for each, _ in batch], erasers) > self.order_threshold
                for (each, _), gained in zip(batch, grown & erasers, strict=True):
                    zoom = (each.window[2] - each.window[0]) / self.size[0]
                    gains.append(int(np.count_nonzero(gained)) * zoom**2)
            return gains

        return recover_order([each.visible for each in objects], growth, [each.can_hide for each in objects])

    def _complete(self, objects: list[Seen], occluders: list[list[Patch]]) -> list[Patch]:
        masks = [each.visible for each in objects]
        chosen = [i for i, above in enumerate(occluders) if above or not self.confine]
        if not chosen:
            return masks
        erasers = [_union(occluders[i], objects[i].window) for i in chosen]
        crops = np.stack([crop_mask(each, (0, 0, *each.shape), self.size) for each in erasers])  # type: ignore[arg-type]
        for i, map_ in zip(chosen, self._probabilities([objects[i] for i in chosen], crops), strict=True):
            visible, height, width = masks[i], masks[i].height, masks[i].width
            masks[i] = amodal = Patch.pasted(map_, objects[i].window, height, width, self.amodal_threshold)
            if self.confine:
                hidden = amodal.pixels & _union(occluders[i], amodal.box)
                masks[i] = visible | Patch(hidden, amodal.box, height, width)
        return masks

    @torch.no_grad()
    def _probabilities(self, objects: Sequence[Seen], erasers: Mask) -> NDArray[np.float32]:
        """Complete under (N, S, S) erasers. They win any overlap, as masks never overlapped in training."""
        visible = np.stack([each.crop for each in objects])
        numbers = np.array([each.number for each in objects], np.float32)
        masks = np.stack([(visible & ~erasers) * numbers[:, None, None], erasers], axis=1)
        left, eraser = torch.from_numpy(masks).to(self.unet.out.weight.device).split(1, dim=1)
        return to_probabilities(self.logits(self.outputs(left, eraser)), self)

    def _number(self, track: Track) -> float:
        """What a visible mask is multiplied by. Labels start from 0, which would blank it.

        A class that it was not trained on gets the middle of the range that it knows.
        """
        if not self.use_category:
            return 1
        return track.category + 1 if track.category < self.num_classes else (self.num_classes + 1) / 2


def _union(masks: Sequence[Patch], window: Box) -> Mask:
    merged = np.zeros((window[3] - window[1], window[2] - window[0]), np.bool_)
    for mask in masks:
        if mask.meets(window):
            merged |= mask.within(window)
    return merged
