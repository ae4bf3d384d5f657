"""Cut masks to square crops, and paste predictions back, by the authors' arithmetic or a more precise one."""

from math import sqrt
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from amodalbench.plugins import Box, Mask, Patch

Step = Literal["order", "complete"]


class Square(NamedTuple):
    """A square in pixels of the frame, with its centre at x, y."""

    x: float
    y: float
    side: float

    @classmethod
    def around(cls, mask: Patch) -> "Square":
        """Give the square three times the area of the mask's box, and at least 1.1 times its longer side."""
        left, top, right, bottom = mask.box
        width, height = right - left, bottom - top
        side = max(sqrt(3 * width * height), 1.1 * width, 1.1 * height)
        return cls(left + width / 2, top + height / 2, side)

    def truncated(self) -> Box:
        left, top, side = int(self.x - self.side / 2), int(self.y - self.side / 2), max(int(self.side), 1)
        return left, top, left + side, top + side

    def rounded(self) -> Box:
        side = max(round(self.side), 1)
        left, top = round(self.x - side / 2), round(self.y - side / 2)
        return left, top, left + side, top + side


def resize(pixels: Mask, size: int, interpolation: int) -> Mask:
    """Resize a mask to (size, size) with one of OpenCV's interpolations. A bilinear result is cut at 0.5."""
    if interpolation == cv2.INTER_LINEAR:
        return cv2.resize(pixels.astype(np.float32), (size, size), interpolation=interpolation) > 0.5
    return cv2.resize(pixels.view(np.uint8), (size, size), interpolation=interpolation).view(np.bool_)


class Cropper(NamedTuple):
    """Test-time crops of side `size`.

    The authors truncate windows, and threshold a prediction before they enlarge it. That is harmless at their
    256 pixels, but leaves steps in the outline at 32, which `precise` avoids.
    """

    size: int
    precise: bool

    def window(self, mask: Patch) -> Box:
        square = Square.around(mask)
        return square.rounded() if self.precise else square.truncated()

    def crop(self, pixels: Mask, step: Step) -> Mask:
        """Resize a window's pixels to (S, S)."""
        if self.precise:
            return resize(pixels, self.size, cv2.INTER_NEAREST_EXACT)
        return resize(pixels, self.size, cv2.INTER_NEAREST if step == "order" else cv2.INTER_LINEAR)

    def paste(
        self, probabilities: NDArray[np.float32], threshold: float, window: Box, height: int, width: int
    ) -> Patch:
        if self.precise:
            return Patch.pasted(probabilities, window, height, width, threshold)
        return Patch.pasted((probabilities > threshold).astype(np.float32), window, height, width)
