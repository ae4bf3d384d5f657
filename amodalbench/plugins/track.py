"""A completion method is given tracks and scenes. T is a track's frames, and H, W the frame's size."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from amodalbench.errors import RunFailed
from amodalbench.masks.patch import Patch
from amodalbench.masks.rle import Box, Mask

Input = Literal["rgb", "visible_box", "visible_mask", "category", "neighbours", "flow", "intrinsics"]
Item = TypeVar("Item")


class Lazy(Sequence[Item]):
    """Reads each item when it is asked for, so that a long video never sits in memory whole."""

    def __init__(self, read: Callable[[Any], Item], keys: Sequence[Any]) -> None:
        self.read, self.sources = read, keys

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            part = copy(self)
            part.sources = self.sources[index]
            return part
        return self.read(self.sources[index])


class Frames(Lazy[NDArray[Any]]):
    """Holds a picture for each frame, and in `crops` any that were cut while their frame was in memory."""

    def __init__(self, read: Callable[[Any], NDArray[Any]], keys: Sequence[Any]) -> None:
        super().__init__(read, keys)
        self.crops: dict[Any, NDArray[Any]] = {}


class Masks(Lazy[Any]):
    """Makes each full-frame mask from its patch. A missing mask stays None."""

    def __init__(self, patches: Sequence[Patch | None]) -> None:
        super().__init__(lambda patch: None if patch is None else patch.mask(), patches)


def patches_of(masks: Sequence[Mask | Patch | None]) -> Sequence[Any]:
    """Return the masks as patches. Those of a `Track` or an `Example` are never made full-frame."""
    if isinstance(masks, Masks):
        return masks.sources
    return Lazy(_as_patch, masks)


def _as_patch(mask: Mask | Patch | None) -> Patch | None:
    return mask if mask is None or isinstance(mask, Patch) else Patch.of(np.asarray(mask, np.bool_))


class Neighbour(NamedTuple):
    visible_mask: Mask
    category: int | None  # None unless the method declares `category`


class Neighbours(Lazy[list[Neighbour]]):
    """Makes each frame's neighbours from its pairs of a patch and a category."""

    def __init__(self, frames: Sequence[list[tuple[Patch, int | None]]]) -> None:
        super().__init__(lambda pairs: [Neighbour(patch.mask(), label) for patch, label in pairs], frames)


class UndeclaredInput(RunFailed, AttributeError):
    pass


class _DeclaredInputs:
    """Explains the absence of an input that the method did not declare."""

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            what = f"`{type(self).__name__.lower()}.{name}`"
            if name == "features":
                raise UndeclaredInput(f"{what} needs `encode_frame`, and a network finds them in its clip")
            if name in (*type(self).__annotations__, "visible_patch", "neighbour_patches"):
                raise UndeclaredInput(f"the method reads {what} but does not list it in its inputs")
            raise AttributeError(name)


class Track(_DeclaredInputs):
    """Follows one object over the frames where it has a visible pixel. It holds only the declared inputs."""

    rgb: Sequence[NDArray[np.uint8]]  # T × (H, W, 3), read-only
    visible_box: Sequence[Box]  # T
    visible_mask: Sequence[Mask]  # T × (H, W)
    category: int  # from 0, among the training set's categories; `num_classes` for a class that set lacks
    neighbours: Sequence[list[Neighbour]]  # T × the frame's other visible objects
    flow: Sequence[NDArray[np.float32]]  # T × (H, W, 2): x, y in pixels to the video's next frame
    intrinsics: NDArray[np.float32]  # (T, 3, 3) in pixels of the frame; x right, y down, z forward
    features: Sequence[dict[str, Tensor]]  # T × what the method's `encode_frame` gave

    def __init__(self, length: int, height: int, width: int, **inputs: Any) -> None:
        self.length, self.height, self.width = length, height, width
        self.number = 0  # its place in `Scene.tracks`
        self.times: Sequence[int] = range(length)  # T: the scene's frames that it is seen in
        self.is_neighbour = True  # false for a detection too doubtful to count as hiding the others
        self.inputs = frozenset(inputs)
        vars(self).update(inputs)

    def __len__(self) -> int:
        return self.length

    @property
    def visible_patch(self) -> Sequence[Patch]:
        """Return `visible_mask` as patches."""
        return patches_of(self.visible_mask)

    @property
    def neighbour_patches(self) -> Sequence[list[Patch]]:
        """Return the masks of `neighbours` as patches."""
        if isinstance(self.neighbours, Neighbours):
            return Lazy(lambda pairs: [patch for patch, _ in pairs], self.neighbours.sources)
        return Lazy(lambda near: [Patch.of(each.visible_mask) for each in near], self.neighbours)

    def part(self, start: int, stop: int) -> "Track":
        """Return its frames from `start` up to `stop`, counted along the track."""
        part = copy(self)
        timed = (self.inputs - {"category"}) | {"times"}
        vars(part).update({name: getattr(self, name)[start:stop] for name in timed})
        part.length = len(part.times)
        return part


class Scene(_DeclaredInputs):
    """Holds one still, or one video, with all its objects. `len(scene)` counts its frames."""

    rgb: Sequence[NDArray[np.uint8]]  # for each frame, (H, W, 3), read-only
    features: Sequence[dict[str, Tensor]]  # for each frame, what the method's `encode_frame` gave

    def __init__(self, length: int, tracks: Sequence[Track], **inputs: Any) -> None:
        self.length, self.tracks = length, tracks
        self.height, self.width = tracks[0].height, tracks[0].width
        for number, track in enumerate(tracks):
            track.number = number
        vars(self).update(inputs)

    def __len__(self) -> int:
        return self.length

    def at(self, time: int) -> list[Track]:
        """Return the objects that are seen in one frame, each as a track of that frame alone."""
        return [track.part(step, step + 1) for track, step in self._seen[time]]

    @cached_property
    def _seen(self) -> list[list[tuple[Track, int]]]:
        seen: list[list[tuple[Track, int]]] = [[] for _ in range(self.length)]
        for track in self.tracks:
            for step, time in enumerate(track.times):
                seen[time].append((track, step))
        return seen


@dataclass(frozen=True)
class Example:
    """Holds a training clip with its labels, in the full frame."""

    track: Track
    visible: Sequence[Mask]  # T × (H, W)
    amodal: Sequence[Mask | None]  # None on unlabelled frames, and always for a self-supervised method
    occluder: Sequence[Mask | None]  # None on the same frames
    other_patch: Callable[[], Patch]  # draws the visible mask of a random object of the training set

    def other_visible(self) -> Mask:
        """Draw as `other_patch` does, and return the mask in its full frame."""
        return self.other_patch().mask()
