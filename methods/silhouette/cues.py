"""What the network sees of one object in one frame: planes of S × S cells over a square window."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from amodalbench.masks.crop import crop_mask
from amodalbench.masks.rle import Box, Mask

FINE = 4  # samples along a cell's side, so that a cell can say how much of it a mask covers
REACH = 3 / 64  # of the window's side: the widest gap between two masks that still counts as a contact
LEAST_SIDE = 8  # of a window, in pixels

Grid = NDArray[np.uint8]  # (FINE * S, FINE * S): 0 where empty, and elsewhere 1 or a neighbour's number
Plane = NDArray[np.float32]  # (S, S), from 0 to 1


def squares(boxes: Sequence[Box], times: float, span: int) -> list[Box]:
    """A window about each box's centre: `times` the longest side of any box within `span` frames of it."""
    longest = [max(x1 - x0, y1 - y0) for x0, y0, x1, y1 in boxes]
    windows = []
    for time, (x0, y0, x1, y1) in enumerate(boxes):
        side = max(round(times * max(longest[max(time - span, 0) : time + span + 1])), LEAST_SIDE)
        left, top = (x0 + x1 - side) // 2, (y0 + y1 - side) // 2
        windows.append((left, top, left + side, top + side))
    return windows


def sample(mask: Mask, window: Box, size: int) -> Grid:
    return crop_mask(mask, window, (FINE * size, FINE * size)).view(np.uint8)


def number(masks: Iterable[Mask], window: Box, size: int) -> Grid:
    """All masks in one grid. Each has a number of its own, so that the edges between them remain."""
    grid = np.zeros((FINE * size, FINE * size), np.uint8)
    x0, y0, x1, y1 = (max(edge, 0) for edge in window)
    for index, mask in enumerate(masks):
        if mask[y0:y1, x0:x1].any():
            np.maximum(grid, sample(mask, window, size) * np.uint8(index % 255 + 1), out=grid)
    return grid


def coverage(grid: Grid) -> Plane:
    """The share of each cell that the grid covers."""
    shares = cv2.threshold(grid, 0, 255, cv2.THRESH_BINARY)[1]
    for _ in range(FINE.bit_length() - 1):  # OpenCV halves twice faster than it quarters once
        shares = cv2.resize(shares, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return shares.astype(np.float32) / np.float32(255)


def box_plane(box: Box, window: Box, size: int) -> Plane:
    """The share of each cell that the box covers."""
    cells = (np.subtract(box, window[:2] * 2) * size / (window[2] - window[0]))[:, None]
    x0, y0, x1, y1 = (cells - np.arange(size)).clip(0, 1).astype(np.float32)
    return np.outer(y1 - y0, x1 - x0)


def hull(visible: Grid) -> Grid:
    filled = np.zeros_like(visible)
    if edges := cv2.findContours(visible, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        cv2.fillConvexPoly(filled, cv2.convexHull(np.vstack(edges)), (1,))
    return filled


def rims(numbered: Grid, width: int) -> Grid:
    """The outermost `width` samples of each numbered mask."""
    changes = cv2.morphologyEx(numbered, cv2.MORPH_GRADIENT, np.ones((2 * width + 1,) * 2, np.uint8))
    return numbered * (changes > 0)


def within_reach(neighbours: Plane) -> Plane:
    """1 for the cells that a neighbour may hide, and 0 for the rest."""
    side = 2 * round(REACH * len(neighbours)) + 1
    return (cv2.dilate(neighbours, np.ones((side, side), np.uint8)) > 0).astype(np.float32)


def with_gaps(numbered: Grid, rng: np.random.Generator) -> Grid:
    """Real masks seldom meet exactly, so in half of all training examples neighbours shrink a little."""
    if rng.random() < 0.5:
        return numbered
    return numbered - rims(numbered, 1 + int(0.7 * REACH * len(numbered) * rng.random() ** 2))
