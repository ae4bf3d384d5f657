"""Training clips for a completion network."""

from collections.abc import Sequence

import numpy as np
import torch

from amodalbench.data.occluders import occluder_mask
from amodalbench.data.schema import Instance
from amodalbench.errors import BadInput
from amodalbench.masks.patch import Patch
from amodalbench.masks.rle import Rle
from amodalbench.plugins.completion import Arrays, CompletionNetwork, Tensors, overrides
from amodalbench.plugins.promises import promised
from amodalbench.plugins.sequences import Lazy, Masks
from amodalbench.plugins.track import Example
from amodalbench.settings import Crop
from amodalbench.tasks.completion.augmenting import mirrored_arrays, mirrored_example, recoloured_example
from amodalbench.tasks.completion.tracks import TrackReader

# (T, 2) in a clip: each frame's position in the dataset, and whether it is mirrored. A loader's process has
# no device to encode on, so the model swaps this for the frames' features.
FRAMES = "amodalbench frames"


class TrainingClips:
    """A sample is a random run of one track's frames, or one object-frame if clips have one frame."""

    def __init__(self, reader: TrackReader, network: CompletionNetwork, crop: Crop) -> None:
        self.reader, self.network, self.crop = reader, network, crop
        self.supervised = "amodal" in network.targets
        self.encodes = overrides(network, "encode_frame")
        self.flippable = promised(network, "flippable", "prepare", "training_pair") and not self.encodes
        self.objects = [instance for track in reader.tracks for instance in track]
        self.frames = min(crop.frames, max(map(len, reader.tracks), default=1))
        tracks = reader.tracks if self.frames > 1 else [[instance] for instance in self.objects]
        self.tracks = [track for track in tracks if any(map(self._teaches, track))]
        if not self.tracks:
            lack = "an amodal label and a visible pixel" if self.supervised else "a visible pixel"
            raise BadInput(f"{reader.dataset.name}: nothing to train on, as no object has {lack}")
        reader.frames.keep_estimated_flow()
        self._occluders: dict[int, Rle] = {}

    def __len__(self) -> int:
        return len(self.tracks)

    def draw(self, index: int, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        instances = self._run_of(self.tracks[index], rng)
        amodal = [instance.amodal if self.supervised else None for instance in instances]
        wants_occluder = self.supervised and "occluder" in self.network.targets
        example = Example(
            track=self.reader.track(instances),
            visible=Masks(Lazy(self.reader.visible, instances)),
            amodal=_masks(amodal),
            occluder=_masks([self._occluder(each) if wants_occluder else None for each in instances]),
            other_patch=lambda: self.reader.visible(self.objects[rng.integers(len(self.objects))]),
        )
        clip, targets, mirrored = self._pair(example, rng)
        if self.encodes:
            clip = {**clip, FRAMES: np.array([(instance.frame, mirrored) for instance in instances])}
        return clip, {**targets, "labelled": np.array([mask is not None for mask in amodal])}

    def collate(self, items: list[tuple[Arrays, Arrays]]) -> list[Tensors]:
        return [
            {name: torch.from_numpy(np.stack([each[name] for each in half])) for name in half[0]}
            for half in zip(*items, strict=True)
        ]

    def _pair(self, example: Example, rng: np.random.Generator) -> tuple[Arrays, Arrays, bool]:
        """A clip, its targets, and whether they are mirrored."""
        crop, cut = self.crop, self.network.training_pair
        if not crop.augment:
            return *cut(example, crop, rng), False
        if self.flippable:  # cheaper, as crops are smaller than frames
            clip, targets = cut(example, crop, rng)
            if mirrored := rng.random() < 0.5:
                clip, targets = (mirrored_arrays(each, crop.size * crop.aspect) for each in (clip, targets))
            if "rgb" in clip:
                clip = {**clip, "rgb": clip["rgb"][:, rng.permutation(3)]}
            return clip, targets, mirrored
        if mirrored := rng.random() < 0.5:
            example = mirrored_example(example)
        if "rgb" in example.track.inputs and not self.encodes:  # or each frame would need twelve encodings
            example = recoloured_example(example, rng.permutation(3))
        return *cut(example, crop, rng), mirrored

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


def _masks(codes: list[Rle | None]) -> Masks:
    return Masks(Lazy(lambda code: code and Patch.from_rle(code), codes))
