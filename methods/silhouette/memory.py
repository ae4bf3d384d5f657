"""Improve one frame's completion with what other frames show of the object's shape.

Each frame's completion becomes a signed distance on a grid of G × G cells. R other frames are aligned to this
one by an affine map, and their distances are averaged, each weighted by how sure it is of that cell. A frame
that fits badly, as when the object has bent or turned, is left out, so the completion then stays as it was.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from amodalbench.plugins import Box, Mask, Patch

from . import cues
from .scene import Draft

OFFSETS = (1, 2, 4, 7, 11, 16, 22, 30, 39, 49, 60, 75)  # the frames consulted, before and after
GRID, WINDOW = 96, 1.6  # the window's side is this many times that of the completion
POINTS, STEPS = 64, 6  # of the outline, and of Gauss-Newton
STIFFNESS = 1.8  # square pixels; how strongly a map is held to a plain shift, where the outline says little
OUTLIER = 0.5  # cells; a point that lies farther from the other outline pulls no harder
CLIP = 8.0  # cells; a distance beyond it counts no more
TOLERANCE = 1.25  # cells; a frame whose outline has a larger mean error is left out
LEAST_DOUBT = 0.07  # cells; the error of a distance to an outline that was seen
DOUBT, DEEPEST = 0.13, 12  # the error grows by this much for each cell into the guess, up to this many cells
LEAST_MOVE = 0.1  # cells; where a distance changes less, the completion keeps its own pixels
PATIENCE = 4  # frames for which a neighbour that has vanished still counts
VANISHED = 0.8  # of a neighbour's place, if it is now empty
GAP = 1  # pixels beside a neighbour in which an outline is not trusted
AROUND = np.array([[[0, 1, 0, -1, 0]], [[0, 0, 1, 0, -1]]], np.float32)  # x and y of a point and four more
CLOSING = np.ones((5, 5), np.uint8)  # It fills the gaps between masks that should meet.

Floats = NDArray[np.float32]


class Evidence(NamedTuple):
    """What one frame says of the object."""

    draft: Draft
    window: Box
    planes: Floats  # (G, G, 2): the signed distance in cells, positive inside, and its variance
    unhidden: Floats  # (G, G): 1 where the frame shows whether the object is there
    outline: Floats  # (P, 2): x and y in cells, of the part of the outline that is the object's own
    centre: Floats  # (2,): of the completion, in cells

    @property
    def cell(self) -> float:
        """A cell's side in pixels."""
        return (self.window[2] - self.window[0]) / GRID


def _evidence(draft: Draft, earlier: Sequence[Patch]) -> Evidence:
    """`earlier` are the object's neighbours in the last few frames, latest first."""
    visible, amodal, neighbours, _ = draft
    # The completion comes in the network's window, which is too large to hold for many frames.
    x, y, width, height = cv2.boundingRect(amodal.pixels.view(np.uint8))
    x, y = x + amodal.box[0], y + amodal.box[1]
    box = (x, y, x + width, y + height)
    amodal = Patch(amodal.within(box), box, amodal.height, amodal.width)
    (window,) = cues.squares([box], WINDOW, span=0)
    fine = (2 * GRID, 2 * GRID)
    seen, whole = (each.crop(window, fine).view(np.uint8) for each in (visible, amodal))
    distance = _distance_to(whole == 0) - _distance_to(whole > 0)

    hiding, near = np.zeros(fine, np.uint8), [each for each in neighbours if each.meets(window)]
    for each in near:
        hiding |= each.crop(window, fine)
    # A neighbour that has left an empty place was probably missed. Its edge must not pass for the object's.
    for each in (each for each in earlier if each.meets(window)):
        place = each.crop(window, fine)
        if np.count_nonzero(place > (hiding | seen)) > VANISHED * np.count_nonzero(place):
            hiding |= place
            near.append(each)
    frame = cues.box_plane((0, 0, visible.width, visible.height), window, 2 * GRID)
    hiding |= (frame < 1) | (whole > seen)
    reach = 2 * int(np.ceil(GAP * 2 * GRID / (window[2] - window[0]))) + 1
    hiding = cv2.dilate(hiding, np.ones((reach, reach), np.uint8))
    unhidden = cv2.resize(((hiding == 0) | (seen > 0)).astype(np.float32), (GRID, GRID))

    border = (seen > cv2.erode(seen, np.ones((3, 3), np.uint8))) & (hiding == 0)
    # A hidden cell is as deep in the guess as it is far from a seen outline. For any other cell, the depth
    # is how much nearer the guessed outline is, and so 0 where the nearest outline was seen.
    depth = (_distance_to(border) - abs(distance) * unhidden).clip(0, DEEPEST)
    points = np.argwhere(border)[:, ::-1]
    points = points[np.linspace(0, len(points) - 1, POINTS).astype(int)] if len(points) else points
    moments = cv2.moments(whole, binaryImage=True)
    centre = np.array([moments["m10"], moments["m01"]]) / max(moments["m00"], 1)
    planes = cv2.merge([distance, LEAST_DOUBT**2 + (DOUBT * depth) ** 2])
    draft = draft._replace(amodal=amodal, neighbours=near)
    return Evidence(draft, window, planes, unhidden, _in_cells(points), _in_cells(centre))


