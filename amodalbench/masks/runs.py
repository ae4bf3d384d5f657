"""Check and measure many run-length masks at once, without decoding a pixel.

A batch of masks is laid end to end on one line, so that each step is one NumPy call for all of them.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from hotcoco import mask as hot
from numpy.typing import NDArray
from pycocotools import mask as coco

from amodalbench.masks.parallel import in_parallel
from amodalbench.masks.rle import Rle

Ints = NDArray[np.int64]

_BATCH_CHARACTERS = 1 << 16  # keeps the temporaries in the processor's cache
_LONGEST_NUMBER = 7  # characters; enough for any 32-bit run


class BadMask(ValueError):
    """A mask can't be used. `position` is its place in the batch, when there is one."""

    def __init__(self, reason: str, position: int = 0) -> None:
        super().__init__(reason)
        self.position = position


class _Runs(NamedTuple):
    lengths: Ints  # every mask's runs, background first
    bounds: Ints  # (N + 1,): where each mask starts in `lengths`
    pixels: Ints  # (N,): height times width


def _numbers(texts: list[str]) -> tuple[Ints, Ints]:
    """Decode COCO's signed numbers: five bits to a character, low bits first, and bit 32 for "more"."""
    chars = np.frombuffer("".join(texts).encode(errors="surrogatepass"), np.uint8) - np.uint8(48)
    if not all(texts):
        raise BadMask("corrupt RLE: `counts` is empty")
    if chars.max() > 63:
        raise BadMask("corrupt RLE: `counts` has a character outside COCO's alphabet, `0` to `o`")
    offsets = np.cumsum([0, *map(len, texts)])
    if chars[offsets[1:] - 1].max() >= 32:
        raise BadMask("corrupt RLE: `counts` stops in the middle of a number")
    ends = np.flatnonzero(chars < 32)
    values = ((chars[ends] * np.uint8(8)).view(np.int8) >> 3).astype(np.int64)
    # The batch's last character ends a number, so looking back from the first one (to -1) finds no more.
    longer = np.flatnonzero(chars[ends - 1] >= 32)
    for back in range(1, _LONGEST_NUMBER):
        at = ends[longer] - back
        values[longer] = values[longer] * 32 + (chars[at] & 31)
        longer = longer[chars[at - 1] >= 32]
        if not len(longer):
            return values, np.searchsorted(ends, offsets)
    raise BadMask("corrupt RLE: `counts` has a run too long for any image")


def _parse(rles: Sequence[Rle]) -> _Runs:
    lengths, bounds = _numbers([rle["counts"] for rle in rles])
    # From a mask's fourth run on, the number is the difference from the run two places before.
    first = lengths[bounds[:-1]]
    lengths[bounds[:-1]] = 0
    for parity in (0, 1):
        lane, starts = lengths[parity::2], (bounds + 1 - parity) // 2
        sums = np.zeros(len(lane) + 1, np.int64)
        np.cumsum(lane, out=sums[1:])
        np.subtract(sums[1:], np.repeat(sums[starts[:-1]], np.diff(starts)), out=lane)
    lengths[bounds[:-1]] = first
    if lengths.min() < 0:
        raise BadMask("corrupt RLE: `counts` has a negative run")
    pixels = np.array([rle["size"][0] * rle["size"][1] for rle in rles])
    covered = np.add.reduceat(lengths, bounds[:-1])
    if (covered != pixels).any():
        raise BadMask(f"corrupt RLE: `counts` covers {covered[0]} pixels, but `size` has {pixels[0]}")
    return _Runs(lengths, bounds, pixels)


def _runs(rles: Sequence[Rle], part: slice) -> _Runs:
    try:
        return _parse(rles[part])
    except BadMask:
        for position in range(part.start, part.stop):
            try:
                _parse([rles[position]])
            except BadMask as error:
                raise BadMask(str(error), position) from None
        raise


def _batches(*columns: Sequence[Rle]) -> Iterator[slice]:
    weights = sum(np.array([len(rle["counts"]) + 8 for rle in column], np.int64) for column in columns)
    batch = np.cumsum(weights) // (_BATCH_CHARACTERS * len(columns))
    starts = np.flatnonzero(np.diff(batch, prepend=-1)).tolist()
    return map(slice, starts, [*starts[1:], len(batch)])


