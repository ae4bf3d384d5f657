"""A completion method is a rule or a network.

B is clips in a batch, T frames in a clip, S the side of a crop and M the side of its mask. Crops and masks
cover the same window of the frame.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import ceil
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from amodalbench.errors import RunFailed
from amodalbench.masks.patch import Patch, doubled, paste
from amodalbench.masks.rle import Box, Mask
from amodalbench.plugins.info import Method
from amodalbench.plugins.inputs import INPUTS, Windows, crop_masks
from amodalbench.plugins.track import Example, Scene, Track
from amodalbench.settings import Crop

Arrays = dict[str, NDArray[Any]]
Tensors = dict[str, Tensor]
Function = TypeVar("Function", bound=Callable[..., Any])


def batched(step: Function) -> Function:
    """Promise that this `infer` or `paste` serves any B, and reads nothing that a step left on `self`."""
    step.promise = "batched"  # type: ignore[attr-defined]
    return step


def flippable(step: Function) -> Function:
    """Promise that the result of this `prepare` or `training_pair` may be mirrored in place of its input.

    Every array that it adds or changes is then a picture, with three or more axes of which x is the last,
    or has fewer axes and is the same in a mirror.
    """
    step.promise = "flippable"  # type: ignore[attr-defined]
    return step


class Completer(Method):
    """Holds the two steps that either kind can override, to work on frames or on scenes."""

    task = "completion"

    def encode_frame(self, rgb: NDArray[np.uint8]) -> Tensors:
        """Return named features of one image (H, W, 3), from `frozen` parts and with no batch dimension.

        The harness calls it once for each frame, and keeps the result for all the frame's objects.
        """
        raise NotImplementedError

    def complete_scene(self, scene: Scene) -> Iterable[tuple[int, int, Mask | Patch | dict[str, Patch]]]:
        """Yield a track's number, one of its `times` and its amodal mask then: each once, in any order.

        If it is overridden, it replaces all the steps that take one track. A method that also predicts the
        visible mask yields a dict of `amodal` and `visible` in the mask's place.
        """
        raise NotImplementedError


class Rule(Completer):
    """A rule completes masks without being trained here."""

    def complete(self, track: Track) -> Iterable[Mask | Patch]:
        """Return or yield one amodal mask for each frame of the track."""
        raise NotImplementedError


class CompletionNetwork(Completer):
    """A network is trained on crops. Only `forward` is required; the other steps have defaults."""

    # Which of `amodal`, `visible` and `occluder` the loss reads.
    # Without `amodal`, the method is self-supervised and is never shown an amodal label.
    targets: tuple[str, ...] = ("amodal",)

    def forward(self, clip: Tensors) -> Tensors:
        """Map a batch of `prepare`'s clips to logits (B, T, M, M): `amodal`, and optionally `visible`."""
        raise NotImplementedError

    def loss(self, clip: Tensors, targets: Tensors) -> Tensors:
        """Return named scalars, already weighted; training minimises their sum.

        `targets` holds 0-or-1 floats (B, T, M, M) for each of `self.targets`, and `labelled` (B, T), which
        is false where a frame has no amodal label. The default is cross-entropy on the labelled frames.
        """
        truth, labelled = targets["amodal"], targets["labelled"]
        logits = F.interpolate(self(clip)["amodal"], truth.shape[-2:], mode="bilinear")
        return {"amodal": F.binary_cross_entropy_with_logits(logits[labelled], truth[labelled])}

    def windows(self, track: Track) -> list[Box]:
        """Return the part of each frame to look at and predict in. It may reach outside the frame."""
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
        names = track.inputs - {"rgb"} if overrides(self, "encode_frame") else track.inputs
        cut = Windows(windows, (crop.size, crop.size * crop.aspect), crop.antialias)
        return {name: each.crop(track, cut) for name, each in INPUTS.items() if name in names}

    @flippable
    def training_pair(self, example: Example, crop: Crop, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        """Return a clip and its targets. Take all randomness from `rng`, so that a resumed run is exact."""
        windows = self.windows(example.track)
        size = (crop.mask_size, crop.mask_size * crop.aspect)
        targets = {name: crop_masks(getattr(example, name), windows, size) for name in self.targets}
        return self.prepare(example.track, windows, crop), targets

    def split_track(self, track: Track, crop: Crop) -> list[Track]:
        """Return the runs of a test track's frames that are predicted apart, in order.

        The default is the whole track. With `encode_frame`, it is `even_parts` of up to `crop.frames`.
        """
        return even_parts(track, crop.frames) if overrides(self, "encode_frame") else [track]

    @batched
    def infer(self, clip: Tensors, wanted: Sequence[str]) -> Tensors:
        """Run `forward` at test time, where T may be long. Outputs that are not `wanted` can be skipped."""
        return self(clip)

    @batched
    def paste(self, probabilities: NDArray[np.float32], window: Box, height: int, width: int) -> Mask | Patch:
        return paste(probabilities, window, height, width)

    def predict(self, track: Track, crop: Crop, wanted: Sequence[str]) -> Iterator[dict[str, Mask | Patch]]:
        """Yield for each frame the masks of those `wanted` outputs that the network has."""
        for part in self.split_track(track, crop):
            windows = self.windows(part)
            clip = Clip(windows, self.prepare(part, windows, crop), getattr(part, "features", None))
            logits = infer_clips(self, [clip], wanted)
            maps = {name: to_probabilities(each[0], self) for name, each in logits.items()}
            for time, window in enumerate(windows):
                yield {name: self.paste(p[time], window, part.height, part.width) for name, p in maps.items()}


class Clip(NamedTuple):
    """Holds a run of a test track, cut for the network."""

    windows: list[Box]
    arrays: Arrays
    features: Sequence[Tensors] | None


def infer_clips(network: CompletionNetwork, clips: list[Clip], wanted: Sequence[str]) -> Tensors:
    """Stack clips of one shape, and return the logits (B, T, M, M) of the `wanted` outputs that exist."""
    device, frames = next(network.parameters()).device, len(clips[0].windows)
    arrays = {name: np.stack([clip.arrays[name] for clip in clips]) for name in clips[0].arrays}
    batch = {name: torch.from_numpy(each).to(device) for name, each in arrays.items()}
    if features := [clip.features for clip in clips if clip.features]:
        batch = with_features(batch, features)
    outputs = network.infer(batch, wanted)
    logits = {name: outputs[name] for name in wanted if name in outputs}
    for name, each in logits.items():
        if each.shape[:2] != (len(clips), frames):
            raise RunFailed(
                f"{network.info.name} returned `{name}` logits of shape {tuple(each.shape)}; "
                f"for this batch they must be ({len(clips)}, {frames}, M, M)"
            )
    return logits


def to_probabilities(logits: Tensor, method: Method) -> NDArray[np.float32]:
    """Return the sigmoid as an array. NaN fails the run, since it would pass for an empty mask."""
    probabilities = logits.float().sigmoid().cpu().numpy()
    if np.isnan(probabilities).any():
        raise RunFailed(f"{method.info.name} predicts NaN. If its training diverged, lower train.lr.")
    return probabilities


def overrides(method: object, step: str) -> bool:
    """Say whether a method, given as a class or an instance, replaces this step's default."""
    return len(_definitions(method, step)) > 1


def promised(method: object, promise: str, *steps: str) -> bool:
    """Say whether every definition of these steps makes the promise. Each may call the one it replaces."""
    definitions = (each for step in steps for each in _definitions(method, step))
    return all(getattr(each, "promise", None) == promise for each in definitions)


def _definitions(method: object, step: str) -> list[Any]:
    owners = method.__mro__ if isinstance(method, type) else (method, *type(method).__mro__)
    return [vars(owner)[step] for owner in owners if step in vars(owner)]


def even_parts(track: Track, most: int) -> list[Track]:
    """Split a track into the fewest runs of at most this many frames, as equal as they can be."""
    runs = np.array_split(np.arange(len(track)), ceil(len(track) / most))
    return [track.part(run[0], run[-1] + 1) for run in runs]


def with_features(clip: Tensors, features: Sequence[Sequence[Tensors]]) -> Tensors:
    """Add B × T frames' features to a batch of clips, each as (B, T, ...)."""
    frames = [frame for each in features for frame in each]
    if taken := sorted(frames[0].keys() & clip.keys()):
        raise RunFailed(f"`encode_frame` returns {taken[0]!r}, which the clip holds already; rename it")
    stacked = {name: torch.stack([frame[name] for frame in frames]) for name in frames[0]}
    return clip | {name: each.unflatten(0, (len(features), -1)) for name, each in stacked.items()}
