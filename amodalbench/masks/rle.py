"""Read, check and measure COCO's run-length masks, always in the full frame."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Annotated, Any, NamedTuple, TypedDict, cast

import hotcoco
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray
from pycocotools import mask as coco

from amodalbench.errors import BadInput
from amodalbench.masks.parallel import in_parallel

Mask = NDArray[np.bool_]
"""A mask is dense, (H, W)."""

Box = tuple[int, int, int, int]
"""A box is x0, y0, x1, y1 in pixels. The maxima are exclusive."""

Ints = NDArray[np.int64]

MAX_SIDE = 16_384
MAX_PIXELS = 1 << 26
MAX_COORDINATE = 20_000
MAX_OUTLINE = 4_000_000  # pixels; the rasteriser's memory grows with a polygon's outline
SCALED = "the coordinates lie between 0 and 1, but they should be pixels"

Coordinate = Annotated[float, Meta(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]

_BATCH_CHARACTERS = 1 << 16  # keeps the temporaries in the processor's cache
_LONGEST_NUMBER = 7  # characters; enough for any 32-bit run


class Rle(TypedDict):
    size: list[int]  # height, width
    counts: str


class WrittenRle(TypedDict):
    size: Annotated[list[int], Meta(min_length=2, max_length=2)]
    counts: str | list[Annotated[int, Meta(ge=0, le=MAX_PIXELS)]]


WrittenMask = WrittenRle | list[Coordinate | list[Coordinate] | WrittenRle]
"""A file writes RLE, compressed or not; one flat polygon; or a list of polygons or RLEs, which are united."""


class BadMask(ValueError):
    """A mask can't be used. `position` is its place in the batch, when there is one."""

    def __init__(self, reason: str, position: int = 0) -> None:
        super().__init__(reason)
        self.position = position


def _text(code: Any) -> Rle:
    return {"size": list(map(int, code["size"])), "counts": code["counts"].decode()}


def encode(mask: NDArray[Any]) -> Rle:
    return _text(coco.encode(np.asfortranarray(mask, dtype=np.uint8)))


def decode(rle: Rle) -> Mask:
    # Training decodes several masks a crop, and pycocotools takes 30 µs on each, mostly to raise a warning.
    return np.ascontiguousarray(hotcoco.mask.decode(cast(Any, rle))).view(np.bool_)


def area(rle: Rle) -> int:
    return int(coco.area(cast(Any, rle)))


def box(rle: Rle) -> Box:
    """Return the tight box, which is all zeros for an empty mask."""
    x, y, width, height = map(int, coco.toBbox(cast(Any, rle)))
    return x, y, x + width, y + height


def union(rles: Sequence[Rle]) -> Rle:
    """Unite one or more masks of one size."""
    return _text(coco.merge(cast(Any, list(rles))))


def intersection(rles: Sequence[Rle]) -> Rle:
    """Intersect one or more masks of one size."""
    return _text(coco.merge(cast(Any, list(rles)), intersect=True))


def ious(rows: Sequence[Rle], columns: Sequence[Rle], crowd: bool = False) -> NDArray[np.float64]:
    """Return each pair's IoU. Against a crowd, it is the share of the row that lies inside the column."""
    return np.asarray(coco.iou(cast(Any, list(rows)), cast(Any, list(columns)), [int(crowd)] * len(columns)))


def checked_size(place: object, height: int, width: int) -> tuple[int, int]:
    if 0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE and height * width <= MAX_PIXELS:
        return height, width
    limits = f"1 to {MAX_SIDE} a side, and {MAX_PIXELS} pixels"
    raise BadInput(f"{place}: {height}×{width} (height×width) is outside the limits: {limits}")


@lru_cache(maxsize=64)
def empty(height: int, width: int) -> Rle:
    return from_lengths([height * width], height, width)


def without(mask: Rle, removed: Rle) -> Rle:
    inverted = from_lengths([0, *lengths_of(removed).tolist()], *removed["size"])
    return intersection([mask, inverted])


