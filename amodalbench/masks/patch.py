"""Crop and paste windows of a frame, and hold a mask by its box, so that costs follow the object's size."""

from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from amodalbench.masks import rle
from amodalbench.masks.rle import Box, Mask, Rle, placed

_SMALL_FRAME = 1 << 16  # pixels; below it, compiled code encodes a frame sooner than NumPy does a box


class Patch:
    """It holds a mask of a `height` × `width` frame: `pixels` (h, w) at `box`, which lies within the frame.

    The box is tight in a patch from `of` or `from_rle`, and so in all that a method is given.
    """

    def __init__(self, pixels: Mask | Rle, box: Box, height: int, width: int) -> None:
        self._pixels, self.box, self.height, self.width = pixels, box, height, width

    @classmethod
    def of(cls, mask: "Mask | Patch") -> "Patch":
        """Copy a full-frame mask's box. A patch is returned as it is."""
        if isinstance(mask, Patch):
            return mask
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        return cls(mask[y : y + height, x : x + width].copy(), (x, y, x + width, y + height), *mask.shape)

    @classmethod
    def from_rle(cls, code: Rle) -> Self:
        """Wrap a mask, to decode it when its pixels are first read."""
        return cls(code, rle.box(code), *code["size"])

    @classmethod
    def pasted(
        cls, probabilities: NDArray[np.float32], window: Box, height: int, width: int, threshold: float = 0.5
    ) -> Self:
        """Stretch (h, w) probabilities over the window, which may reach outside the frame, and threshold."""
        x0, y0, x1, y1 = box = clipped(window, height, width)
        return cls(paste(probabilities, _from(box, window), y1 - y0, x1 - x0, threshold), box, height, width)

    @property
    def pixels(self) -> Mask:
        if isinstance(self._pixels, dict):
            self._pixels = rle.decode(self._pixels, self.box)
        return self._pixels

    def meets(self, window: Box) -> bool:
        """Tell whether its box and the window share a pixel."""
        x0, y0, x1, y1 = self.box
        return max(x0, window[0]) < min(x1, window[2]) and max(y0, window[1]) < min(y1, window[3])

    def within(self, window: Box) -> Mask:
        """Return a new array of the window's pixels. Outside the frame is false."""
        if not self.meets(window):
            return np.zeros((window[3] - window[1], window[2] - window[0]), np.bool_)
        return np.require(cut(self.pixels, _from(self.box, window)), requirements=["C", "OWNDATA"])

    def crop(self, window: Box, size: tuple[int, int]) -> Mask:
        """Stretch the window to `size` (height, width), taking the pixel under each centre."""
        if not self.meets(window):
            return np.zeros(size, np.bool_)
        return crop_mask(self.pixels, _from(self.box, window), size)

    def mask(self) -> Mask:
        """Return the full frame, (H, W)."""
        return self.within((0, 0, self.width, self.height))

    def rle(self) -> Rle:
        if self.height * self.width <= _SMALL_FRAME:
            return rle.encode(self.mask())
        return placed(self.pixels, *self.box[:2], self.height, self.width)

    def mirrored(self) -> "Patch":
        x0, y0, x1, y1 = self.box
        box = (self.width - x1, y0, self.width - x0, y1)
        return Patch(self.pixels[:, ::-1].copy(), box, self.height, self.width)

    def __or__(self, other: "Patch") -> "Patch":
        x0, y0, x1, y1 = zip(self.box, other.box, strict=True)
        box = (min(x0), min(y0), max(x1), max(y1))
        if not (self.pixels.size and other.pixels.size):
            return self if self.pixels.size else other
        return Patch(self.within(box) | other.within(box), box, self.height, self.width)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self.mask().astype(dtype or np.bool_, copy=False)


def _from(origin: Box, box: Box) -> Box:
    """Return `box`, counted from the other's top left corner."""
    x, y = origin[:2]
    return box[0] - x, box[1] - y, box[2] - x, box[3] - y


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
