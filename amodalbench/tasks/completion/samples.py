"""Turn a dataset into a completion method's tracks, and draw, mirror and recolour its training clips."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch

from amodalbench.data.occluders import occluder_mask
from amodalbench.data.packed import PASTE_ADVICE, Labels, Packed, Ragged, seen_tracks
from amodalbench.data.schema import Dataset, Id, Instance
from amodalbench.errors import BadInput
from amodalbench.masks.patch import Patch
from amodalbench.masks.rle import Ints, Rle
from amodalbench.plugins.completion import Arrays, CompletionNetwork, Tensors, overrides, promised
from amodalbench.plugins.inputs import INPUTS, Array, Definition, visible_patch
from amodalbench.plugins.track import Example, Lazy, Masks, Scene, Track
from amodalbench.settings import Crop
from amodalbench.tasks.completion.caches import FeatureCache, PictureCache

# (T, 2) in a clip: each frame's position in the dataset, and whether it is mirrored. A loader's process has
# no device to encode on, so the model swaps this for the frames' features.
FRAMES = "amodalbench frames"
OCCLUDERS_CACHED = 2**14  # about 10 MB in each worker


class TrackReader:
    """Builds each object's `Track`, which holds `inputs` and nothing else. It reads no amodal label."""

    def __init__(self, dataset: Dataset, inputs: Collection[str], labels: Mapping[Id, int]) -> None:
        self.dataset, self.inputs, self.labels = dataset, inputs, labels
        self.cache = PictureCache(dataset)
        self.picture: Callable[[str, int], Array] = self.cache.read
        self.others: Callable[[Instance], list[Instance]] = self._others

    def scenes(self) -> list[list[list[Instance]]]:
        """Group the objects' tracks by their still or video."""
        scenes: dict[int, list[list[Instance]]] = {}
        for track in seen_tracks(self.dataset):
            scenes.setdefault(self.cache.scene_of(track[0].frame)[0], []).append(track)
        return list(scenes.values())

    def track(self, instances: Sequence[Instance], features: FeatureCache | None = None) -> Track:
        positions = [instance.frame for instance in instances]
        inputs = {name: INPUTS[name].read(self, instances) for name in self.inputs}
        if features:
            inputs["features"] = Lazy(features, positions)
        frame = self.dataset.frames[positions[0]]
        track = Track(len(instances), frame.height, frame.width, **inputs)
        track.times = [self.cache.times.get(position, 0) for position in positions]
        track.is_neighbour = self.dataset.is_neighbour(instances[0])
        return track

    def scene(self, tracks: Sequence[Sequence[Instance]], features: FeatureCache | None = None) -> Scene:
        positions = self.cache.scene_of(tracks[0][0].frame)
        inputs: dict[str, Any] = {}
        if "rgb" in self.inputs:
            inputs["rgb"] = Lazy(partial(self.cache.read, "rgb"), positions)
        if features:
            inputs["features"] = Lazy(features, positions)
        return Scene(len(positions), [self.track(track, features) for track in tracks], **inputs)

    def _others(self, instance: Instance) -> list[Instance]:
        return [other for other in self.dataset.by_frame[instance.frame] if other is not instance]


