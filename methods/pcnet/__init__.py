"""PCNet-M: amodal completion learnt from visible masks alone."""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from msgspec import Meta
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from amodalbench.errors import BadInput
from amodalbench.masks.crop import crop_mask, paste
from amodalbench.masks.rle import Mask
from amodalbench.plugins import CompletionNetwork, Crop, Example, Input, MethodInfo, Neighbour, Shapes, Track
from amodalbench.plugins.completion import Arrays, Tensors
from amodalbench.plugins.outputs import to_probabilities
from amodalbench.settings import Amount, Count

from .erasing import erase, square
from .ordering import Order, Pair, ancestors, recover_order
from .unet import UNet

Probability = Annotated[float, Meta(ge=0, le=1)]
Threshold = Annotated[Probability, Shapes.PREDICTION]

FRAMES_REMEMBERED = 8192
PIXELS_PER_BATCH = 2**20  # of crops at test time, so that a crowded frame can't exhaust memory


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
        self._orders: dict[bytes, Order] = {}
        self._orders_made_by: object = None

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

    def training_pair(self, example: Example, crop: Crop, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        frames = [
            erase(visible, example.other_visible(), crop.size, self.eraser_in_front, rng)
            for visible in example.visible
        ]
        left, eraser, whole = np.array(frames, np.float32).swapaxes(0, 1)
        left *= self._number(self._category(example.track))
        return {"visible_mask": left[:, None], "eraser": eraser[:, None]}, {"visible": whole}

    def predict(self, track: Track, crop: Crop, wanted: Sequence[str]) -> Iterator[dict[str, Mask]]:
        self._forget_stale_orders(crop)
        category = self._category(track)
        for visible, neighbours in zip(track.visible_mask, track.neighbours, strict=True):
            this = Neighbour(visible, category)
            eraser = np.zeros_like(visible)
            for occluder in self._occluders(this, neighbours, crop.size):
                eraser |= occluder.visible_mask
            yield {"amodal": self._complete(this, eraser, crop.size)}

    def order(self, objects: Sequence[Neighbour], size: int) -> Order:
        """Recover the occlusion order of a frame's objects, from crops of this size."""
        masks = [each.visible_mask for each in objects]
        windows = [square(mask) for mask in masks]
        crops = [crop_mask(mask, window, (size, size)) for mask, window in zip(masks, windows, strict=True)]
        step = max(PIXELS_PER_BATCH // size**2, 1)

        def growth(pairs: list[Pair]) -> list[float]:
            gains = []
            for start in range(0, len(pairs), step):
                batch = pairs[start : start + step]
                erasers = np.stack([crop_mask(masks[j], windows[i], (size, size)) for i, j in batch])
                visible = np.stack([crops[i] for i, _ in batch])
                categories = [objects[i].category for i, _ in batch]
                grown = self._probabilities(visible, erasers, categories) > self.order_threshold
                for (i, _), gained in zip(batch, grown & erasers, strict=True):
                    zoom = (windows[i][2] - windows[i][0]) / size
                    gains.append(int(np.count_nonzero(gained)) * zoom**2)
            return gains

        return recover_order(masks, growth)

    def _occluders(self, this: Neighbour, neighbours: Sequence[Neighbour], size: int) -> list[Neighbour]:
        """All ancestors. Each of a frame's objects asks in its own call, so the order is kept by content."""
        given = [this, *neighbours]
        digests = [_digest(each) for each in given]
        ranks = sorted(range(len(given)), key=digests.__getitem__)
        objects = [given[rank] for rank in ranks]
        key = b"".join(sorted(digests))
        if key not in self._orders:
            if len(self._orders) == FRAMES_REMEMBERED:
                del self._orders[next(iter(self._orders))]
            self._orders[key] = self.order(objects, size)
        return [objects[index] for index in ancestors(self._orders[key], ranks.index(0))]

    def _forget_stale_orders(self, crop: Crop) -> None:
        # Autograd counts the writes to each tensor, which is far cheaper than hashing the weights.
        weights = [(each.data_ptr(), each._version) for each in chain(self.parameters(), self.buffers())]
        made_by = (weights, crop.size, self.order_threshold)
        if made_by != self._orders_made_by:
            self._orders, self._orders_made_by = {}, made_by

    def _complete(self, this: Neighbour, eraser: Mask, size: int) -> Mask:
        visible = this.visible_mask
        if not visible.any() or (self.confine and not eraser.any()):
            return visible
        window = square(visible)
        left, cover = (crop_mask(mask, window, (size, size))[None] for mask in (visible, eraser))
        probabilities = self._probabilities(left, cover, [this.category])[0]
        height, width = visible.shape
        amodal = paste(probabilities, window, height, width, self.amodal_threshold)
        return visible | (amodal & eraser) if self.confine else amodal

    @torch.no_grad()
    def _probabilities(
        self, visible: Mask, erasers: Mask, categories: Sequence[int | None]
    ) -> NDArray[np.float32]:
        """Complete (N, S, S) crops. Masks may overlap here, but never did in training: the eraser wins."""
        numbers = np.array([self._number(category) for category in categories], np.float32)
        masks = np.stack([(visible & ~erasers) * numbers[:, None, None], erasers], axis=1)
        left, eraser = torch.from_numpy(masks).to(self.unet.out.weight.device).split(1, dim=1)
        return to_probabilities(self.logits(self.outputs(left, eraser)), self)

    def _category(self, track: Track) -> int | None:
        return track.category if self.use_category else None

    def _number(self, category: int | None) -> int:
        """What a visible mask is multiplied by. Labels start from 0, which would blank it."""
        return category + 1 if self.use_category and category is not None else 1


def _digest(each: Neighbour) -> bytes:
    mask = each.visible_mask
    return blake2b(
        f"{each.category}{mask.shape}".encode() + np.packbits(mask).tobytes(), digest_size=16
    ).digest()
