"""A dataset's images and flow, of which the latest stay in memory."""

from functools import lru_cache
from hashlib import sha256
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from amodalbench.data import pixels
from amodalbench.data.schema import Dataset
from amodalbench.files import key_of
from amodalbench.tasks.completion.shelf import Shelf

CACHE_BYTES = 2**29  # for decoded images, again for flow, and again for a method's features


class FrameReader:
    """A frame is known by its position in `dataset.frames`. Arrays are shared, and so read-only."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._at = {(frame.video_id, frame.index): at for at, frame in enumerate(dataset.frames)}
        largest = max((frame.height * frame.width for frame in dataset.frames), default=1)
        self.images_held, self.flows_held = (max(2, CACHE_BYTES // (size * largest)) for size in (3, 8))
        self.rgb = lru_cache(self.images_held)(self._read_rgb)
        self.flow = lru_cache(self.flows_held)(self._read_flow)
        self._digests: dict[int, str] = {}
        self._estimates: Shelf | None = None

    def expect_training(self) -> None:
        """Training draws at random, so memory for a small share of the frames would be wasted in each worker.

        It comes back to each frame many times, so estimated flow that memory can't hold is kept on disk.
        """
        if len(self.dataset.frames) > 4 * self.images_held:
            self.rgb = lru_cache(max(2, self.images_held // 64))(self._read_rgb)
        if len(self.dataset.frames) > 4 * self.flows_held:
            self.flow = lru_cache(max(2, self.flows_held // 64))(self._read_flow)
        if len(self.dataset.frames) > self.flows_held:
            self._estimates = Shelf.kept(f"flow-{key_of('DIS, medium', cv2.__version__)}")

    def digest(self, position: int) -> str:
        """Of the frame's pixels."""
        if position not in self._digests:
            rgb = np.ascontiguousarray(self.rgb(position))
            self._digests[position] = key_of(rgb.shape, sha256(rgb.data).hexdigest())
        return self._digests[position]

    def _read_rgb(self, position: int) -> NDArray[np.uint8]:
        return _read_only(pixels.read_rgb(self.dataset, self.dataset.frames[position]))

    def _read_flow(self, position: int) -> NDArray[np.float32]:
        frame = self.dataset.frames[position]
        if frame.flow:
            return _read_only(pixels.read_flow(self.dataset, frame))
        following = self._at.get((frame.video_id, frame.index + 1))
        if frame.video_id is None or following is None:
            return _read_only(np.zeros((frame.height, frame.width, 2), np.float32))
        if not self._estimates:
            return self._estimate(position, following)
        key = self.digest(position) + self.digest(following)
        if (kept := self._estimates.get_array(key)) is not None:
            return _read_only(kept)
        self._estimates.put_array(key, flow := self._estimate(position, following))
        return flow

    def _estimate(self, *positions: int) -> NDArray[np.float32]:
        first, second = (cv2.cvtColor(self.rgb(at), cv2.COLOR_RGB2GRAY) for at in positions)
        estimator: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        return _read_only(estimator.calc(first, second, None))


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()  # the array itself may be the caller's
    view.flags.writeable = False
    return view
