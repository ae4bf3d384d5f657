"""Turn every form of mask that COCO-style files write into one `Rle`."""

from functools import lru_cache
from typing import Annotated, Any, TypedDict, cast

import numpy as np
from hotcoco import mask as hot
from msgspec import Meta

from amodalbench.errors import BadInput
from amodalbench.masks.rle import Mask, Rle, intersection, union
from amodalbench.masks.runs import BadMask, checked_areas, from_lengths, lengths_of

MAX_SIDE = 16_384
MAX_PIXELS = 1 << 26
MAX_COORDINATE = 20_000
MAX_OUTLINE = 4_000_000  # pixels; the rasteriser's memory grows with a polygon's outline
SCALED = "the coordinates lie between 0 and 1, but they should be pixels"

Coordinate = Annotated[float, Meta(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]


class WrittenRle(TypedDict):
    size: Annotated[list[int], Meta(min_length=2, max_length=2)]
    counts: str | list[Annotated[int, Meta(ge=0, le=MAX_PIXELS)]]


WrittenMask = WrittenRle | list[Coordinate | list[Coordinate] | WrittenRle]
"""RLE, compressed or not; one flat polygon; or a list of polygons or RLEs, which are united."""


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
    return {"size": [height, width], "counts": hot.fr_poly(coordinates, height, width)["counts"].decode()}
