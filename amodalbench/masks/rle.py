"""Read, check and measure COCO's run-length masks, always in the full frame.

hotcoco does the compiled work, since pycocotools is slower and overruns a buffer when it writes very long
runs. IoUs are left to pycocotools: for them hotcoco starts threads, and then hangs in a forked child.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any, TypedDict, cast

import hotcoco
import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray
from pycocotools import mask as coco

from amodalbench.errors import BadInput
from amodalbench.masks import spans
from amodalbench.masks.parallel import in_batches
from amodalbench.masks.spans import BadMask, Ints, Spans

Mask = NDArray[np.bool_]
"""A mask is dense, (H, W)."""

Box = tuple[int, int, int, int]
"""A box is x0, y0, x1, y1 in pixels. The maxima are exclusive."""

MAX_SIDE = 16_384
MAX_PIXELS = 1 << 26
MAX_COORDINATE = 20_000
MAX_OUTLINE = 4_000_000  # pixels; the rasteriser's memory grows with a polygon's outline
SCALED = "the coordinates lie between 0 and 1, but they should be pixels"

Coordinate = Annotated[float, Meta(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]


class Rle(TypedDict):
    size: list[int]  # height, width
    counts: str


class WrittenRle(TypedDict):
    size: Annotated[list[int], Meta(min_length=2, max_length=2)]
    counts: str | list[Annotated[int, Meta(ge=0, le=MAX_PIXELS)]]


WrittenMask = WrittenRle | list[Coordinate | list[Coordinate] | WrittenRle]
"""A file writes RLE, compressed or not; one flat polygon; or a list of polygons or RLEs, which are united."""

parse = msgspec.json.Decoder(WrittenMask | None, strict=False).decode
"""Parse one mask's JSON. Readers put this off until the mask's turn, since parsed masks are large."""


def _text(code: Any) -> Rle:
    return {"size": list(code["size"]), "counts": code["counts"].decode()}


def encode(mask: NDArray[Any]) -> Rle:
    return _text(hotcoco.mask.encode(np.asfortranarray(mask, dtype=np.uint8)))


def decode(rle: Rle, box: Box | None = None) -> Mask:
    """Return the pixels of the frame, or of a box within it."""
    x0, y0, x1, y1 = box or (0, 0, None, None)
    return hotcoco.mask.decode(cast(Any, rle))[y0:y1, x0:x1].copy().view(np.bool_)


def area(rle: Rle) -> int:
    return int(hotcoco.mask.area(cast(Any, rle)))


def box(rle: Rle) -> Box:
    """Return the tight box, which is all zeros for an empty mask."""
    x, y, width, height = map(int, coco.toBbox(cast(Any, rle)))
    return x, y, x + width, y + height


def union(rles: Sequence[Rle]) -> Rle:
    """Unite one or more masks of one size."""
    return _text(hotcoco.mask.merge(cast(Any, list(rles))))


def intersection(rles: Sequence[Rle]) -> Rle:
    """Intersect one or more masks of one size."""
    return _text(hotcoco.mask.merge(cast(Any, list(rles)), intersect=True))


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
    return intersection([mask, _from_edges(np.append(0, spans_of([removed]).edges), *removed["size"])])


def placed(pixels: Mask, left: int, top: int, height: int, width: int) -> Rle:
    """Put a small dense mask in a frame. What falls outside is cut off."""
    x, y = max(left, 0), max(top, 0)
    inside = pixels[y - top : max(height - top, 0), x - left : max(width - left, 0)]
    columns, rows = np.diff(np.pad(inside.T, ((0, 0), (1, 1))), axis=1).nonzero()
    return _from_edges((columns + x) * height + rows + y, height, width)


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
        return written  # type: ignore[return-value]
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


def spans_of(rles: Sequence[Rle], first: int = 0) -> Spans:
    """Decode a batch, or raise `BadMask` with the position of the first bad mask, counted from `first`."""
    sizes = np.array([side for rle in rles for side in rle["size"]], np.int64)
    try:
        return spans.decode([rle["counts"] for rle in rles], sizes[::2], sizes[1::2])
    except BadMask as error:
        if len(rles) > 1:  # a batch doesn't tell which mask is bad, so each is tried alone
            for position, rle in enumerate(rles, first):
                spans_of([rle], position)
        error.position = first
        raise


def text_sizes(*columns: Sequence[Rle]) -> Ints:
    """Return about how many bytes each row of masks takes as text."""
    return np.sum([[len(rle["counts"]) + 32 for rle in column] for column in columns], axis=0)


def from_lengths(lengths: Sequence[int], height: int, width: int) -> Rle:
    """Compress runs that alternate from background and cover the frame."""
    return _from_edges(np.cumsum(lengths), height, width)


def _from_edges(edges: Ints, height: int, width: int) -> Rle:
    """Compress the places where a mask switches on or off. Empty runs are closed up."""
    edges, repeats = np.unique(edges, return_counts=True)
    edges = edges[(repeats % 2 == 1) & (edges < height * width)]
    runs = np.diff(edges, prepend=0, append=height * width).tolist()
    return _text(hotcoco.mask.frPyObjects({"size": [height, width], "counts": runs}, height, width))


def checked_areas(rles: Sequence[Rle]) -> Ints:
    """Count each mask's pixels, or raise `BadMask`. Call it before compiled code sees a user's masks.

    A mask with an empty run inside is valid, but makes COCO's C loops stop early; it is rewritten in place.
    """

    def check(part: slice) -> tuple[Ints, Ints]:
        found = spans_of(rles[part], part.start)
        return found.area, found.with_empty_runs + part.start

    counted, with_empty_runs = map(np.concatenate, zip(*in_batches(check, text_sizes(rles)), strict=True))
    for rle in (rles[at] for at in np.unique(with_empty_runs)):
        rle.update(_from_edges(spans_of([rle]).edges, *rle["size"]))
    return counted


def venn(*columns: Sequence[Rle]) -> Ints:
    """Count the overlaps, (N, 2**K), of K columns of N masks. The masks of a row have one size.

    Cell c counts the pixels that lie in column k exactly where bit k of c is set. Cell 0 is left at zero.
    """
    cells = 1 << len(columns)

    def count(part: slice) -> Ints:
        found = [spans_of(column[part]) for column in columns]
        cuts, cell = spans.pieces(found[0].origins, [each.edges for each in found])
        return np.bincount(cell, np.diff(cuts), len(found[0].area) * cells).astype(np.int64)

    return np.concatenate(in_batches(count, text_sizes(*columns))).reshape(-1, cells) * (np.arange(cells) > 0)
