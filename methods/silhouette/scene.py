"""Plain steps around the network: joining thin pieces, and agreeing on which object is in front."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from amodalbench.plugins import Box, Mask, Patch

MOST_PIECES = 8  # of one mask that are tried in pairs, largest first
LEAST_PIECE = 0.02  # of a visible mask; a smaller piece may be noise
SOLID = 0.8  # pieces are solid if they fill this much of their hulls
SLENDER = 4  # a piece's end is thin if it is this many times as long as it is thick
WIDER = 1.25  # two ends line up if together they are at most this much thicker, plus a pixel

Points = NDArray[np.int32]  # (P, 2): x and y in pixels


class Draft(NamedTuple):
    """One object in one frame, with its completion so far."""

    visible: Patch
    amodal: Patch
    neighbours: Sequence[Patch]
    is_neighbour: bool  # false for a detection too doubtful to count as hiding the others


def meeting(boxes: NDArray[np.int64], window: Box) -> list[int]:
    """Return the positions of those `boxes` (N, 4) that share a pixel with the window."""
    return np.flatnonzero(((boxes[:, :2] < window[2:]) & (boxes[:, 2:] > window[:2])).all(1)).tolist()


def joined(visible: Patch) -> Patch:
    """Fill the gaps between thin pieces that line up. A pole is too thin for the network's cells."""
    outlines = cv2.findContours(visible.pixels.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    if len(outlines) < 2:
        return visible
    pieces = [each[:, 0] for each in sorted(outlines, key=len, reverse=True)[:MOST_PIECES]]
    pixels = visible.pixels.astype(np.uint8)
    for first, second in combinations(pieces, 2):
        if (bridge := _bridge(first, second)) is not None:
            cv2.fillConvexPoly(pixels, bridge, (1,))
    return Patch(pixels > 0, visible.box, visible.height, visible.width)


def _bridge(first: Points, second: Points) -> Points | None:
    """Return the hull of two pieces' facing tips, if their ends lie in one narrow strip."""
    tip, other_tip = first[0], second[0]
    for _ in range(3):  # Each tip is the nearest point to the other.
        other_tip = second[_distances(second, tip).argmin()]
        tip = first[_distances(first, other_tip).argmin()]
    from_tips = _distances(first, tip), _distances(second, other_tip)
    # The outline's length is about twice a thin piece's, so this is its mean thickness.
    thickness = 2 * cv2.contourArea(first) / cv2.arcLength(first, True) + 1 if len(first) > 1 else 1

    def within(length: float) -> list[Points]:
        return [piece[far <= length] for piece, far in zip((first, second), from_tips, strict=True)]

    ends = within(max(2 * SLENDER * thickness, float(np.hypot(*(tip - other_tip))) / 2))
    thick, long = sorted(side + 1 for side in cv2.minAreaRect(ends[0])[1])
    together = min(cv2.minAreaRect(np.concatenate(ends))[1]) + 1
    if long < SLENDER * thick or together > WIDER * thick + 1:
        return None
    return cv2.convexHull(np.concatenate(within(SLENDER * thick)))


def _distances(points: Points, origin: Points) -> NDArray[np.float64]:
    return np.hypot(*(points - origin).T)


def looks_cut(visible: Patch) -> bool:
    """Say whether it is in solid pieces. An open shape such as a bicycle falls apart by itself."""
    if count_pieces(visible, visible) < 2:
        return False
    outlines = cv2.findContours(visible.pixels.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[
        0
    ]
    # An outline runs through its pixels' centres, so half of those pixels lie outside it.
    hulls = sum(cv2.contourArea(it) + cv2.arcLength(it, True) / 2 + 1 for it in map(cv2.convexHull, outlines))
    return bool(np.count_nonzero(visible.pixels) > SOLID * hulls)


def consistent(drafts: Mapping[int, Draft], rim: int = 0) -> dict[int, Draft]:
    """Of two objects that grow behind each other, let only one do so.

    That is the one that would be cut in two, or else the one that grows by the larger share of itself.
    The other keeps what lies within `rim` pixels of its visible mask, which does not count as growth.
    """
    numbers = [number for number, each in drafts.items() if each.is_neighbour]
    boxes = np.array([drafts[number].visible.box for number in numbers]).reshape(-1, 4)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * rim + 1,) * 2)
    growth: dict[tuple[int, int], Mask] = {}  # of the first behind the second, in its completion's box
    for one in numbers:
        visible, whole = drafts[one].visible, drafts[one].amodal
        added = whole.pixels & (cv2.dilate(visible.within(whole.box).view(np.uint8), disc) == 0)
        for other in (numbers[at] for at in meeting(boxes, whole.box)):
            if (behind := added & drafts[other].visible.within(whole.box)).any():
                growth[one, other] = behind

    def claim(one: int, other: int) -> tuple[bool, float, int]:
        visible, whole = drafts[one].visible, drafts[one].amodal
        share = np.count_nonzero(growth[one, other]) / np.count_nonzero(visible.pixels)
        is_cut = count_pieces(_without(whole, growth[one, other]), visible) > count_pieces(whole, visible)
        return is_cut, share, one

    agreed = dict(drafts)
    for (one, other), behind in growth.items():
        if (other, one) in growth and claim(one, other) < claim(other, one):
            agreed[one] = agreed[one]._replace(amodal=_without(agreed[one].amodal, behind))
    return agreed


def count_pieces(whole: Patch, visible: Patch) -> int:
    """Count the separate pieces of a completion that hold a part of the visible mask."""
    areas = np.bincount(cv2.connectedComponents(whole.pixels.view(np.uint8))[1][visible.within(whole.box)])
    return int(np.count_nonzero(areas > LEAST_PIECE * areas.sum()))


def _without(whole: Patch, pixels: Mask) -> Patch:
    return Patch(whole.pixels & ~pixels, whole.box, whole.height, whole.width)
