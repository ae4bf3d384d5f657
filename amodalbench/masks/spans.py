"""Decode, check and measure many run-length masks at once, so that each step is one NumPy call for all.

The N masks lie end to end on one line, each column after column. A span is a run of foreground on that line.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]

_LONGEST_NUMBER = 6  # characters; enough for any run of the largest frame


class BadMask(ValueError):
    """A mask can't be used."""

    position = 0  # its place in the batch, when there is one


class Spans(NamedTuple):
    """It holds the spans of N masks. A mask that ends on background has an empty span at its end."""

    edges: Ints  # (S, 2): where each span starts and ends
    bounds: Ints  # (N + 1,): where each mask starts in `edges`
    origins: Ints  # (N + 1,): where each mask starts on the line
    heights: Ints  # (N,)
    area: Ints  # (N,)
    with_empty_runs: Ints  # the positions of the masks that have an empty run after their first run

    def boxes(self) -> Ints:
        """Return (4, N): x0, y0, x1 and y1 of each mask. The box of an empty mask means nothing."""
        first, last, counts = self.bounds[:-1], self.bounds[1:] - 1, np.diff(self.bounds)
        starts, ends = self.edges.T
        last -= (starts[last] == ends[last]) & (last > first)  # pass over the empty span at a mask's end
        x0, x1 = (np.array([starts[first], ends[last] - 1]) - self.origins[:-1]) // self.heights
        # Within one frame every place fits in 32 bits, in which these steps are quicker.
        tops = (starts - np.repeat(self.origins[:-1], counts)).astype(np.uint32)
        tops %= np.repeat(self.heights.astype(np.uint32), counts)
        tops[self.bounds[1:] - 1] = tops[last]
        bottoms = tops + (ends - starts).astype(np.uint32)
        y0, y1 = np.minimum.reduceat(tops, first), np.maximum.reduceat(bottoms, first)
        wraps = y1 > self.heights  # a span goes on into the next column
        return np.array([x0, y0 * ~wraps, x1 + 1, np.minimum(y1, self.heights)])

    def shared(self, ours: Ints, other: "Spans", theirs: Ints) -> Ints:
        """Count the pixels that each of our masks shares with its partner, of one size, among `theirs`."""
        counts = np.diff(self.bounds)[ours]
        # Each of our spans is moved along the line to where the other mask of its pair lies.
        moved = self.edges.take(ranges(self.bounds[ours], counts), axis=0).ravel()
        moved += np.repeat(other.origins[theirs] - self.origins[ours], 2 * counts)
        covered = pixels_within(other.edges, moved.reshape(-1, 2))
        return np.add.reduceat(covered, np.cumsum(counts) - counts).astype(np.int64)


def ranges(starts: Ints, counts: Ints) -> Ints:
    """Concatenate the ranges that have these starts and lengths: (5, 0) and (2, 1) give 5, 6, 0."""
    return np.arange(counts.sum()) + np.repeat(starts + counts - np.cumsum(counts), counts)


def pixels_within(spans: Ints, windows: Ints) -> NDArray[np.float64]:
    """Count the pixels of the sorted spans (S, 2) that lie in each of the windows (W, 2)."""
    if not (len(spans) and len(windows)):
        return np.zeros(len(windows))
    before = np.zeros(spans.shape)  # the pixels before each edge
    before[:, 1] = np.cumsum(spans[:, 1] - spans[:, 0])
    before[1:, 0] = before[:-1, 1]
    at_start, at_end = np.interp(windows, spans.ravel(), before.ravel()).T
    return at_end - at_start


def pieces(origins: Ints, sets: Sequence[Ints]) -> tuple[Ints, Ints]:
    """Cut the line at every edge of K sets of spans. Return the cuts, and each piece's cell.

    Bit k of a cell is set if the piece lies in set k. The bits above those hold its mask's position.
    """
    bits = len(sets)
    toggles = np.concatenate([edges.ravel() << bits | 1 << bit for bit, edges in enumerate(sets)])
    toggles.sort(kind="stable")
    cuts, cell = toggles >> bits, np.bitwise_xor.accumulate(toggles[:-1]) & ((1 << bits) - 1)
    per_mask = np.diff(np.searchsorted(cuts[:-1], origins[:-1]), append=len(cell))
    return cuts, cell + np.repeat(np.arange(len(per_mask)) << bits, per_mask)


def _numbers(texts: list[str]) -> tuple[NDArray[np.int32], Ints, NDArray[np.bool_]]:
    """Decode COCO's signed numbers: five bits to a character, low bits first, and bit 32 for "more".

    Return them in pairs, where each text's pairs start, and which texts got a zero to fill their last pair.
    """
    chars = np.frombuffer("0".join([*texts, ""]).encode(errors="surrogatepass"), np.uint8) - np.uint8(48)
    if not all(texts):
        raise BadMask("corrupt RLE: `counts` is empty")
    if chars.max(initial=0) > 63:
        raise BadMask("corrupt RLE: `counts` has a character outside COCO's alphabet, `0` to `o`")
    offsets, more = np.array([0, *[len(text) + 1 for text in texts]]).cumsum(), chars >= 32
    if more[offsets[1:] - 2].any():
        raise BadMask("corrupt RLE: `counts` stops in the middle of a number")
    # Each number is put together at its last character, which holds the sign.
    values, is_last = ((chars * np.uint8(8)).view(np.int8) >> 3).astype(np.int32), ~more
    longer = np.flatnonzero(more[:-1] & is_last[1:]) + 1
    for back in range(1, _LONGEST_NUMBER):
        values[longer] = values[longer] * 32 + (chars[longer - back] & 31)
        if not len(longer := longer[more[longer - back - 1]]):
            break
    else:
        raise BadMask("corrupt RLE: `counts` has a run too long for any image")
    filled = np.add.reduceat(is_last.view(np.uint8), offsets[:-1], dtype=np.uint8) % 2 == 0
    is_last[offsets[1:] - 1] = filled
    places = np.flatnonzero(is_last)
    return values.take(places).reshape(-1, 2), places.searchsorted(offsets) // 2, filled


def decode(texts: list[str], heights: Ints, widths: Ints) -> Spans:
    """Decode compressed `counts`, or raise `BadMask`, whose message is exact only for a single mask."""
    runs, bounds, filled = _numbers(texts)  # each pair is a run of background and one of foreground
    first, last = bounds[:-1], bounds[1:] - 1
    # From a mask's fourth run on, the number is the difference from the run two places before.
    leading = runs[first, 0]
    runs[first, 0] = 0
    for lane in runs.T:  # no number reaches 2**30, so a sum that overflows shows as a negative run
        lane[first[1:]] -= np.add.reduceat(lane, first, dtype=np.int32)[:-1]  # so each mask starts afresh
        lane.cumsum(out=lane)
    runs[first, 0], runs[last[filled], 1] = leading, 0
    if runs.min(initial=0) < 0:
        raise BadMask("corrupt RLE: `counts` has a negative run")
    edges, origins = runs.astype(np.int64).cumsum().reshape(-1, 2), np.cumsum(np.append(0, heights * widths))
    if (edges[last, 1] != origins[1:]).any():
        raise BadMask(f"corrupt RLE: `counts` covers {edges[-1, 1]} pixels, but `size` has {origins[-1]}")
    empty = runs == 0
    empty[first, 0] = empty[last[filled], 1] = False
    with_empty_runs = np.searchsorted(2 * first, np.flatnonzero(empty), "right") - 1
    area = np.add.reduceat(runs[:, 1], first, dtype=np.int32).astype(np.int64)
    return Spans(edges, bounds, origins, heights, area, with_empty_runs)
