"""Define each input once: how it is read, cropped, mirrored and fingerprinted.

T is a track's frames, and a size is height, then width. `Track` says what each input holds in the full frame.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from amodalbench.data import pixels
from amodalbench.data.packed import seen
from amodalbench.data.schema import Dataset, Frame, Id, Instance
from amodalbench.masks.patch import Patch, crop_image, crop_mask
from amodalbench.masks.rle import Box, Mask
from amodalbench.plugins.track import Frames, Lazy, Masks, Neighbours, Track, patches_of

Size = tuple[int, int]
Array = NDArray[Any]
ImageAfter = Callable[[int], Array | None]
"""Gives the image so many frames later in the same video, or None if there is none."""


def crop_masks(
    masks: Iterable[Mask | Patch | None], windows: Sequence[Box], size: Size
) -> NDArray[np.float32]:
    """Return 0-or-1 floats (T, *size). A missing mask gives zeros."""
    crops = np.zeros((len(windows), *size), np.float32)
    given = patches_of(masks) if isinstance(masks, Masks) else masks
    for time, (mask, window) in enumerate(zip(given, windows, strict=True)):
        if isinstance(mask, Patch):
            crops[time] = mask.crop(window, size)
        elif mask is not None:
            crops[time] = crop_mask(mask, window, size)
    return crops


def crop_frames(
    frames: Sequence[NDArray[Any]], windows: Sequence[Box], size: Size, antialias: bool = False
) -> NDArray[np.float32]:
    """Stretch frames (H, W, C) bilinearly to floats (T, C, *size). Pixels outside the frame are zero."""
    crops = [crop_frame(frames, time, window, size, antialias) for time, window in enumerate(windows)]
    if len(crops) != len(frames):
        raise ValueError(f"there are {len(windows)} windows for {len(frames)} frames")
    stacked = np.stack(crops).reshape(len(crops), *size, -1)  # OpenCV drops the axis of a lone channel
    return stacked.transpose(0, 3, 1, 2).astype(np.float32, order="C")


def crop_frame(
    frames: Sequence[NDArray[Any]], time: int, window: Box, size: Size, antialias: bool, keep: bool = False
) -> NDArray[Any]:
    """Cut one frame. With `keep`, the next call for this crop won't read the frame again."""
    cut = _antialiased if antialias else crop_image
    if not isinstance(frames, Frames):
        return cut(frames[time], window, size)
    key = (frames.sources[time], *window, size, antialias)
    if key not in frames.crops:
        frames.crops[key] = cut(frames[time], window, size)
    return frames.crops[key] if keep else frames.crops.pop(key)


def _antialiased(frame: NDArray[Any], window: Box, size: Size) -> NDArray[Any]:
    """Resize as scikit-image does: blur an axis that shrinks by σ = (factor − 1) / 2, and mirror at edges."""
    height, width = window[3] - window[1], window[2] - window[0]
    sigmas = [max(0, (before / after - 1) / 2) for before, after in zip((height, width), size, strict=True)]
    rows, columns = (cv2.getGaussianKernel(2 * int(4 * sigma + 0.5) + 1, sigma) for sigma in sigmas)
    blurred = cv2.sepFilter2D(crop_image(frame, window, (height, width)), cv2.CV_32F, columns, rows)
    return _stretch_rows(_stretch_rows(blurred, size[0]).swapaxes(0, 1), size[1]).swapaxes(0, 1)


def _stretch_rows(image: NDArray[np.float32], count: int) -> NDArray[np.float32]:
    """Interpolate `count` rows of (H, W, C) linearly. OpenCV would repeat the edge, not mirror at it."""
    last = len(image) - 1
    places = (np.arange(count, dtype=np.float32) + 0.5) * len(image) / count - 0.5
    places = np.maximum(last - np.abs(last - np.abs(places)), 0)
    above, share = places.astype(int), (places % 1)[:, None, None]
    return image[above] * (1 - share) + image[np.minimum(above + 1, last)] * share


class Reader(Protocol):
    """Holds all that an input may ask of a dataset. None of it depends on an amodal label."""

    dataset: Dataset
    inputs: Collection[str]
    labels: Mapping[Id, int]
    others: Callable[[Instance], list[Instance]]  # gives the other objects of its frame
    picture: Callable[[str, int], Array]  # takes an input's name and a frame's position