def lengths_of(rle: Rle) -> Ints:
    """Return one mask's runs, down each column in turn and background first."""
    return _parse([rle]).lengths


def spans_of(rles: Sequence[Rle]) -> tuple[Ints, Ints, Ints]:
    """Return where each run of foreground starts and ends in its frame, and which mask it belongs to."""
    lengths, bounds, pixels = _parse(rles)
    owner = np.repeat(np.arange(len(rles)), np.diff(bounds))
    runs = np.flatnonzero((np.arange(len(lengths)) - bounds[owner]) & 1 & (lengths > 0))
    ends = np.cumsum(lengths)[runs] - (np.cumsum(pixels) - pixels)[owner[runs]]
    return ends - lengths[runs], ends, owner[runs]


def from_lengths(lengths: Sequence[int], height: int, width: int) -> Rle:
    """Compress runs that alternate from background and cover the frame. Empty runs are closed up."""
    edges, repeats = np.unique(np.cumsum(lengths)[:-1], return_counts=True)
    edges = edges[(repeats % 2 == 1) & (edges < height * width)]
    runs = np.diff(edges, prepend=0, append=height * width).tolist()
    code = hot.frPyObjects({"size": [height, width], "counts": runs}, height, width)
    return {"size": [height, width], "counts": code["counts"].decode()}


def checked_areas(rles: Sequence[Rle]) -> Ints:
    """Count each mask's pixels, or raise `BadMask`. Call it before compiled code sees a user's masks.

    A mask with an empty run inside is valid, but makes COCO's C loops stop early; it is rewritten in place.
    """
    found = np.zeros(len(rles), np.int64)
    for part in _batches(rles):
        lengths, bounds, pixels = _runs(rles, part)
        empty = lengths == 0
        empty[bounds[:-1]] = False
        if empty.any():
            for at in np.flatnonzero(np.logical_or.reduceat(empty, bounds[:-1])):
                rle = rles[part.start + at]
                rle.update(from_lengths(lengths[bounds[at] : bounds[at + 1]].tolist(), *rle["size"]))
        lengths[1::2] = 0
        even = np.add.reduceat(lengths, bounds[:-1])
        found[part] = np.where(bounds[:-1] % 2, even, pixels - even)
    return found


def areas(rles: Sequence[Rle]) -> Ints:
    """Count the pixels of masks that are already checked."""
    # Older pycocotools overflow past 255 masks a call; hotcoco's threads hang a forked child.
    parts = (coco.area(cast(Any, list(rles[at : at + 255]))) for at in range(0, len(rles), 255))
    return np.concatenate([np.zeros(0, np.int64), *map(np.asarray, parts)])


def venn(*columns: Sequence[Rle]) -> Ints:
    """Count the overlaps, (N, 2**K), of K columns of N masks. The masks of a row have one size.

    Cell c counts the pixels that lie in column k exactly where bit k of c is set. Cell 0 is left at zero.
    """
    parts = in_parallel(lambda part: _venn([column[part] for column in columns]), len(columns[0]))
    return np.concatenate(parts)


def _venn(columns: list[Sequence[Rle]]) -> Ints:
    bits, cells = len(columns), 1 << len(columns)
    counts = np.zeros((len(columns[0]), cells), np.int64)
    for part in _batches(*columns):
        events = []
        for bit, column in enumerate(columns):
            lengths, bounds, pixels = _runs(column, part)
            toggles = np.cumsum(lengths) << bits | 1 << bit
            # A mask that ends on background has nothing to switch off at its frame's end.
            toggles[bounds[1:][np.diff(bounds) % 2 == 1] - 1] ^= 1 << bit
            events.append(toggles)
        ordered = np.sort(np.concatenate(events), kind="stable")
        places, state = ordered >> bits, np.bitwise_xor.accumulate(ordered[:-1]) & (cells - 1)
        per_row = np.diff(np.searchsorted(places[:-1], np.cumsum(pixels[:-1])), prepend=0, append=len(state))
        state += np.repeat(np.arange(len(pixels)) * cells, per_row)
        counts[part] = np.bincount(state, np.diff(places), len(pixels) * cells).reshape(-1, cells)
    counts[:, 0] = 0
    return counts
