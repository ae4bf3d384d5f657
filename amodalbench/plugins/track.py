"""What a completion method is given. T is a track's frames, and H, W the frame's size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from amodalbench.errors import RunFailed
from amodalbench.masks.rle import Box, Mask

Item = TypeVar("Item")


class Lazy(Sequence[Item]):
    """A sequence that reads each item when asked, so that a long track never sits in memory whole."""

    def __init__(self, read: Callable[[Any], Item], keys: Sequence[Any]) -> None:
        self._read, self._keys = read, keys

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Lazy(self._read, self._keys[index])
        return self._read(self._keys[index])


class Neighbour(NamedTuple):
    visible_mask: Mask
    category: int | None  # None unless the method declares `category`


class UndeclaredInput(RunFailed, AttributeError):
    pass


class Track:
    """One object over the frames where it has a visible pixel. It holds only the declared inputs."""

    rgb: Sequence[NDArray[np.uint8]]  # T × (H, W, 3), read-only
    visible_box: Sequence[Box]  # T
    visible_mask: Sequence[Mask]  # T × (H, W)
    category: int  # from 0, among the training set's categories; 0 for a class that set lacks
    neighbours: Sequence[list[Neighbour]]  # T × the frame's other visible objects
    flow: Sequence[NDArray[np.float32]]  # T × (H, W, 2): x, y in pixels to the video's next frame
    intrinsics: NDArray[np.float32]  # (T, 3, 3) in pixels of the frame; x right, y down, z forward

    def __init__(self, length: int, height: int, width: int, **inputs: Any) -> None:
        self.length, self.height, self.width = length, height, width
        self.inputs = frozenset(inputs)
        vars(self).update(inputs)

    def __len__(self) -> int:
        return self.length

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in Track.__annotations__:
                raise UndeclaredInput(f"the method reads `track.{name}` but does not list it in its inputs")
            raise AttributeError(name)


@dataclass(frozen=True)
class Example:
    """A training clip with its labels, in the full frame."""

    track: Track
    visible: Sequence[Mask]  # T × (H, W)
    amodal: Sequence[Mask | None]  # None on unlabelled frames, and always for a self-supervised method
    occluder: Sequence[Mask | None]  # None on the same frames
    other_visible: Callable[[], Mask]  # draws the visible mask of a random object of the training set
