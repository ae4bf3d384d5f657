"""What the network sees of one object in one frame: planes of S × S cells over a square window."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from amodalbench.plugins import Box, Patch

FINE = 4  # samples along a cell's side, so that a cell can say how much of it a mask covers
REACH = 3 / 64  # of the window's side: the widest gap between two masks that still counts as a contact
LEAST_SIDE = 8  # of a window, in pixels
UNLISTED = 0.04  # the chance that a training example leaves out any one of its neighbours
SPECK = 0.003  # of a mask's largest piece: a smaller piece is taken for noise

Grid = NDArray[np.uint8]  # (FINE * S, FINE * S): 0 where empty, and elsewhere 1 or a neighbour's number
Plane = NDArray[np.float32]  # (S, S), from 0 to 1


class Cues(NamedTuple):
    planes: NDArray[np.float32]  # (C, S, S): the network's input
    free: Plane  # what is left to decide: the frame, less the visible mask if that is given
    near: Plane  # 1 where a neighbour may hide the object; everywhere, if no masks are given


def of_masks(
    frame: Plane, mask: Patch, others: Sequence[Patch], window: Box, rng: np.random.Generator | None
) -> Cues:
    """With `rng`, the neighbours are made as untidy as real ones. Where masks overlap, the object wins."""
    others = [each for each in others if not rng or rng.random() > UNLISTED]
    visible = sample(mask, window, len(frame))
    numbered = number(others, window, len(frame)) * (visible == 0)
    if rng and others:
        numbered = with_gaps(numbered, rng)
    seen, convex, around, edges = map(coverage, (visible, hull(visible), numbered, rims(numbered, FINE // 2)))
    planes = frame, seen, convex, around, edges, np.full_like(frame, bool(others))
    return Cues(np.stack(planes), (frame - seen).clip(0), within_reach(around))


def of_box(frame: Plane, box: Box, window: Box) -> Cues:
    return Cues(np.stack([frame, box_plane(box, window, len(frame))]), frame, np.ones_like(frame))


def shares(masks: Sequence[Patch | None], windows: Sequence[Box], size: int) -> NDArray[np.float32]:
    """(T, S, S): how much of each cell a frame's mask covers. A missing mask gives zeros."""
    nothing = np.zeros((size, size), np.float32)
    pairs = zip(masks, windows, strict=True)
    return np.stack([coverage(sample(mask, window, size)) if mask else nothing for mask, window in pairs])


def without_specks(mask: Patch) -> Patch:
    """A stray pixel would stretch the window and the hull, and pass for the far end of a hidden part."""
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(mask.pixels.astype(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    kept = np.r_[False, areas >= SPECK * areas.max(initial=0)]
    if kept[1:].all():
        return mask
    return Patch.of(Patch(kept[pieces], mask.box, mask.height, mask.width).mask())


def squares(boxes: Sequence[Box], times: float, span: int) -> list[Box]:
    """A window about each box's centre: `times` the longest side of any box within `span` frames of it."""
    longest = [max(x1 - x0, y1 - y0) for x0, y0, x1, y1 in boxes]
    windows = []
    for time, (x0, y0, x1, y1) in enumerate(boxes):
        side = max(round(times * max(longest[max(time - span, 0) : time + span + 1])), LEAST_SIDE)
        left, top = (x0 + x1 - side) // 2, (y0 + y1 - side) // 2
        windows.append((left, top, left + side, top + side))
    return windows


def sample(mask: Patch, window: Box, size: int) -> Grid:
    return mask.crop(window, (FINE * size, FINE * size)).view(np.uint8)


def number(masks: Sequence[Patch], window: Box, size: int) -> Grid:
    """All masks in one grid. Each has a number of its own, so that the edges between them remain."""
    grid = np.zeros((FINE * size, FINE * size), np.uint8)
    for index, mask in enumerate(masks):
        if mask.meets(window):
            np.maximum(grid, sample(mask, window, size) * np.uint8(index % 255 + 1), out=grid)
    return grid


def coverage(grid: Grid) -> Plane:
    """The share of each cell that the grid covers."""
    cells = cv2.threshold(grid, 0, 255, cv2.THRESH_BINARY)[1]
    for _ in range(FINE.bit_length() - 1):  # OpenCV halves twice faster than it quarters once
        cells = cv2.resize(cells, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cells.astype(np.float32) / np.float32(255)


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
