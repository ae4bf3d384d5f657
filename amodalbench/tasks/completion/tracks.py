"""The only door between a dataset and a completion method. Nothing here reads an amodal label."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from amodalbench.data import pixels
from amodalbench.data.schema import Dataset, Id, Instance
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.rle import Box, Mask, Rle
from amodalbench.plugins.track import Lazy, Neighbour, Track

CACHE_BYTES = 2**29  # for decoded images, and again for flow


def flow_source(dataset: Dataset) -> str:
    if any(frame.flow for frame in dataset.frames):
        return "true"
    return "estimated" if any(frame.video_id is not None for frame in dataset.frames) else "zero"


def visible_rle(instance: Instance) -> Rle:
    assert instance.visible is not None  # TrackReader refuses such a dataset
    return instance.visible


def visible_mask(instance: Instance) -> Mask:
    return rle.decode(visible_rle(instance))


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
        self._boxes: dict[int, Box] = {}
        for track in dataset.tracks:
            for instance in track:
                if instance.visible is None:
                    raise BadInput(
                        f"{dataset.name}: completion starts from visible masks, and "
                        f"{dataset.address(instance)} has none (a field such as `visible_mask`)"
                    )
                if rle.area(instance.visible):
                    self._boxes[id(instance)] = rle.box(instance.visible)
        seen = ([each for each in track if id(each) in self._boxes] for track in dataset.tracks)
        self.tracks: list[list[Instance]] = [track for track in seen if track]
        self._at = {(frame.video_id, frame.index): at for at, frame in enumerate(dataset.frames)}
        largest = max((frame.height * frame.width for frame in dataset.frames), default=1)
        self._rgb = lru_cache(max(2, CACHE_BYTES // (3 * largest)))(self._read_rgb)
        self._flow = lru_cache(max(2, CACHE_BYTES // (8 * largest)))(self._read_flow)

    def track(self, instances: Sequence[Instance]) -> Track:
        positions = [instance.frame for instance in instances]
        frames = [self.dataset.frames[position] for position in positions]
        makers: dict[str, Callable[[], Any]] = {
            "rgb": lambda: Lazy(self._rgb, positions),
            "visible_box": lambda: [self._boxes[id(instance)] for instance in instances],
            "visible_mask": lambda: Lazy(rle.decode, [visible_rle(instance) for instance in instances]),
            "category": lambda: self.labels.get(instances[0].category_id, 0),
            "neighbours": lambda: Lazy(_decode_neighbours, [self._neighbours(each) for each in instances]),
            "flow": lambda: Lazy(self._flow, positions),
            "intrinsics": lambda: np.stack([pixels.camera_matrix(frame) for frame in frames]),
        }
        inputs = {name: makers[name]() for name in self.inputs}
        return Track(len(instances), frames[0].height, frames[0].width, **inputs)

    def _neighbours(self, instance: Instance) -> list[tuple[Rle, int | None]]:
        classed = "category" in self.inputs
        return [
            (visible_rle(other), self.labels.get(other.category_id, 0) if classed else None)
            for other in self.dataset.by_frame[instance.frame]
            if other is not instance and id(other) in self._boxes and self.is_neighbour(other)
        ]

    def _read_rgb(self, position: int) -> NDArray[np.uint8]:
        return _read_only(pixels.read_rgb(self.dataset, self.dataset.frames[position]))

    def _read_flow(self, position: int) -> NDArray[np.float32]:
        frame = self.dataset.frames[position]
        if frame.flow:
            return _read_only(pixels.read_flow(self.dataset, frame))
        following = self._at.get((frame.video_id, frame.index + 1))
        if frame.video_id is None or following is None:
            return _read_only(np.zeros((frame.height, frame.width, 2), np.float32))
        pair = [cv2.cvtColor(self._rgb(at), cv2.COLOR_RGB2GRAY) for at in (position, following)]
        return _read_only(cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(*pair, None))


def _decode_neighbours(neighbours: list[tuple[Rle, int | None]]) -> list[Neighbour]:
    return [Neighbour(rle.decode(mask), label) for mask, label in neighbours]


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    """The cache hands one array to every track of a frame, so a method must not be able to paint on it."""
    array.flags.writeable = False
    return array
