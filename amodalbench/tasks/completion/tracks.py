"""The only way from a dataset to a completion method. Nothing here reads an amodal label."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from amodalbench.data.packed import seen, seen_tracks
from amodalbench.data.schema import Dataset, Id, Instance
from amodalbench.masks.patch import Patch
from amodalbench.plugins.inputs import INPUTS
from amodalbench.plugins.track import Frames, Lazy, Scene, Track
from amodalbench.tasks.completion.caches import FeatureCache, PictureCache


class TrackReader:
    """Builds each object's `Track`, which holds `inputs` and nothing else."""

    def __init__(
        self,
        dataset: Dataset,
        inputs: Collection[str],
        labels: Mapping[Id, int],
        is_neighbour: Callable[[Instance], bool] = lambda instance: True,
    ) -> None:
        self.dataset, self.inputs, self.labels, self.is_neighbour = dataset, inputs, labels, is_neighbour
        self.cache = PictureCache(dataset)
        self.others: Callable[[Instance], list[Instance]] = self._others  # of its frame

    @cached_property
    def tracks(self) -> list[list[Instance]]:
        return seen_tracks(self.dataset)

    def scenes(self) -> list[list[list[Instance]]]:
        """Group `tracks` by their still or video."""
        scenes: dict[int, list[list[Instance]]] = {}
        for track in self.tracks:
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
        track.is_neighbour = self.is_neighbour(instances[0])
        return track

    def scene(self, tracks: Sequence[Sequence[Instance]], features: FeatureCache | None = None) -> Scene:
        positions = self.cache.scene_of(tracks[0][0].frame)
        inputs: dict[str, Any] = {}
        if "rgb" in self.inputs:
            inputs["rgb"] = Lazy(partial(self.cache.read, "rgb"), positions)
        if features:
            inputs["features"] = Lazy(features, positions)
        return Scene(len(positions), [self.track(track, features) for track in tracks], **inputs)

    def pictures(self, name: str, instances: Sequence[Instance]) -> Frames:
        return Frames(partial(self.cache.read, name), [instance.frame for instance in instances])

    def visible(self, instance: Instance) -> Patch:
        assert instance.visible is not None
        return Patch.from_rle(instance.visible)

    def label(self, instance: Instance) -> int:
        return self.labels[instance.category_id]

    def neighbours(self, instance: Instance) -> list[tuple[Patch, int | None]]:
        return [
            (self.visible(other), self.label(other) if "category" in self.inputs else None)
            for other in seen(self.others(instance))
            if self.is_neighbour(other)
        ]

    def _others(self, instance: Instance) -> list[Instance]:
        return [other for other in self.dataset.by_frame[instance.frame] if other is not instance]
