"""Sort the wrong pixels of completions by where they lie, without decoding a pixel.

A batch of masks is laid on one line, column after column, with a stretch of the line for each mask. A set of
pixels is then a list of spans, and sets are joined and subtracted by sorting their ends.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from amodalbench.data.schema import Dataset
from amodalbench.masks.parallel import in_parallel
from amodalbench.masks.rle import Ints, Rle, spans_of
from amodalbench.scoring.overlap import Overlap

RIM = 2  # pixels from the true outline, diagonals included
_BATCH = 1 << 17  # about so many spans at once, which stay in the processor's cache
_Spans = tuple[Ints, Ints]  # starts and ends, sorted and apart


class FarPixels(NamedTuple):
    """Counts for N objects. Far means beyond the rim, and unseen means outside the own visible mask."""

    extra: Ints
    extra_unseen: Ints
    extra_on_neighbours: Ints
    missed: Ints
    missed_unseen: Ints
    hidden_by_neighbours: Ints  # of the true hidden part, near the outline or not


def far_pixels(truth: Dataset, overlap: Overlap) -> FarPixels:
    rows = np.argsort(overlap.frame, kind="stable")
    sizes = [
        len(q["counts"]) + len(a["counts"]) + a["size"][1] // 4
        for q, a, _ in zip(*overlap.masks, strict=True)
    ]
    batches = np.split(rows, np.flatnonzero(np.diff(np.cumsum(np.take(sizes, rows)) // _BATCH)) + 1)

    def count(part: slice) -> list[Ints]:
        return [_count(truth, overlap, batch) for batch in batches[part] if len(batch)]

    counts = np.zeros((len(FarPixels._fields), len(rows)), np.int64)
    found = [batch for part in in_parallel(count, len(batches), len(rows)) for batch in part]
    counts[:, rows] = np.hstack(found) if found else 0
    return FarPixels(*counts)


def _count(truth: Dataset, overlap: Overlap, rows: Ints) -> Ints:
    masks = [[column[at] for at in rows] for column in overlap.masks]
    heights, widths = np.array([mask["size"] for mask in masks[0]]).T
    margin = RIM * heights.max()  # so that a grown mask stays within its stretch
    stretch = (heights * widths).max() + 2 * margin + 1

    def lay(rles: Sequence[Rle], places: Ints) -> _Spans:
        starts, ends, owner = spans_of(rles)
        offsets = places[owner] * stretch + margin
        return starts + offsets, ends + offsets

    # All that is visible in each frame lies on a second line, with a stretch for each frame.
    frames, frame_of = np.unique(overlap.frame[rows], return_inverse=True)
    shown = [
        (mask, place)
        for place, frame in enumerate(frames)
        for each in truth.by_frame[frame]
        for mask in (each.visible, each.others_visible)
        if mask
    ]
    shown_masks, places = zip(*shown, strict=True)
    starts, ends = _union(lay(shown_masks, np.array(places)))
    edges = np.r_[0, np.c_[starts, ends].ravel()]
    shown_before = np.r_[0, 0, np.repeat(np.cumsum(ends - starts), 2)][:-1]  # each edge

    def pixels(spans: _Spans) -> Ints:
        return np.bincount(spans[0] // stretch, spans[1] - spans[0], len(rows)).astype(np.int64)

    def on_objects(spans: _Spans) -> Ints:
        owner = spans[0] // stretch
        first, last = (
            np.interp(it + (frame_of[owner] - owner) * stretch, edges, shown_before) for it in spans
        )
        return np.bincount(owner, last - first, len(rows)).astype(np.int64)

    predicted, amodal, visible = (lay(column, np.arange(len(rows))) for column in masks)
    owner = amodal[0] // stretch
    grown, shrunk = _grown_and_shrunk(amodal, heights[owner], owner * stretch + margin)
    extra, missed = _without(predicted, grown), _without(shrunk, predicted)
    extra_unseen = _without(extra, visible)
    return np.stack(
        FarPixels(
            extra=pixels(extra),
            extra_unseen=pixels(extra_unseen),
            extra_on_neighbours=on_objects(extra_unseen),
            missed=pixels(missed),
            missed_unseen=pixels(_without(missed, visible)),
            hidden_by_neighbours=on_objects(_without(amodal, visible)),
        )
    )


def _union(*sets: _Spans) -> _Spans:
    starts, ends = (np.sort(np.concatenate(side), kind="stable") for side in zip(*sets, strict=True))
    apart = np.ones(len(starts) + 1, np.bool_)
    apart[1:-1] = starts[1:] > ends[:-1]
    return starts[apart[:-1]], ends[apart[1:]]


def _without(kept: _Spans, removed: _Spans) -> _Spans:
    """Subtract a set: what remains lies in the gaps of the union of `removed` and all but `kept`."""
    starts, ends = _union((np.r_[-1, kept[1]], np.r_[kept[0], np.iinfo(np.int64).max]), removed)
    return ends[:-1], starts[1:]


def _grown_and_shrunk(spans: _Spans, heights: Ints, origins: Ints) -> tuple[_Spans, _Spans]:
    """Dilate and erode by the rim, given the height and the first pixel of each span's frame."""
    starts, ends = spans
    # A span may run on into the next columns, so cut it into one piece for each.
    first, last = (starts - origins) // heights, (ends - 1 - origins) // heights
    pieces = last - first + 1
    span = np.repeat(np.arange(len(starts)), pieces)
    column = np.arange(len(span)) + (last + 1 - np.cumsum(pieces))[span]
    height = heights[span]
    top = origins[span] + column * height
    bottom = top + height
    starts, ends = np.maximum(starts[span], top), np.minimum(ends[span], bottom)

    steps = range(-RIM, RIM + 1)
    longer = np.maximum(starts - RIM, top), np.minimum(ends + RIM, bottom)
    grown = _union(*((longer[0] + step * height, longer[1] + step * height) for step in steps))
    thick = ends - starts > 2 * RIM
    starts, ends = (
        np.sort(np.concatenate([side + step * height[thick] for step in steps]), kind="stable")
        for side in (starts[thick] + RIM, ends[thick] - RIM)
    )
    # A pixel is inside where all the shifted copies have begun, and none has ended.
    starts, ends = starts[2 * RIM :], ends[: -2 * RIM]
    return grown, (starts[starts < ends], ends[starts < ends])
