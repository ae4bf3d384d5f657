"""Improve one frame's completion with what other frames show of the object's shape.

Each frame's completion becomes a signed distance on a grid of G × G cells. R other frames are aligned to this
one by an affine map, and their distances are averaged. A frame that fits badly, as when the object has bent
or turned, gets almost no weight, so the completion then stays as it was.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from amodalbench.plugins import Box, Patch

from . import cues
from .scene import Draft

OFFSETS = (1, 2, 4, 8, 15, 25, 32, 40, 50, 60)  # the frames consulted, before and after
GRID, WINDOW = 96, 1.6  # the window's side is this many times that of the completion
POINTS, STEPS = 64, 6  # of the outline, and of Gauss-Newton
STIFFNESS = 1.0  # how strongly a map is held to a plain shift, where the outline says little
CLIP = 8.0  # cells; a distance beyond it counts no more
TOLERANCE = 0.35  # cells; a frame's weight falls as a Gaussian of its outline's mean error, to 1/e here
HIDDEN_WEIGHT = 0.1  # of a cell that a neighbour hid in that frame, where the completion is a guess
OWN_WEIGHT = 0.04  # of this frame's own completion
LEAST_MOVE = 0.25  # cells
GAP = 1  # pixels beside a neighbour in which an outline is not trusted
CLOSING = np.ones((5, 5), np.uint8)  # It fills the gaps between masks that should meet.

Floats = NDArray[np.float32]


class Evidence(NamedTuple):
    """What one frame says of the object."""

    draft: Draft
    window: Box
    planes: Floats  # (G, G, 4): signed distance in cells, positive inside; its two slopes; 1 where unhidden
    outline: Floats  # (P, 2): x and y in cells, of the part of the outline that is the object's own
    centre: Floats  # (2,): of the completion, in cells

    @property
    def cell(self) -> float:
        """A cell's side in pixels."""
        return (self.window[2] - self.window[0]) / GRID


def _evidence(draft: Draft) -> Evidence:
    visible, amodal, neighbours, _ = draft
    x, y, width, height = cv2.boundingRect(
        amodal.pixels.view(np.uint8)
    )  # Its own box is the network's window.
    x, y = x + amodal.box[0], y + amodal.box[1]
    (window,) = cues.squares([(x, y, x + width, y + height)], WINDOW, span=0)
    fine = (2 * GRID, 2 * GRID)
    seen, whole = (each.crop(window, fine).view(np.uint8) for each in (visible, amodal))
    inside, outside = (cv2.distanceTransform(each, cv2.DIST_L2, 3) for each in (whole, 1 - whole))
    signed = (inside - outside + 0.5 - whole).clip(-2 * GRID, 2 * GRID).astype(np.float32)
    distance = cv2.resize(signed, (GRID, GRID), interpolation=cv2.INTER_AREA) / 2

    hiding = np.zeros(fine, np.uint8)
    for each in neighbours:
        if each.meets(window):
            hiding |= each.crop(window, fine)
    frame = cues.box_plane((0, 0, visible.width, visible.height), window, 2 * GRID)
    hiding |= (frame < 1) | (whole > seen)
    reach = 2 * int(np.ceil(GAP * 2 * GRID / (window[2] - window[0]))) + 1
    hiding = cv2.dilate(hiding, np.ones((reach, reach), np.uint8))
    unhidden = cv2.resize(((hiding == 0) | (seen > 0)).astype(np.float32), (GRID, GRID))

    border = seen > cv2.erode(seen, np.ones((3, 3), np.uint8))
    points = np.argwhere(border & (hiding == 0))[:, ::-1]
    points = points[np.linspace(0, len(points) - 1, POINTS).astype(int)] if len(points) else points
    slopes = [cv2.Sobel(distance, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1))]
    moments = cv2.moments(whole, binaryImage=True)
    centre = np.array([moments["m10"], moments["m01"]]) / max(moments["m00"], 1)
    planes = cv2.merge([distance, *slopes, unhidden])
    return Evidence(draft, window, planes, _in_cells(points), _in_cells(centre))


def _in_cells(samples: NDArray[np.generic]) -> Floats:
    """A cell is two samples wide, and its centre has a whole number."""
    return (samples.astype(np.float32) - 0.5) / 2


def with_memory(frames: Iterable[dict[int, Draft]]) -> Iterator[dict[int, Draft]]:
    """Yield each frame's drafts again, improved. Only the frames within the largest offset are held."""
    reach = max(OFFSETS)
    held: deque[dict[int, Evidence]] = deque([{}] * 2 * reach, maxlen=2 * reach + 1)
    for time, drafts in enumerate(chain(frames, [{}] * reach)):
        held.append({number: _evidence(each) for number, each in drafts.items()})
        if time >= reach:
            others = [held[reach + sign * offset] for offset in OFFSETS for sign in (-1, 1)]
            yield {
                number: own.draft._replace(amodal=_fused(own, [it[number] for it in others if number in it]))
                for number, own in held[reach].items()
            }


