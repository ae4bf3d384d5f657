"""Cut a window out of a frame, and put a prediction back."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from amodalbench.masks.rle import Box, Mask


def doubled(box: Box, height: int, width: int) -> Box:
    """Double the box about its centre and clip it to the frame, as EoRaS's authors do."""
    x0, y0, x1, y1 = box
    x, y, half_width, half_height = (x0 + x1) // 2, (y0 + y1) // 2, x1 - x0, y1 - y0
    return (
        max(0, x - half_width),
        max(0, y - half_height),
        min(width, x + half_width + 1),
        min(height, y + half_height + 1),
    )


def _overlap(window: Box, height: int, width: int) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
    """Return the pixels that window and frame share, as slices of the frame and of the window."""
    x0, y0, x1, y1 = window
    left, top = max(x0, 0), max(y0, 0)
    right, bottom = max(min(x1, width), left), max(min(y1, height), top)
    return np.s_[top:bottom, left:right], np.s_[top - y0 : bottom - y0, left - x0 : right - x0]


def _cut(frame: NDArray[Any], window: Box) -> NDArray[Any]:
    x0, y0, x1, y1 = window
    in_frame, in_window = _overlap(window, *frame.shape[:2])
    patch = frame[in_frame]
    if patch.shape[:2] == (y1 - y0, x1 - x0):
        return patch
    padded = np.zeros((y1 - y0, x1 - x0, *frame.shape[2:]), frame.dtype)
    padded[in_window] = patch
    return padded


def crop_image(image: NDArray[Any], window: Box, size: tuple[int, int]) -> NDArray[Any]:
    """Stretch a window of (H, W, C) to `size` (height, width), bilinearly. Outside the frame is zero."""
    return cv2.resize(_cut(image, window), size[::-1], interpolation=cv2.INTER_LINEAR)


def crop_mask(mask: Mask, window: Box, size: tuple[int, int]) -> Mask:
    """Stretch a window of a mask to `size` (height, width), taking the pixel under each centre."""
    patch = _cut(mask, window).view(np.uint8)
    return cv2.resize(patch, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT).view(np.bool_)


def paste(
    probabilities: NDArray[np.float32], window: Box, height: int, width: int, threshold: float = 0.5
) -> Mask:
    """Stretch (h, w) probabilities over the window, and threshold them into an empty frame."""
    x0, y0, x1, y1 = window
    patch = cv2.resize(probabilities, (x1 - x0, y1 - y0), interpolation=cv2.INTER_LINEAR) > threshold
    in_frame, in_window = _overlap(window, height, width)
    mask = np.zeros((height, width), np.bool_)
    mask[in_frame] = patch[in_window]
    return mask