def _distance_to(samples: Mask) -> Floats:
    """Return each cell's distance (G, G), in cells, from the edge of a mask (2G, 2G). It is 0 inside."""
    far = (cv2.distanceTransform((~samples).view(np.uint8), cv2.DIST_L2, 3) - 0.5).clip(0, 2 * GRID)
    return cv2.resize(far, (GRID, GRID), interpolation=cv2.INTER_AREA) / 2


def _in_cells(samples: NDArray[np.generic]) -> Floats:
    """A cell is two samples wide, and its centre has a whole number."""
    return (samples.astype(np.float32) - 0.5) / 2


def with_memory(frames: Iterable[dict[int, Draft]]) -> Iterator[dict[int, Draft]]:
    """Yield each frame's drafts again, improved. Only the frames within the largest offset are held."""
    reach = max(OFFSETS)
    held: deque[dict[int, Evidence]] = deque([{}] * 2 * reach, maxlen=2 * reach + 1)
    recent: deque[dict[int, Draft]] = deque(maxlen=PATIENCE)

    def earlier_neighbours(number: int) -> list[Patch]:
        return [mask for drafts in recent if number in drafts for mask in drafts[number].neighbours]

    for time, drafts in enumerate(chain(frames, [{}] * reach)):
        held.append({number: _evidence(each, earlier_neighbours(number)) for number, each in drafts.items()})
        recent.appendleft(drafts)
        if time >= reach:
            others = [held[reach + sign * offset] for offset in OFFSETS for sign in (-1, 1)]
            yield {
                number: own.draft._replace(amodal=_fused(own, [it[number] for it in others if number in it]))
                for number, own in held[reach].items()
            }


def _fused(own: Evidence, others: Sequence[Evidence]) -> Patch:
    """Average the aligned distances, and keep the result wherever this frame may hide the object."""
    visible, amodal, neighbours, _ = own.draft
    if not (others and neighbours and len(own.outline)):
        return amodal
    maps, errors = _align(own, others)
    distance = own.planes[..., 0].clip(-CLIP, CLIP)
    length = max(int(np.count_nonzero((abs(distance) < 0.5) & (own.unhidden > 0.5))), 1)
    # The variance is squared, so that one frame which saw a part outweighs many that guessed it alike.
    weights = 1 / np.square(own.planes[..., 1])
    total = weights * distance
    for other, affine, error in zip(others, maps, errors, strict=True):
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpAffine(
            other.planes, affine, (GRID, GRID), flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        theirs = (warped[..., 0] * np.float32(other.cell / own.cell)).clip(-CLIP, CLIP)
        # The outline alone would miss a limb that the other frame has where this one shows background.
        differing = (abs(theirs.clip(-0.5, 0.5) - distance.clip(-0.5, 0.5)) * own.unhidden).sum() / length
        if (misfit := float(max(error, differing))) < TOLERANCE:
            weight = 1 / np.square(warped[..., 1] + misfit**2)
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
    distances = np.concatenate([each.planes[..., 0] for each in others])  # (R * G, G)
    zoom = np.array([own.cell / each.cell for each in others], np.float32)[:, None, None]
    rows = np.arange(len(others), dtype=np.float32)[:, None, None] * GRID
    # Points are counted from the centre in units of the object's radius, so that all six unknowns are alike.
    radius = GRID / WINDOW / 2
    points = np.c_[(own.outline - own.centre) / radius, np.ones(POINTS)].astype(np.float32)  # (P, 3)
    centres = np.stack([each.centre for each in others])[..., None]
    start = np.concatenate([zoom * radius * np.eye(2, dtype=np.float32), centres], axis=2)
    maps = start.copy()
    # A small object's outline is coarser, so it says less about turning and stretching.
    stiffness = np.diag(np.array([STIFFNESS, STIFFNESS, 1e-2] * 2, np.float32)) / own.cell**2
    for step in range(STEPS + 1):
        x, y = ((maps @ points.T)[..., None] + AROUND).clip(0, GRID - 1).transpose(1, 0, 2, 3)
        found = cv2.remap(distances, x.reshape(-1, 5), (y + rows).reshape(-1, 5), cv2.INTER_LINEAR)
        found = found.reshape(-1, POINTS, 5)
        residuals = found[..., 0] - 0.25  # The outline's samples lie a quarter of a cell inside.
        if step < STEPS:
            gradient = (found[..., 1:3] - found[..., 3:]) / 2
            slopes = (gradient[..., None] * points[:, None]).reshape(len(others), POINTS, 6)
            weighted = (slopes / np.maximum(abs(residuals) / OUTLIER, 1)[..., None]).transpose(0, 2, 1)
            pull = weighted @ residuals[..., None] + stiffness @ (maps - start).reshape(-1, 6, 1)
            maps -= np.linalg.solve(weighted @ slopes + stiffness, pull).reshape(-1, 2, 3)
    linear = maps[..., :2] / radius
    shift = maps[..., 2] - linear @ own.centre
    return np.concatenate([linear, shift[..., None]], axis=2), abs(residuals).mean(1) / zoom[:, 0, 0]
