"""The two kinds of completion method.

B is clips in a batch, T frames in a clip, S the side of a crop and M the side of its mask. Crops and masks
cover the same window of the frame.
"""

from collections.abc import Iterable, Iterator, Sequence
from math import ceil
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from amodalbench.errors import RunFailed
from amodalbench.masks.crop import doubled, paste
from amodalbench.masks.patch import Patch
from amodalbench.masks.rle import Box, Mask
from amodalbench.plugins.crops import crop_frames, crop_masks
from amodalbench.plugins.info import Method
from amodalbench.plugins.outputs import to_probabilities
from amodalbench.plugins.promises import batched, flippable, owners
from amodalbench.plugins.track import Example, Scene, Track
from amodalbench.settings import Crop

Arrays = dict[str, NDArray[Any]]
Tensors = dict[str, Tensor]


class Completer(Method):
    """The two steps that either kind can override, to think in frames or in scenes."""

    task = "completion"

    def encode_frame(self, rgb: NDArray[np.uint8]) -> Tensors:
        """Named features of one image (H, W, 3), from `frozen` parts alone and without a batch dimension.

        The harness calls it once for each frame, and keeps the result for all the frame's objects.
        """
        raise NotImplementedError

    def complete_scene(self, scene: Scene) -> Iterable[tuple[int, int, Mask | Patch]]:
        """A track's number, one of its `times` and its amodal mask then: each once, in any order.

        If it is overridden, it replaces all the steps that take one track.
        """
        raise NotImplementedError


class Rule(Completer):
    """A completion method that is not trained here."""

    def complete(self, track: Track) -> Iterable[Mask | Patch]:
        """One amodal mask per frame of the track."""
        raise NotImplementedError


class CompletionNetwork(Completer):
    """A trained completion method. Only `forward` is required; the other steps have defaults."""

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

    @flippable
    def prepare(self, track: Track, windows: Sequence[Box], crop: Crop) -> Arrays:
        """Cut the declared inputs to the windows. The batch dimension is added later.

        | Key | Shape | Values |
        |---|---|---|
        | `rgb` | (T, 3, S, S) | 0 to 1; with `encode_frame`, the harness adds the features instead |
        | `visible_box` | (T, 4) | x0, y0, x1, y1 in pixels of the crop |
        | `visible_mask`, `neighbours` | (T, 1, S, S) | 0 or 1; all neighbours in one mask |
        | `flow` | (T, 2, S, S) | x and y, in pixels of the crop |
        | `intrinsics` | (T, 3, 3) | in pixels of the crop |
        | `category` | () | the label |
        """
        size = (crop.size, crop.size * crop.aspect)
        corners = np.array(windows, np.float32)
        zoom = np.array(size[::-1], np.float32) / (corners[:, 2:] - corners[:, :2])  # (T, 2): x, y
        clip: Arrays = {}
        if "rgb" in track.inputs and not overrides(self, "encode_frame"):
            clip["rgb"] = crop_frames(track.rgb, windows, size, crop.antialias) / np.float32(255)
        if "visible_box" in track.inputs:
            points = np.array(track.visible_box, np.float32).reshape(-1, 2, 2)
            clip["visible_box"] = ((points - corners[:, None, :2]) * zoom[:, None]).reshape(-1, 4)
        if "visible_mask" in track.inputs:
            clip["visible_mask"] = crop_masks(track.visible_mask, windows, size)[:, None]
        if "neighbours" in track.inputs:
            clip["neighbours"] = merged = np.zeros((len(track), 1, *size), np.float32)
            for time, (near, window) in enumerate(zip(track.neighbour_patches, windows, strict=True)):
                merged[time] = np.any(
                    [each.crop(window, size) for each in near if each.meets(window)], axis=0
                )
        if "flow" in track.inputs:
            clip["flow"] = crop_frames(track.flow, windows, size) * zoom[:, :, None, None]
        if "intrinsics" in track.inputs:
            intrinsics = track.intrinsics.copy()
            intrinsics[:, :2, 2] -= corners[:, :2]
            intrinsics[:, :2] *= zoom[:, :, None]
            clip["intrinsics"] = intrinsics
        if "category" in track.inputs:
            clip["category"] = np.array(track.category)
        return clip

    @flippable
    def training_pair(self, example: Example, crop: Crop, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        """One clip and its targets. Take all randomness from `rng`, so that a resumed run is exact."""
        windows = self.windows(example.track)
        size = (crop.mask_size, crop.mask_size * crop.aspect)
        targets = {name: crop_masks(getattr(example, name), windows, size) for name in self.targets}
        return self.prepare(example.track, windows, crop), targets

    def split_track(self, track: Track, crop: Crop) -> list[Track]:
        """The runs of a test track's frames that are predicted apart, in order.

        The default is the whole track. With `encode_frame`, it is `even_parts` of up to `crop.frames`.
        """
        return even_parts(track, crop.frames) if overrides(self, "encode_frame") else [track]

    @batched
    def infer(self, clip: Tensors, wanted: Sequence[str]) -> Tensors:
        """`forward` at test time, where T may be long. Outputs that are not `wanted` can be skipped."""
        return self(clip)

    @batched
    def paste(self, probabilities: NDArray[np.float32], window: Box, height: int, width: int) -> Mask | Patch:
        return paste(probabilities, window, height, width)

    def predict(self, track: Track, crop: Crop, wanted: Sequence[str]) -> Iterator[dict[str, Mask | Patch]]:
        """For each frame, the masks of those `wanted` outputs that the network has."""
        device = next(self.parameters()).device
        for part in self.split_track(track, crop):
            windows = self.windows(part)
            clip = {
                k: torch.from_numpy(v)[None].to(device) for k, v in self.prepare(part, windows, crop).items()
            }
            if "features" in part.inputs:
                clip = with_features(clip, [part.features])
            logits = self.infer(clip, wanted)
            maps = {name: to_probabilities(logits[name][0], self) for name in wanted if name in logits}
            for time, window in enumerate(windows):
                yield {name: self.paste(p[time], window, part.height, part.width) for name, p in maps.items()}


def overrides(method: object, step: str) -> bool:
    """`method` is a class or an instance."""
    owner = next(each for each in owners(method) if step in vars(each))
    return owner not in (Completer, Rule, CompletionNetwork)


def even_parts(track: Track, most: int) -> list[Track]:
    """The fewest runs of at most this many frames, as equal as can be."""
    runs = np.array_split(np.arange(len(track)), ceil(len(track) / most))
    return [track.part(run[0], run[-1] + 1) for run in runs]


def with_features(clip: Tensors, features: Sequence[Sequence[Tensors]]) -> Tensors:
    """Add B × T frames' features to a batch of clips, each as (B, T, ...)."""
    frames = [frame for each in features for frame in each]
    if taken := sorted(frames[0].keys() & clip.keys()):
        raise RunFailed(f"`encode_frame` returns {taken[0]!r}, which the clip holds already; rename it")
    stacked = {name: torch.stack([frame[name] for frame in frames]) for name in frames[0]}
    return clip | {name: each.unflatten(0, (len(features), -1)) for name, each in stacked.items()}
