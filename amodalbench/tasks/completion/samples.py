"""Training clips for a completion network."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from amodalbench.data.occluders import occluder_mask
from amodalbench.data.schema import Instance
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.rle import Mask, Rle
from amodalbench.plugins.completion import Arrays, CompletionNetwork, Tensors
from amodalbench.plugins.track import Example, Lazy
from amodalbench.settings import Crop
from amodalbench.tasks.completion.tracks import TrackReader, visible_mask, visible_rle


class TrainingClips:
    """A sample is a random run of one track's frames, or one object-frame if clips have one frame."""

    def __init__(self, reader: TrackReader, network: CompletionNetwork, crop: Crop) -> None:
        self.reader, self.network, self.crop = reader, network, crop
        self.supervised = "amodal" in network.targets
        self.objects = [instance for track in reader.tracks for instance in track]
        self.frames = min(crop.frames, max(map(len, reader.tracks), default=1))
        tracks = reader.tracks if self.frames > 1 else [[instance] for instance in self.objects]
        self.tracks = [track for track in tracks if any(map(self._teaches, track))]
        if not self.tracks:
            lack = "an amodal label and a visible pixel" if self.supervised else "a visible pixel"
            raise BadInput(f"{reader.dataset.name}: nothing to train on, as no object has {lack}")
        self._occluders: dict[int, Rle] = {}

    def __len__(self) -> int:
        return len(self.tracks)

    def draw(self, index: int, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        instances = self._run_of(self.tracks[index], rng)
        amodal = [instance.amodal if self.supervised else None for instance in instances]
        wants_occluder = self.supervised and "occluder" in self.network.targets
        example = Example(
            track=self.reader.track(instances),
            visible=Lazy(rle.decode, [visible_rle(instance) for instance in instances]),
            amodal=Lazy(_decode, amodal),
            occluder=Lazy(_decode, [self._occluder(each) if wants_occluder else None for each in instances]),
            other_visible=lambda: visible_mask(self.objects[rng.integers(len(self.objects))]),
        )
        clip, targets = self.network.training_pair(example, self.crop, rng)
        if self.crop.augment:
            clip, targets = _augment(clip, targets, rng)
        return clip, {**targets, "labelled": np.array([mask is not None for mask in amodal])}

    def collate(self, items: list[tuple[Arrays, Arrays]]) -> list[Tensors]:
        return [
            {name: torch.from_numpy(np.stack([each[name] for each in half])) for name in half[0]}
            for half in zip(*items, strict=True)
        ]

    def _teaches(self, instance: Instance) -> bool:
        return not self.supervised or instance.amodal is not None

    def _run_of(self, track: Sequence[Instance], rng: np.random.Generator) -> list[Instance]:
        """Consecutive frames with at least one label. A short track repeats its last frame."""
        if len(track) <= self.frames:
            return [*track, *[track[-1]] * (self.frames - len(track))]
        labels_in_run = np.convolve(list(map(self._teaches, track)), np.ones(self.frames), "valid")
        start = rng.choice(np.flatnonzero(labels_in_run))
        return list(track[start : start + self.frames])

    def _occluder(self, instance: Instance) -> Rle | None:
        if instance.amodal is not None and id(instance) not in self._occluders:
            self._occluders[id(instance)] = occluder_mask(
                instance, self.reader.dataset.by_frame[instance.frame]
            )
        return self._occluders.get(id(instance))


def _decode(mask: Rle | None) -> Mask | None:
    return None if mask is None else rle.decode(mask)


def _augment(clip: Arrays, targets: Arrays, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
    if rng.random() < 0.5:
        clip, targets = _mirror(clip), _mirror(targets)
    if "rgb" in clip:
        clip = {**clip, "rgb": clip["rgb"][:, rng.permutation(3)]}
    return clip, targets


def _mirror(arrays: Arrays) -> Arrays:
    images = {name: array for name, array in arrays.items() if array.ndim >= 3 and name != "intrinsics"}
    mirrored: dict[str, Any] = {**arrays, **{name: array[..., ::-1] for name, array in images.items()}}
    if "flow" in arrays:
        mirrored["flow"] = mirrored["flow"] * np.array([-1, 1], np.float32)[:, None, None]
    if "intrinsics" in arrays and images:
        mirrored["intrinsics"] = intrinsics = arrays["intrinsics"].copy()
        intrinsics[:, 0, 2] = next(iter(images.values())).shape[-1] - intrinsics[:, 0, 2]
    return mirrored
