"""The two kinds of completion method.

B is clips in a batch, T frames in a clip, S the side of a crop and M the side of its mask. Crops and masks
cover the same window of the frame.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from amodalbench.masks.crop import crop_image, crop_mask, doubled, paste
from amodalbench.masks.rle import Box, Mask
from amodalbench.plugins.info import Method
from amodalbench.plugins.outputs import to_probabilities
from amodalbench.plugins.track import Example, Track
from amodalbench.settings import Crop

Arrays = dict[str, NDArray[Any]]
Tensors = dict[str, Tensor]


class Rule(Method):
    """A completion method without weights."""

    task = "completion"

    def complete(self, track: Track) -> Iterable[Mask]:
        """One full-frame amodal mask per frame of the track."""
        raise NotImplementedError


class CompletionNetwork(Method):
    """A trained completion method. Only `forward` is required; the other steps have defaults."""

    task = "completion"
    # Which of `amodal`, `visible` and `occluder` the loss reads.
    # Without `amodal`, the method is self-supervised and is never shown an amodal label.
    targets: tuple[str, ...] = ("amodal",)

    def forward(self, clip: Tensors) -> Tensors:
        """Map a batch of `prepare`'s clips to logits (B, T, M, M): `amodal`, and optionally `visible`."""
        raise NotImplementedError

    def loss(self, clip: Tensors, targets: Tensors) -> Tensors:
        """Named scalars, already weighted; training minimises their sum.

        `targets` holds 0-or-1 floats (B, T, M, M) for each of `self.targets`, and `labelled` (B, T), which
        is false where a frame has no amodal label. The default is cross-entropy on the labelled frames.
        """
        truth, labelled = targets["amodal"], targets["labelled"]
        logits = F.interpolate(self(clip)["amodal"], truth.shape[-2:], mode="bilinear")
        return {"amodal": F.binary_cross_entropy_with_logits(logits[labelled], truth[labelled])}

    def windows(self, track: Track) -> list[Box]:
        """The part of each frame to look at and predict in. It may reach outside the frame."""
        return [doubled(box, track.height, track.width) for box in track.visible_box]

    def prepare(self, track: Track, windows: Sequence[Box], crop: Crop) -> Arrays:
        """Cut the declared inputs to the windows. The batch dimension is added later.

        | Key | Shape | Values |
        |---|---|---|
        | `rgb` | (T, 3, S, S) | 0 to 1 |
        | `visible_mask`, `neighbours` | (T, 1, S, S) | 0 or 1; all neighbours in one mask |
        | `flow` | (T, 2, S, S) | x and y, in pixels of the crop |
        | `intrinsics` | (T, 3, 3) | in pixels of the crop |
        | `category` | () | the label |
        """
        size = (crop.size, crop.size * crop.aspect)
        corners = np.array(windows, np.float32)
        zoom = np.array(size[::-1], np.float32) / (corners[:, 2:] - corners[:, :2])  # (T, 2): x, y

        def images(frames: Sequence[NDArray[Any]]) -> NDArray[np.float32]:
            crops = [crop_image(frame, window, size) for frame, window in zip(frames, windows, strict=True)]
            return np.stack(crops).transpose(0, 3, 1, 2).astype(np.float32, order="C")

        clip: Arrays = {}
        if "rgb" in track.inputs:
            clip["rgb"] = images(track.rgb) / np.float32(255)
        if "visible_mask" in track.inputs:
            clip["visible_mask"] = crop_masks(track.visible_mask, windows, size)[:, None]
        if "neighbours" in track.inputs:
            nothing = np.zeros((track.height, track.width), np.bool_)
            merged = (np.any([nothing, *(n.visible_mask for n in near)], axis=0) for near in track.neighbours)
            clip["neighbours"] = crop_masks(merged, windows, size)[:, None]
        if "flow" in track.inputs:
            clip["flow"] = images(track.flow) * zoom[:, :, None, None]
        if "intrinsics" in track.inputs:
            intrinsics = track.intrinsics.copy()
            intrinsics[:, :2, 2] -= corners[:, :2]
            intrinsics[:, :2] *= zoom[:, :, None]
            clip["intrinsics"] = intrinsics
        if "category" in track.inputs:
            clip["category"] = np.array(track.category)
        return clip

    def training_pair(self, example: Example, crop: Crop, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        """One clip and its targets. Take all randomness from `rng`, so that a resumed run is exact."""
        windows = self.windows(example.track)
        size = (crop.mask_size, crop.mask_size * crop.aspect)
        targets = {name: crop_masks(getattr(example, name), windows, size) for name in self.targets}
        return self.prepare(example.track, windows, crop), targets

    def infer(self, clip: Tensors, wanted: Sequence[str]) -> Tensors:
        """`forward` for one whole track (B = 1), which may be long. Outputs not `wanted` can be skipped."""
        return self(clip)

    def paste(self, probabilities: NDArray[np.float32], window: Box, height: int, width: int) -> Mask:
        return paste(probabilities, window, height, width)

    def predict(self, track: Track, crop: Crop, wanted: Sequence[str]) -> Iterator[dict[str, Mask]]:
        """For each frame, the full-frame masks of those `wanted` outputs that the network has."""
        windows = self.windows(track)
        device = next(self.parameters()).device
        clip = {
            k: torch.from_numpy(v)[None].to(device) for k, v in self.prepare(track, windows, crop).items()
        }
        logits = self.infer(clip, wanted)
        maps = {name: to_probabilities(logits[name][0], self) for name in wanted if name in logits}
        for time, window in enumerate(windows):
            yield {name: self.paste(p[time], window, track.height, track.width) for name, p in maps.items()}


def crop_masks(
    masks: Iterable[Mask | None], windows: Sequence[Box], size: tuple[int, int]
) -> NDArray[np.float32]:
    """0-or-1 floats (T, *size); a missing mask gives zeros."""
    crops = np.zeros((len(windows), *size), np.float32)
    for time, (mask, window) in enumerate(zip(masks, windows, strict=True)):
        if mask is not None:
            crops[time] = crop_mask(mask, window, size)
    return crops