class Windows(NamedTuple):
    """Names the part of each frame that becomes a crop of `size`."""

    boxes: Sequence[Box]
    size: Size
    antialias: bool

    @property
    def corners(self) -> Array:
        """Return the x and y (T, 2) of each window's top left corner."""
        return np.array(self.boxes, np.float32)[:, :2]

    @property
    def zoom(self) -> Array:
        """Return the factors (T, 2) by which x and y are stretched."""
        sides = np.array(self.boxes, np.float32)[:, 2:] - self.corners
        return np.array(self.size[::-1], np.float32) / sides


class Definition:
    # The files that it is read from, whose content therefore enters a step's key. Each is `images`, or the
    # name of a field of `Frame` that has a `path`.
    files: tuple[str, ...] = ()

    def origin(self, dataset: Dataset | None) -> str:
        """Return `true`, `estimated`, `default` or `zero`, or nothing if that takes the dataset to tell."""
        return "true"

    def read(self, reader: Reader, instances: Sequence[Instance]) -> Any:
        """Return what a track of these instances holds."""
        raise NotImplementedError

    def crop(self, track: Track, windows: Windows) -> Array:
        """Return what a network's clip holds, without the batch dimension."""
        raise NotImplementedError

    def mirror(self, value: Any, width: int) -> Any:
        """Return what `read` would give for the mirrored video."""
        raise NotImplementedError

    def mirror_crop(self, array: Array, width: int) -> Array:
        """Mirror what `crop` gave. By default a picture is flipped, and fewer axes stay as they are."""
        return array[..., ::-1] if array.ndim >= 3 else array


class Picture(Definition):
    """Such an input has one array (H, W, channels) for each frame, which the harness caches."""

    name: str
    dtype: type[np.generic]
    channels: int
    blurs = False  # whether `crop.antialias` applies

    def load(self, dataset: Dataset, frame: Frame, image_after: ImageAfter) -> Array:
        raise NotImplementedError

    def is_slow(self, frame: Frame) -> bool:
        """Say whether `load` takes so long that a large training should cache its result on disk."""
        return True

    def read(self, reader: Reader, instances: Sequence[Instance]) -> Any:
        return Frames(partial(reader.picture, self.name), [each.frame for each in instances])

    def crop(self, track: Track, windows: Windows) -> Array:
        antialias = windows.antialias and self.blurs
        return crop_frames(getattr(track, self.name), windows.boxes, windows.size, antialias)

    def mirror(self, value: Any, width: int) -> Any:
        return Lazy(lambda picture: picture[:, ::-1].copy(), value)


class Rgb(Picture):
    name, dtype, channels = "rgb", np.uint8, 3
    files = ("images",)
    blurs = True

    def load(self, dataset: Dataset, frame: Frame, image_after: ImageAfter) -> Array:
        return pixels.read_rgb(dataset, frame)

    def crop(self, track: Track, windows: Windows) -> Array:
        return super().crop(track, windows) / np.float32(255)


class Flow(Picture):
    name, dtype, channels = "flow", np.float32, 2
    files = ("images", "flow")  # it is estimated from the images where there are no flow files
    _SIGNS = np.array([-1, 1], np.float32)

    def origin(self, dataset: Dataset | None) -> str:
        if dataset is None:
            return ""
        if any(frame.flow for frame in dataset.frames):
            return "true"
        return "estimated" if any(frame.video_id is not None for frame in dataset.frames) else "zero"

    def load(self, dataset: Dataset, frame: Frame, image_after: ImageAfter) -> Array:
        if frame.flow:
            return pixels.read_flow(dataset, frame)
        if (following := image_after(1)) is None:
            return np.broadcast_to(np.float32(0), (frame.height, frame.width, 2))  # this takes no memory
        images: Any = image_after(0), following
        estimator: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        return estimator.calc(*(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in images), None)

    def is_slow(self, frame: Frame) -> bool:
        return frame.flow is None and frame.video_id is not None

    def crop(self, track: Track, windows: Windows) -> Array:
        return super().crop(track, windows) * windows.zoom[:, :, None, None]

    def mirror(self, value: Any, width: int) -> Any:
        return Lazy(lambda flow: flow[:, ::-1] * self._SIGNS, value)

    def mirror_crop(self, array: Array, width: int) -> Array:
        return array[..., ::-1] * self._SIGNS[:, None, None]


