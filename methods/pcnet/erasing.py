"""Make up the occlusions that PCNet learns from."""

from collections.abc import Callable

import cv2
import numpy as np

from amodalbench.plugins import Mask, Patch

from .crops import Square, resize

SHIFT = 0.2  # of the crop's side
SCALE = (0.8, 1.2)
OVERLAP = (0.4, 1.0)  # of the eraser's crop with the object's
COVER = (0.001, 0.9)  # of the object, by the eraser
SMALLEST_SIDE = 5  # of a window, in pixels of the frame
TRIES = 100


def large_enough(mask: Patch, draw: Callable[[], Patch]) -> Patch:
    """Replace a speck by a random object. The last try stands, as a set may hold nothing but specks."""
    for _ in range(TRIES):
        if Square.around(mask).side >= SMALLEST_SIDE:
            break
        mask = draw()
    return mask


def random_crop(mask: Patch, size: int, rng: np.random.Generator, shift: bool) -> Mask:
    """Cut the mask to (size, size) in a window that is scaled at random, and with `shift` also moved."""
    x, y, side = Square.around(mask)
    if shift:
        x += side * rng.uniform(-SHIFT, SHIFT)
        y += side * rng.uniform(-SHIFT, SHIFT)
    window = Square(x, y, side / rng.uniform(*SCALE)).truncated()
    return resize(mask.within(window), size, cv2.INTER_NEAREST)


def place(eraser: Mask, target: Mask, rng: np.random.Generator) -> Mask:
    """Shift the (S, S) eraser until it covers some of the target but not most. The last try stands."""
    size = len(target)
    padded = np.zeros((3 * size, 3 * size), np.bool_)
    padded[size:-size, size:-size] = eraser
    area = np.count_nonzero(target)
    for _ in range(TRIES):
        overlap = rng.uniform(*OVERLAP)
        dx = rng.uniform(overlap - 1, 1 - overlap)
        dy = (1 - overlap / (1 - abs(dx))) * (1 if rng.random() < 0.5 else -1)
        x, y = size + int(size * dx), size + int(size * dy)
        placed = padded[y : y + size, x : x + size]
        if COVER[0] * area <= np.count_nonzero(placed & target) < COVER[1] * area:
            break
    return placed


def erase(
    visible: Patch, other: Patch, size: int, in_front: float, rng: np.random.Generator
) -> tuple[Mask, Mask, Mask]:
    """Erase one visible mask with another. Return what is left of it, the eraser, and the whole mask.

    Each is (size, size). With probability `in_front` the eraser cuts the object. Otherwise the object cuts
    the eraser, which teaches the network that a neighbour need not be an occluder.
    """
    target = random_crop(visible, size, rng, shift=True)
    eraser = random_crop(other, size, rng, shift=False)
    eraser = place(eraser[:, ::-1] if rng.random() < 0.5 else eraser, target, rng)
    if rng.random() < in_front:
        return target & ~eraser, eraser, target
    return target, eraser & ~target, target
