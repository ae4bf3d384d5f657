"""Square crops, and the made-up occlusions that PCNet learns from."""

from math import sqrt

import numpy as np

from amodalbench.plugins import Box, Mask, Patch

SHIFT = 0.2  # of the crop's side
SCALE = (0.8, 1.2)
OVERLAP = (0.4, 1.0)  # of the eraser's crop with the object's
COVER = (0.001, 0.9)  # of the object, by the eraser
TRIES = 100


def square(mask: Patch, rng: np.random.Generator | None = None) -> Box:
    """A square window of three times the area of the mask's box; with `rng`, shifted and scaled at random."""
    left, top, right, bottom = mask.box
    width, height = right - left, bottom - top
    x, y = left + width / 2, top + height / 2
    side = max(sqrt(3 * width * height), 1.1 * width, 1.1 * height)
    if rng is not None:
        x += side * rng.uniform(-SHIFT, SHIFT)
        y += side * rng.uniform(-SHIFT, SHIFT)
        side /= rng.uniform(*SCALE)
    pixels = max(round(side), 1)
    x0, y0 = round(x - pixels / 2), round(y - pixels / 2)
    return x0, y0, x0 + pixels, y0 + pixels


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
        x, y = round(size * (1 + dx)), round(size * (1 + dy))
        placed = padded[y : y + size, x : x + size]
        if COVER[0] * area <= np.count_nonzero(placed & target) < COVER[1] * area:
            break
    return placed


def erase(
    visible: Patch, other: Patch, size: int, in_front: float, rng: np.random.Generator
) -> tuple[Mask, Mask, Mask]:
    """From two visible masks: what is left of the first, the eraser, and the first whole.

    Each is (size, size). With probability `in_front` the eraser cuts the object. Otherwise the object cuts
    the eraser, which teaches the network that a neighbour need not be an occluder.
    """
    target = visible.crop(square(visible, rng), (size, size))
    eraser = other.crop(square(other), (size, size))
    eraser = place(eraser[:, ::-1] if rng.random() < 0.5 else eraser, target, rng)
    if rng.random() < in_front:
        return target & ~eraser, eraser, target
    return target, eraser & ~target, target