class VisibleBox(Definition):
    def read(self, reader: Reader, instances: Sequence[Instance]) -> Any:
        return [each.stated_box or visible_patch(each).box for each in instances]

    def crop(self, track: Track, windows: Windows) -> Array:
        points = np.array(track.visible_box, np.float32).reshape(-1, 2, 2)
        return ((points - windows.corners[:, None]) * windows.zoom[:, None]).reshape(-1, 4)

    def mirror(self, value: Any, width: int) -> Any:
        return [(width - x1, y0, width - x0, y1) for x0, y0, x1, y1 in value]

    def mirror_crop(self, array: Array, width: int) -> Array:
        return np.array(self.mirror(array, width), array.dtype)


class VisibleMasks(Definition):
    def read(self, reader: Reader, instances: Sequence[Instance]) -> Any:
        return Masks(Lazy(visible_patch, instances))

    def crop(self, track: Track, windows: Windows) -> Array:
        return crop_masks(track.visible_mask, windows.boxes, windows.size)[:, None]

    def mirror(self, value: Any, width: int) -> Any:
        return Masks(Lazy(lambda patch: patch and patch.mirrored(), patches_of(value)))


class NeighbourMasks(Definition):
    def read(self, reader: Reader, instances: Sequence[Instance]) -> Any:
        def around(instance: Instance) -> list[tuple[Patch, int | None]]:
            others = filter(reader.dataset.is_neighbour, seen(reader.others(instance)))
            labelled = "category" in reader.inputs
            return [(visible_patch(it), reader.labels[it.category_id] if labelled else None) for it in others]

        return Neighbours(Lazy(around, instances))

    def crop(self, track: Track, windows: Windows) -> Array:
        merged = np.zeros((len(track), 1, *windows.size), np.float32)
        for time, (near, box) in enumerate(zip(track.neighbour_patches, windows.boxes, strict=True)):
            merged[time] = np.any([each.crop(box, windows.size) for each in near if each.meets(box)], axis=0)
        return merged

    def mirror(self, value: Any, width: int) -> Any:
        return Neighbours(Lazy(lambda near: [(it.mirrored(), label) for it, label in near], value.sources))


class Intrinsics(Definition):
    def origin(self, dataset: Dataset | None) -> str:
        if dataset is None:
            return ""
        return "true" if all(frame.intrinsics for frame in dataset.frames) else "default"

    def read(self, reader: Reader, instances: Sequence[Instance]) -> Any:
        return np.stack([pixels.camera_matrix(reader.dataset.frames[each.frame]) for each in instances])

    def crop(self, track: Track, windows: Windows) -> Array:
        matrices = track.intrinsics.copy()
        matrices[:, :2, 2] -= windows.corners
        matrices[:, :2] *= windows.zoom[:, :, None]
        return matrices

    def mirror(self, value: Any, width: int) -> Any:
        matrices = value.copy()
        matrices[:, 0, 2] = width - value[:, 0, 2]
        return matrices

    def mirror_crop(self, array: Array, width: int) -> Array:
        return self.mirror(array, width)


class Category(Definition):
    def read(self, reader: Reader, instances: Sequence[Instance]) -> Any:
        return reader.labels[instances[0].category_id]

    def crop(self, track: Track, windows: Windows) -> Array:
        return np.array(track.category)

    def mirror(self, value: Any, width: int) -> Any:
        return value


INPUTS: dict[str, Definition] = {
    "rgb": Rgb(),
    "visible_box": VisibleBox(),
    "visible_mask": VisibleMasks(),
    "neighbours": NeighbourMasks(),
    "flow": Flow(),
    "intrinsics": Intrinsics(),
    "category": Category(),
}
PICTURES = {name: each for name, each in INPUTS.items() if isinstance(each, Picture)}


def visible_patch(instance: Instance) -> Patch:
    assert instance.visible is not None
    return Patch.from_rle(instance.visible)


def files_of(inputs: Collection[str]) -> tuple[str, ...]:
    """Return the kinds of file that these inputs are read from, in a fixed order."""
    return tuple(dict.fromkeys(kind for name in INPUTS if name in inputs for kind in INPUTS[name].files))