def _fused(own: Evidence, others: Sequence[Evidence]) -> Patch:
    """Average the aligned distances, and keep the result wherever this frame may hide the object."""
    visible, amodal, nearby, _ = own.draft
    neighbours = [each for each in nearby if each.meets(own.window)]
    if not (others and neighbours and len(own.outline)):
        return amodal
    maps, errors = _align(own, others)
    distance, unhidden = own.planes[..., 0].clip(-CLIP, CLIP), own.planes[..., 3]
    length = max(int(np.count_nonzero((abs(distance) < 0.5) & (unhidden > 0.5))), 1)
    total, weights = OWN_WEIGHT * distance, np.full_like(distance, OWN_WEIGHT)
    for other, affine, error in zip(others, maps, errors, strict=True):
        if error > 3 * TOLERANCE:  # Its weight would be next to nothing.
            continue
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpAffine(
            other.planes, affine, (GRID, GRID), flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        theirs = (warped[..., 0] * np.float32(other.cell / own.cell)).clip(-CLIP, CLIP)
        # The outline alone would miss a limb that the other frame has where this one shows background.
        differing = float((abs(theirs.clip(-0.5, 0.5) - distance.clip(-0.5, 0.5)) * unhidden).sum())
        fit = np.exp(-((max(error, differing / length) / TOLERANCE) ** 2))
        weight = np.float32(fit) * (HIDDEN_WEIGHT + (1 - HIDDEN_WEIGHT) * warped[..., 3])
        total += weight * theirs
        weights += weight
    fused = total / weights
    place = own.window, visible.height, visible.width
    inside, moved = Patch.pasted(fused, *place, 0), Patch.pasted(abs(fused - distance), *place, LEAST_MOVE)
    box = inside.box
    # The grid is coarser than the frame, so the completion keeps its own pixels wherever it hardly moves.
    pixels = np.where(moved.pixels, inside.pixels, amodal.within(box))
    # Where this frame shows background, no other frame can overrule it.
    occupied = np.any([each.within(box) for each in (amodal, *neighbours)], axis=0).view(np.uint8)
    pixels &= cv2.morphologyEx(occupied, cv2.MORPH_CLOSE, CLOSING) > 0
    return Patch(pixels, box, visible.height, visible.width) | visible


def _align(own: Evidence, others: Sequence[Evidence]) -> tuple[Floats, Floats]:
    """Fit maps (R, 2, 3) from this frame's cells to the others', and return them with their errors (R,).

    A map puts this frame's own outline on the other's. An error is the mean distance left, in cells.
    """
    planes = np.concatenate([each.planes for each in others])  # (R * G, G, 4)
    zoom = np.array([own.cell / each.cell for each in others], np.float32)[:, None, None]
    rows = np.arange(len(others), dtype=np.float32)[:, None] * GRID
    # Points are counted from the centre in units of the object's radius, so that all six unknowns are alike.
    radius = GRID / WINDOW / 2
    points = np.c_[(own.outline - own.centre) / radius, np.ones(POINTS)].astype(np.float32)  # (P, 3)
    centres = np.stack([each.centre for each in others])[..., None]
    start = np.concatenate([zoom * radius * np.eye(2, dtype=np.float32), centres], axis=2)
    maps = start.copy()
    stiffness = np.diag(np.array([STIFFNESS, STIFFNESS, 1e-3] * 2, np.float32))
    for step in range(STEPS + 1):
        x, y = (maps @ points.T).clip(0, GRID - 1).transpose(1, 0, 2)
        found = cv2.remap(planes, np.ascontiguousarray(x), y + rows, cv2.INTER_LINEAR)  # (R, P, 4)
        residuals = found[..., 0] - 0.25  # The outline's samples lie a quarter of a cell inside.
        if step < STEPS:
            slopes = (found[..., 1:3, None] * points[:, None]).reshape(len(others), POINTS, 6)
            weighted = (slopes / np.maximum(abs(residuals), 1)[..., None]).transpose(0, 2, 1)
            pull = weighted @ residuals[..., None] + stiffness @ (maps - start).reshape(-1, 6, 1)
            maps -= np.linalg.solve(weighted @ slopes + stiffness, pull).reshape(-1, 2, 3)
    linear = maps[..., :2] / radius
    shift = maps[..., 2] - linear @ own.centre
    return np.concatenate([linear, shift[..., None]], axis=2), abs(residuals).mean(1) / zoom[:, 0, 0]
