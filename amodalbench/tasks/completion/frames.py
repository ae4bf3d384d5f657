"""A dataset's images and flow, of which the latest stay in memory."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL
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
        self.decoded = lru_cache(self.images_held)(self._decode)
        self.rgb: Callable[[int], NDArray[np.uint8]] = self.decoded
        self.flow: Callable[[int], NDArray[np.float32]] = lru_cache(self.flows_held)(self._read_flow)
        self._digests: dict[int, str] = {}
        self._stamps: dict[str, str] = {}

    def expect_training(self) -> None:
        """Training draws at random, so memory for a small share of the frames would be wasted in each worker.

        It comes back to each frame many times, so those of a large set are kept on disk: decoded, and with
        their estimated flow. Only a window's rows are then read.
        """
        dataset, frames = self.dataset, len(self.dataset.frames)
        if frames > 4 * self.images_held:
            self.rgb = self.decoded = lru_cache(max(2, self.images_held // 64))(self._decode)
        if frames > 4 * self.flows_held:
            self.flow = lru_cache(max(2, self.flows_held // 64))(self._read_flow)
        if frames <= self.flows_held or isinstance(dataset, pixels.InMemory):
            return
        self._shelf = Shelf.kept(f"pixels-{key_of(str(dataset.root), PIL.__version__, cv2.__version__)}")
        if frames > self.images_held:
            self.rgb = lambda position: self._kept(self.decoded, np.uint8, 3, position)
        held = self.flow

        def flow(position: int) -> NDArray[np.float32]:
            following = self._following(position)
            return (
                held(position) if following is None else self._kept(held, np.float32, 2, position, following)
            )

        self.flow = flow

    def digest(self, position: int) -> str:
        """Of the frame's pixels."""
        if position not in self._digests:
            rgb = np.ascontiguousarray(self.decoded(position))
            self._digests[position] = key_of(rgb.shape, sha256(rgb.data).hexdigest())
        return self._digests[position]

    def _kept(self, read: Callable[[int], NDArray[Any]], dtype: Any, depth: int, *positions: int) -> Any:
        """`read` of the first of these frames, which depends on no others."""
        frames = [self.dataset.frames[position] for position in positions]
        shape = (frames[0].height, frames[0].width, depth)
        key = key_of(self._stamp(positions[0]), [frame.path for frame in frames], shape)
        if (array := self._shelf.get_array(key, dtype, shape)) is None:
            self._shelf.put_array(key, array := read(positions[0]))
        return array

    def _stamp(self, position: int) -> str:
        """Changes with any file of the frame's scene, since a 16-bit video's frames share one scale."""
        frame, root = self.dataset.frames[position], self.dataset.root
        if frame.video_id is None:
            return _stamp(root / frame.path)
        if frame.video_id not in self._stamps:
            self._stamps[frame.video_id] = key_of([_stamp(root / it) for it in self._paths[frame.video_id]])
        return self._stamps[frame.video_id]

    @cached_property
    def _paths(self) -> dict[str | None, list[str]]:
        paths = defaultdict(list)
        for frame in self.dataset.frames:
            paths[frame.video_id].append(frame.path)
        return paths

    def _following(self, position: int) -> int | None:
        """The next frame, if flow to it must be estimated."""
        frame = self.dataset.frames[position]
        return (
            None if frame.flow or frame.video_id is None else self._at.get((frame.video_id, frame.index + 1))
        )

    def _decode(self, position: int) -> NDArray[np.uint8]:
        return _read_only(pixels.read_rgb(self.dataset, self.dataset.frames[position]))

    def _read_flow(self, position: int) -> NDArray[np.float32]:
        frame = self.dataset.frames[position]
        if frame.flow:
            return _read_only(pixels.read_flow(self.dataset, frame))
        if (following := self._following(position)) is None:
            return _no_flow(frame.height, frame.width)
        first, second = (cv2.cvtColor(self.rgb(at), cv2.COLOR_RGB2GRAY) for at in (position, following))
        estimator: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        return _read_only(estimator.calc(first, second, None))


@lru_cache(8)
def _no_flow(height: int, width: int) -> NDArray[np.float32]:
    """Shared, since clearing a large frame for each still takes longer than cropping it."""
    return _read_only(np.zeros((height, width, 2), np.float32))


def _stamp(path: Path) -> str:
    """The change time moves on every write, even one that keeps the size and restores the other times."""
    if not path.is_file():
        return ""
    status = path.stat()
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()  # the array itself may be the caller's
    view.flags.writeable = False
    return view
