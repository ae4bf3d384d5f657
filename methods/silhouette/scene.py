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


def consistent(drafts: Mapping[int, Draft], rim: int = 0) -> dict[int, Draft]:
    """Of two objects that grow behind each other, let only one do so.

    That is the one that would be cut in two, or else the one that grows by the larger share of itself.
    The other keeps what lies within `rim` pixels of its visible mask.
    """
    numbers = [number for number, each in drafts.items() if each.is_neighbour]
    boxes = np.array([drafts[number].visible.box for number in numbers]).reshape(-1, 4)
    shares: dict[tuple[int, int], float] = {}  # the first's growth behind the second, over its own area
    for one in numbers:
        area = np.count_nonzero(drafts[one].visible.pixels)
        for other in (numbers[at] for at in meeting(boxes, drafts[one].amodal.box)):
            shares[one, other] = np.count_nonzero(_behind(drafts[one], drafts[other])) / area

    def claim(one: int, other: int) -> tuple[bool, float, int]:
        return _is_cut_in_two(drafts[one], drafts[other]), shares[one, other], one

    agreed = dict(drafts)
    for (one, other), share in shares.items():
        if share and shares.get((other, one)) and claim(one, other) < claim(other, one):
            visible, whole = drafts[one].visible, agreed[one].amodal
            disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * rim + 1,) * 2)
            kept = cv2.dilate(visible.within(whole.box).view(np.uint8), disc) > 0
            pixels = whole.pixels & (kept | ~drafts[other].visible.within(whole.box))
            agreed[one] = agreed[one]._replace(amodal=Patch(pixels, whole.box, whole.height, whole.width))
    return agreed


def _is_cut_in_two(one: Draft, other: Draft) -> bool:
    """Say whether the first's visible pieces hang together only by its growth behind the second."""
    seen = one.visible.within(one.amodal.box)

    def count_pieces(pixels: Mask) -> int:
        areas = np.bincount(cv2.connectedComponents(pixels.view(np.uint8))[1][seen])
        return int(np.count_nonzero(areas > LEAST_PIECE * areas.sum()))

    return count_pieces(one.amodal.pixels & ~_behind(one, other)) > count_pieces(one.amodal.pixels)


def _behind(one: Draft, other: Draft) -> Mask:
    """Return what the first has added where the second is seen, within the box of the first's completion."""
    box = one.amodal.box
    return one.amodal.pixels & other.visible.within(box) & ~one.visible.within(box)
