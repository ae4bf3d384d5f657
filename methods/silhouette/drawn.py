"""Stills of flat outlines that hide each other. They have masks and no pictures, and are drawn in memory."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from amodalbench.data.schema import Dataset, Frame, Id, Instance
from amodalbench.masks import rle
from amodalbench.masks.rle import Mask
from amodalbench.scenes.config import SPLITS

from .outlines import KINDS, Outline

SIDE = 192  # of a frame, in pixels
OBJECTS = (2, 7)  # the fewest and the most in a scene
LEAST_VISIBLE = 0.15  # an object that would show a smaller share of itself is left out
SUBPIXEL_BITS = 4


class Placed(NamedTuple):
    kind: int  # its position in KINDS
    amodal: Mask
    centre: NDArray[np.float64]  # x, y in pixels
    half: NDArray[np.float64]  # of its width and height
    nearness: float  # the larger hides the smaller


def draw_shapes(split: str, scenes: int) -> Dataset:
    """The first `scenes` scenes of an endless split."""
    frames: list[Frame] = []
    instances: list[Instance] = []
    for index in range(scenes):
        rng = np.random.default_rng([SPLITS.index(split), index])
        frames.append(Frame(index, f"{index}.png", SIDE, SIDE))
        covered = np.zeros((SIDE, SIDE), np.bool_)
        for each in sorted(_place(rng), key=lambda each: -each.nearness):
            visible = each.amodal & ~covered
            if np.count_nonzero(visible) > LEAST_VISIBLE * np.count_nonzero(each.amodal):
                covered |= each.amodal
                masks = rle.encode(each.amodal), rle.encode(visible)
                instances.append(Instance(index, each.kind, *masks, id=len(instances)))
    names: dict[Id, str] = dict(enumerate(kind.__name__ for kind in KINDS))
    return Dataset(f"drawn-shapes:{split}", "amodalbench", Path(), names, frames, instances)


def _place(rng: Generator) -> Iterator[Placed]:
    """Each object stands beside an earlier one, or on it. What stands lower in the frame is mostly nearer."""
    shares = rng.dirichlet(3 * np.array(list(KINDS.values())))  # like things keep company
    tilt, roll = rng.uniform(0, 1.2), rng.normal(0, 0.05)
    disorder = rng.choice([0.05, 0.3, 3], p=[0.5, 0.3, 0.2])
    usual_size, variety = SIDE * rng.uniform(0.22, 0.4), rng.choice([0.2, 0.3, 0.6])
    roughness = rng.random() ** 2
    placed: list[Placed] = []
    for _ in range(rng.integers(*OBJECTS, endpoint=True)):
        kind = int(rng.choice(len(KINDS), p=shares))
        size = min(usual_size * np.exp(rng.normal(0, variety)), 1.5 * SIDE)
        outline, half = _fit(list(KINDS)[kind](rng, tilt), size, roll + rng.normal(0, 0.05))
        centre, nearness = SIDE * rng.uniform(0.35, 0.65, 2), None
        if placed:
            other = placed[rng.integers(len(placed))]
            if rng.random() < 0.15:
                centre = other.centre + other.half * rng.uniform([-0.6, -0.8], [0.6, 0.3])
                centre[1] -= 0.6 * half[1]
                nearness = other.nearness + 1e-3
            else:
                angle, apart = rng.uniform(0, 2 * np.pi), rng.uniform(0.4, 1.1)
                centre = other.centre + apart * (half + other.half) * [np.cos(angle), np.sin(angle)]
        centre = centre.clip(0.05 * SIDE, 0.95 * SIDE)
        if nearness is None:
            nearness = (centre[1] + half[1] - 0.5 * np.sin(tilt) * half.min()) / usual_size
            nearness += rng.normal(0, disorder)
        amodal = _fill([polygon + centre for polygon in outline], size, roughness, rng)
        placed.append(Placed(kind, amodal, centre, half, nearness))
        yield placed[-1]


def _fit(outline: Outline, size: float, roll: float) -> tuple[Outline, NDArray[np.float64]]:
    """The outline about the origin with `size` as its longer side, and half of its width and height."""
    turn = cv2.getRotationMatrix2D((0, 0), np.degrees(roll), 1)[:, :2]
    outline = [polygon @ turn for polygon in outline]
    points = np.vstack(outline)
    low, high = points.min(0), points.max(0)
    scale = size / (high - low).max()
    return [(polygon - (low + high) / 2) * scale for polygon in outline], (high - low) / 2 * scale


def _fill(outline: Outline, size: float, roughness: float, rng: Generator) -> Mask:
    """Corners are rounded and edges waver, as those of real masks do."""
    canvas = np.zeros((SIDE, SIDE), np.uint8)
    for polygon in outline:  # one call for all would leave their overlaps empty
        cv2.fillPoly(canvas, [(polygon * 2**SUBPIXEL_BITS).astype(np.int32)], (255,), shift=SUBPIXEL_BITS)
    blurred = cv2.GaussianBlur(canvas, (0, 0), 0.5 + size * 0.025 * rng.random() * (0.3 + roughness))
    cells = rng.integers(12, 48)
    levels = rng.normal(128, 45 * roughness, (cells, cells)).clip(30, 225).astype(np.uint8)
    return np.greater(blurred, cv2.resize(levels, (SIDE, SIDE)))
