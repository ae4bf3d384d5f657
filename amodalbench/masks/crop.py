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
    return clipped((x - half_width, y - half_height, x + half_width + 1, y + half_height + 1), height, width)


def clipped(window: Box, height: int, width: int) -> Box:
    x0, y0, x1, y1 = window
    return min(max(x0, 0), width), min(max(y0, 0), height), min(max(x1, 0), width), min(max(y1, 0), height)


def cut(frame: NDArray[Any], window: Box) -> NDArray[Any]:
    """Return a window of (H, W, ...), which may be a view. Outside the frame is zero."""
    x0, y0, x1, y1 = window
    inside = frame[max(y0, 0) : max(y1, 0), max(x0, 0) : max(x1, 0)]
    if inside.shape[:2] == (y1 - y0, x1 - x0):
        return inside
    padded = np.zeros((y1 - y0, x1 - x0, *frame.shape[2:]), frame.dtype)
    padded[max(-y0, 0) :, max(-x0, 0) :][: inside.shape[0], : inside.shape[1]] = inside
    return padded


def crop_image(image: NDArray[Any], window: Box, size: tuple[int, int]) -> NDArray[Any]:
    """Stretch a window of (H, W, C) to `size` (height, width), bilinearly. Outside the frame is zero."""
    return cv2.resize(cut(image, window), size[::-1], interpolation=cv2.INTER_LINEAR)


def crop_mask(mask: Mask, window: Box, size: tuple[int, int]) -> Mask:
    """Stretch a window of a mask to `size` (height, width), taking the pixel under each centre."""
    patch = cut(mask, window).view(np.uint8)
    return cv2.resize(patch, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT).view(np.bool_)


def paste(
    probabilities: NDArray[np.float32], window: Box, height: int, width: int, threshold: float = 0.5
) -> Mask:
    """Stretch (h, w) probabilities over the window, and threshold them into an empty frame."""
    x0, y0, x1, y1 = window
    patch = cv2.resize(probabilities, (x1 - x0, y1 - y0), interpolation=cv2.INTER_LINEAR) > threshold
    return np.ascontiguousarray(cut(patch, (-x0, -y0, width - x0, height - y0)))
