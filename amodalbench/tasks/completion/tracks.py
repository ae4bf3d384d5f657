"""The only door between a dataset and a completion method. Nothing here reads an amodal label."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from amodalbench.data import pixels
from amodalbench.data.packed import seen, seen_tracks
from amodalbench.data.schema import Dataset, Id, Instance
from amodalbench.masks.patch import Patch
from amodalbench.plugins.sequences import Frames, Lazy, Masks
from amodalbench.plugins.track import Neighbours, Scene, Track
from amodalbench.tasks.completion.frames import FrameReader

Features = Callable[[int], Any]
"""From a frame's position in its dataset to what a method's `encode_frame` gives for it."""


def flow_source(dataset: Dataset) -> str:
    if any(frame.flow for frame in dataset.frames):
        return "true"
    return "estimated" if any(frame.video_id is not None for frame in dataset.frames) else "zero"


class TrackReader:
    """Builds each object's `Track`, holding `inputs` and nothing else."""

    def __init__(
        self,
        dataset: Dataset,
        inputs: Collection[str],
        labels: Mapping[Id, int],
        is_neighbour: Callable[[Instance], bool] = lambda instance: True,
    ) -> None:
        self.dataset, self.inputs, self.labels, self.is_neighbour = dataset, inputs, labels, is_neighbour
        self.frames = FrameReader(dataset)
        self.others: Callable[[Instance], list[Instance]] = self._others  # of its frame

    @cached_property
    def tracks(self) -> list[list[Instance]]:
        return seen_tracks(self.dataset)

    def scenes(self) -> list[list[list[Instance]]]:
        """`tracks`, by their still or video."""
        scenes: dict[int, list[list[Instance]]] = {}
        for track in self.tracks:
            scenes.setdefault(self.frames_with(track[0].frame)[0], []).append(track)
        return list(scenes.values())

    def frames_with(self, position: int) -> list[int]:
        """The positions of all the frames of this one's scene, in time order."""
        return self._videos.get(self.dataset.frames[position].video_id, [position])

    def visible(self, instance: Instance) -> Patch:
        assert instance.visible is not None
        return Patch.from_rle(instance.visible)

    def track(self, instances: Sequence[Instance], features: Features | None = None) -> Track:
        positions = [instance.frame for instance in instances]
        frames = [self.dataset.frames[position] for position in positions]
        makers: dict[str, Callable[[], Any]] = {
            "rgb": lambda: Frames(self.frames.rgb, positions),
            "visible_box": lambda: [each.stated_box or self.visible(each).box for each in instances],
            "visible_mask": lambda: Masks(Lazy(self.visible, instances)),
            "category": lambda: self._label(instances[0]),
            "neighbours": lambda: Neighbours(Lazy(self._neighbours, instances)),
            "flow": lambda: Frames(self.frames.flow, positions),
            "intrinsics": lambda: np.stack([pixels.camera_matrix(frame) for frame in frames]),
        }
        inputs = {name: makers[name]() for name in self.inputs}
        if features:
            inputs["features"] = Lazy(features, positions)
        track = Track(len(instances), frames[0].height, frames[0].width, **inputs)
        track.times = [self._times.get(position, 0) for position in positions]
        track.is_neighbour = self.is_neighbour(instances[0])
        return track

    def scene(self, tracks: Sequence[Sequence[Instance]], features: Features | None = None) -> Scene:
        positions = self.frames_with(tracks[0][0].frame)
        reads = {"rgb": self.frames.rgb if "rgb" in self.inputs else None, "features": features}
        inputs = {name: Lazy(read, positions) for name, read in reads.items() if read}
        return Scene(len(positions), [self.track(track, features) for track in tracks], **inputs)

    @cached_property
    def _videos(self) -> dict[str | None, list[int]]:
        frames, videos = self.dataset.frames, dict[str | None, list[int]]()
        for position in sorted(range(len(frames)), key=lambda at: frames[at].index):
            if frames[position].video_id is not None:
                videos.setdefault(frames[position].video_id, []).append(position)
        return videos

    @cached_property
    def _times(self) -> dict[int, int]:
        return {position: time for video in self._videos.values() for time, position in enumerate(video)}

    def _label(self, instance: Instance) -> int:
        return self.labels[instance.category_id]

    def _neighbours(self, instance: Instance) -> list[tuple[Patch, int | None]]:
        classed = "category" in self.inputs
        return [
            (self.visible(other), self._label(other) if classed else None)
            for other in seen(self.others(instance))
            if self.is_neighbour(other)
        ]

    def _others(self, instance: Instance) -> list[Instance]:
        return [other for other in self.dataset.by_frame[instance.frame] if other is not instance]
