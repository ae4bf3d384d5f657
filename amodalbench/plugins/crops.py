"""Cut T windows from T frames. A size is height, then width."""

from collections.abc import Iterable, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from amodalbench.masks.crop import crop_image, crop_mask
from amodalbench.masks.patch import Patch
from amodalbench.masks.rle import Box, Mask
from amodalbench.plugins.track import Frames, Masks, patches_of

Size = tuple[int, int]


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
    key = (frames.sources[time], *window, size, antialias) if isinstance(frames, Frames) else None
    if isinstance(frames, Frames) and key in frames.crops:
        return frames.crops.pop(key)
    crop = (_antialiased if antialias else crop_image)(frames[time], window, size)
    if keep and isinstance(frames, Frames):
        frames.crops[key] = crop
    return crop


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