def placed(pixels: Mask, left: int, top: int, height: int, width: int) -> Rle:
    """Put a small dense mask in a frame. What falls outside is cut off."""
    x, y = max(left, 0), max(top, 0)
    inside = pixels[y - top : max(height - top, 0), x - left : max(width - left, 0)]
    columns, rows = np.diff(np.pad(inside.T, ((0, 0), (1, 1))), axis=1).nonzero()
    edges = (columns + x) * height + rows + y
    return from_lengths(np.diff(edges, prepend=0, append=height * width).tolist(), height, width)


def is_scaled(written: Any) -> bool:
    """Tell whether these are polygons in shares of the image's sides, as YOLO writes them."""
    if not isinstance(written, list) or any(isinstance(part, dict) for part in written):
        return False
    numbers = np.hstack([0, *written])
    return bool(len(numbers) > 6 and np.abs(numbers).max() <= 1 and (numbers % 1).any())


def to_rle(written: WrittenMask, height: int, width: int) -> Rle:
    """Convert a mask, or raise `BadMask`. Compressed RLE passes through, for `checked_areas` to check."""
    if isinstance(written, dict):
        return _rle(written, height, width)
    if len(written) == 1 and isinstance(only := written[0], list) and len(only) >= 6:  # by far the usual
        return _polygon(only, height, width)
    parts: list[Any] = [written] if written and isinstance(written[0], float) else written
    if len(parts) > 2 and all(isinstance(part, list) and len(part) == 2 for part in parts):
        raise BadMask("a polygon is one list x1, y1, x2, y2…, not a list of points")
    rles = []
    for part in parts:
        if isinstance(part, dict):
            rles.append(_rle(cast(WrittenRle, part), height, width))
            checked_areas(rles[-1:])
        elif isinstance(part, float) or (part is written and not all(isinstance(x, float) for x in part)):
            raise BadMask("the list mixes numbers with polygons")
        elif len(part) >= 6:  # fewer than three points enclose nothing
            rles.append(_polygon(part, height, width))
    return union(rles) if rles else empty(height, width)


def _rle(written: WrittenRle, height: int, width: int) -> Rle:
    size, counts = written["size"], written["counts"]
    if size[0] != height or size[1] != width:
        raise BadMask(f"the mask is {size[0]}×{size[1]}, but the image is {height}×{width} (height×width)")
    if len(counts) > 2 * height * width + 16:
        raise BadMask(f"corrupt RLE: `counts` is {len(counts)} long, more than any mask of this size needs")
    if isinstance(counts, str):
        if counts.startswith("b'") and counts.endswith("'"):  # `str` of pycocotools' bytes; no RLE has quotes
            written["counts"] = counts[2:-1].replace("\\\\", "\\")
        return cast(Rle, written)
    if sum(counts) != height * width:
        raise BadMask(f"corrupt RLE: `counts` covers {sum(counts)} pixels, but `size` has {height * width}")
    return from_lengths(counts, height, width)


def _polygon(coordinates: list[float], height: int, width: int) -> Rle:
    if len(coordinates) % 2:  # COCO's own tools ignore the stray number too
        coordinates = coordinates[:-1]
    if len(coordinates) * MAX_COORDINATE > MAX_OUTLINE:
        points = np.reshape(coordinates, (-1, 2))
        if np.abs(np.diff(points, axis=0)).max(axis=1).sum() > MAX_OUTLINE:
            raise BadMask(f"the polygon's outline is longer than the limit of {MAX_OUTLINE} pixels")
    return _text(hotcoco.mask.fr_poly(coordinates, height, width))


class _Runs(NamedTuple):
    """A batch of masks lies end to end on one line, so that each step is one NumPy call for all of them."""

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
    return _text(hotcoco.mask.frPyObjects({"size": [height, width], "counts": runs}, height, width))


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