class TrainingClips:
    """A sample is a random run of one track's frames, or one object-frame if clips have one frame."""

    def __init__(self, reader: TrackReader, network: CompletionNetwork, crop: Crop) -> None:
        self.reader, self.network, self.crop = reader, network, crop
        self.supervised = "amodal" in network.targets
        self.encodes = overrides(network, "encode_frame")
        self.flippable = promised(network, "flippable", "prepare", "training_pair") and not self.encodes
        labels = Labels.of(reader.dataset)
        self.frames = min(crop.frames, int(labels.track_lengths.max(initial=1)))
        self._index(labels)
        if not len(self.tracks):
            lack = "a visible pixel"
            if self.supervised:
                lack = f"an amodal label and a visible pixel. If it has visible masks only, {PASTE_ADVICE}"
            raise BadInput(f"{reader.dataset.name}: nothing to train on, as no object has {lack}")
        reader.cache.expect_training()
        self._occluder = lru_cache(OCCLUDERS_CACHED)(self._make_occluder)

    def _index(self, labels: Labels) -> None:
        """Loader workers read only these arrays, and so share them. Objects are known by their position."""
        self.instances = Packed[Instance](labels.text, labels.lengths, Instance)
        self.objects, self.teaches = labels.tracked, labels.labelled | (not self.supervised)
        lengths = labels.track_lengths if self.frames > 1 else np.ones_like(self.objects)
        track_of = np.repeat(np.arange(len(lengths)), lengths)
        kept = np.bincount(track_of, self.teaches[self.objects], len(lengths)) > 0
        self.tracks = Ragged(self.objects[kept[track_of]], lengths[kept])
        self.by_frame = Ragged(np.argsort(labels.frames, kind="stable"), np.bincount(labels.frames))
        self.reader = copy(self.reader)
        self.reader.others = self._others

    def __len__(self) -> int:
        return len(self.tracks)

    def draw(self, index: int, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        positions = self._run_of(self.tracks[index], rng)
        instances = [self.instances[at] for at in positions]
        amodal = [instance.amodal if self.supervised else None for instance in instances]
        wants_occluder = self.supervised and "occluder" in self.network.targets
        example = Example(
            track=self.reader.track(instances),
            visible=Masks(Lazy(visible_patch, instances)),
            amodal=_masks(amodal),
            occluder=_masks([self._occluder(at) if wants_occluder else None for at in positions]),
            other_patch=lambda: visible_patch(self.instances[self.objects[rng.integers(len(self.objects))]]),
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
        """Return a clip, its targets, and whether they are mirrored."""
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
            example = _mirrored_example(example)
        if "rgb" in example.track.inputs and not self.encodes:  # or each frame would need twelve encodings
            order = rng.permutation(3)
            recoloured = Lazy(lambda rgb: rgb.take(order, axis=2), example.track.rgb)
            example = replace(example, track=_with_inputs(example.track, {"rgb": recoloured}))
        return *cut(example, crop, rng), mirrored

    def _run_of(self, track: Ints, rng: np.random.Generator) -> list[int]:
        """Draw consecutive frames with at least one label. A short track repeats its last frame."""
        if len(track) <= self.frames:
            return np.pad(track, (0, self.frames - len(track)), "edge").tolist()
        labels_in_run = np.convolve(self.teaches[track], np.ones(self.frames), "valid")
        start = rng.choice(np.flatnonzero(labels_in_run))
        return track[start : start + self.frames].tolist()

    def _others(self, instance: Instance) -> list[Instance]:
        found = [self.instances[at] for at in self.by_frame[instance.frame]]
        found.remove(instance)
        return found

    def _make_occluder(self, position: int) -> Rle | None:
        instance = self.instances[position]
        return instance.amodal and occluder_mask(instance, self._others(instance))


def mirrored_arrays(arrays: Arrays, width: int) -> Arrays:
    """Mirror a clip, or its targets, that only `flippable` steps have made. `width` is the crop's."""
    return {name: INPUTS.get(name, Definition()).mirror_crop(each, width) for name, each in arrays.items()}


def _mirrored_example(example: Example) -> Example:
    """Return what the mirrored video would give, so that whatever a method makes of it is mirrored too."""
    track, mirror_masks = example.track, INPUTS["visible_mask"].mirror
    inputs = {name: INPUTS[name].mirror(getattr(track, name), track.width) for name in track.inputs}
    labels = {it: mirror_masks(getattr(example, it), track.width) for it in ("visible", "amodal", "occluder")}
    return replace(example, track=_with_inputs(track, inputs), **labels)


def _with_inputs(track: Track, inputs: dict[str, Any]) -> Track:
    changed = copy(track)
    vars(changed).update(inputs)
    return changed


def _masks(codes: list[Rle | None]) -> Masks:
    return Masks(Lazy(lambda code: code and Patch.from_rle(code), codes))
