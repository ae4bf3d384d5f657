"""Define the named, versioned scoring rules of docs/protocols.md.

A change to any number that a rule gives needs a new version: records are keyed on it.

Q is the prediction, A the true amodal mask, V the dataset's visible mask, and O the other objects' visible
pixels. NEAR is A with its rim, and CORE is A without it; only the diagnosis measures those two. Each is a set
of the cells of their Venn diagram, so `A & ~V` is the hidden part.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import numpy as np

from amodalbench.data.formats.coco import visible_field
from amodalbench.data.schema import Dataset, Instance
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.rle import Ints, Rle, empty, venn
from amodalbench.scoring.scores import Bools, Floats, Task, ratio

Q, A, V, O, NEAR, CORE = (np.arange(64) & bit > 0 for bit in (1, 2, 4, 8, 16, 32))  # noqa: E741
_EPSILON = 1e-6
# Both tasks leave annotations unscored for these reasons.
CROWD, UNLABELLED, HIDDEN = "crowd", "no amodal label", "fully hidden"
OCCLUDED_PERCENT = 15


def by_occlusion(amodal: Ints, hidden: Ints) -> dict[str, Bools]:
    """Group objects by their pixel counts. Whole numbers keep exactly 15% from being rounded either way."""
    level = np.sum([100 * hidden >= percent * amodal for percent in (OCCLUDED_PERCENT, 40, 70)], axis=0)
    level = np.where(hidden > 0, level + 1, 0)
    names = ("none", "under 15%", "15-40%", "40-70%", "70% or more")
    return {name: level == number for number, name in enumerate(names)}


def by_size(amodal: Ints) -> dict[str, Bools]:
    """Group objects by COCO's limits on their amodal pixels."""
    level = np.digitize(amodal, [32**2, 96**2])
    return {name: level == number for number, name in enumerate(("small", "medium", "large"))}


def lacks_visible(truth: Dataset, instances: list[Instance]) -> str | None:
    """Say why occlusion can't be measured, if it can't."""
    lacking = [instance for instance in instances if instance.visible is None]
    if not lacking:
        return None
    spelling = visible_field(truth.format)
    if len(lacking) == len(instances):
        return f"the truth has no visible masks ({spelling})"
    first = truth.describe(lacking[0])
    return f"{len(lacking)} true object(s) have no visible mask ({spelling}), first {first}"


class Overlap:
    """It counts the pixels of N objects. `masks` holds the columns Q, A, V and perhaps O."""

    def __init__(self, truth: Dataset, objects: list[Instance], masks: list[list[Rle]]) -> None:
        self.truth, self.objects, self.masks = truth, objects, masks
        self.frame = np.array([each.frame for each in objects], np.int64)

    @cached_property
    def cells(self) -> Ints:
        """Return (cells, N). The diagnosis sets finer cells, which then serve the scores too."""
        return venn(*self.masks).T

    def pixels(self, region: Bools) -> Ints:
        return self.cells[region[: len(self.cells)]].sum(axis=0)

    def iou_terms(self, first: Bools, second: Bools) -> tuple[Ints, Ints]:
        """Return the intersection and the union."""
        return self.pixels(first & second), self.pixels(first | second)

    def ious(self, predicted: Bools = Q) -> tuple[Floats, Floats]:
        """Return the IoU of the whole mask, and that of the hidden part, which is NaN if there is none."""
        hidden = ratio(*self.iou_terms(predicted & ~V, A & ~V))
        return ratio(*self.iou_terms(predicted, A)), np.where(self.pixels(A & ~V) > 0, hidden, np.nan)

    def with_others(self) -> "Overlap":
        """Measure again, with O as well."""

        def unite(first: Rle, second: Rle) -> Rle:
            return rle.union([first, second])

        found: dict[int, Rle] = {}
        for position in {each.frame for each in self.objects if each.others_visible is None}:
            frame, members = self.truth.frames[position], self.truth.by_frame[position]
            nothing = empty(frame.height, frame.width)
            visible = [each.visible or nothing for each in members]
            # Running unions from both ends keep a crowded frame linear.
            before = accumulate(visible[:-1], unite, initial=nothing)
            after = list(accumulate(visible[:0:-1], unite, initial=nothing))[::-1]
            found.update(zip(map(id, members), map(unite, before, after), strict=True))
        others = [each.others_visible or found[id(each)] for each in self.objects]
        return Overlap(self.truth, self.objects, [*self.masks, others])


class Terms(NamedTuple):
    """It holds one metric's score for each object in each frame."""

    score: Floats
    kept: Bools | bool = True  # False where the rule drops the score
    weight: Ints | int = 1
    stands_for: Ints | int = 1  # one object, or several pairs of objects


ScoringRule = Callable[[Overlap], tuple[Terms | None, ...]]
"""A rule for completions gives the terms of the task's metrics, in their order. It may leave out the last."""


@dataclass(frozen=True)
class Protocol:
    name: str
    summary: str
    completion: ScoringRule | None = None
    detection: Literal["coco", "visible-fraction"] | None = None
    version: int = 1
    mean_within: Literal["track", "frame"] | None = None  # averaged first; otherwise the mean is flat
    scores_unseen: bool = False  # whether object-frames with no visible pixel count

    @property
    def tasks(self) -> tuple[Task, ...]:
        rules: dict[Task, object] = {"detection": self.detection, "completion": self.completion}
        return tuple(task for task, rule in rules.items() if rule)


PROTOCOLS: dict[str, Protocol] = {}


def find_protocol(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise BadInput(f"unknown protocol {name!r}; choose from {', '.join(PROTOCOLS)}")
    return PROTOCOLS[name]


def _protocol(name: str, summary: str, **options: Any) -> Callable[[ScoringRule | None], Protocol]:
    """Register a protocol, with the decorated function as its rule for completions."""
    return lambda rule: PROTOCOLS.setdefault(name, Protocol(name, summary, rule, **options))


def _padded(shared: Ints, union: Ints) -> Floats:
    return shared / (union + _EPSILON)


@_protocol("standard", "COCO's AP; flat mIoU, occluded over objects with a hidden pixel", detection="coco")
def _standard(overlap: Overlap) -> tuple[Terms, Terms]:
    full, hidden = overlap.ious()
    return Terms(full), Terms(hidden, ~np.isnan(hidden))


_protocol("aisformer", "COCO's AP with visible fractions as the ranges", detection="visible-fraction")(None)


@_protocol("eoras", "mIoU_occ counts unoccluded objects as 0 and drops perfect ones")
def _eoras(overlap: Overlap) -> tuple[Terms, Terms]:
    def iou(shared: Ints, union: Ints) -> Floats:
        # In float32, as the authors do: only from 32 pixels up does a perfect score round to 1.
        return (shared.astype(np.float32) / (union.astype(np.float32) + np.float32(_EPSILON))).astype(float)

    hidden = iou(*overlap.iou_terms(Q & ~V, A & ~V))
    return Terms(iou(*overlap.iou_terms(Q, A))), Terms(hidden, hidden != 1)


@_protocol("c2f-seg", "mean by track; unoccluded frames count as 0", mean_within="track")
def _c2f_seg(overlap: Overlap) -> tuple[Terms, Terms]:
    return Terms(_padded(*overlap.iou_terms(Q, A))), Terms(_padded(*overlap.iou_terms(Q & ~V, A & ~V)))


@_protocol(
    "savos", "completes only inside other objects; drops perfect scores; mean by frame", mean_within="frame"
)
def _savos(overlap: Overlap) -> tuple[Terms, Terms]:
    def terms(shared: Ints, union: Ints) -> Terms:
        return Terms((shared + _EPSILON) / (union + _EPSILON), shared != union)

    overlap = overlap.with_others()
    return terms(*overlap.iou_terms(V | Q & O, A)), terms(*overlap.iou_terms(Q & O, A & O))


@_protocol(
    "pcnet",
    "summed intersection over summed union; the accuracy of occlusion order",
    version=2,
    scores_unseen=True,
)
def _pcnet(overlap: Overlap) -> tuple[Terms, None, Terms]:
    from amodalbench.scoring.order import ordered_pairs  # it imports OpenCV, which is slow to import

    right, pairs = np.zeros((2, len(overlap.frame)), np.int64)
    by_frame = np.argsort(overlap.frame, kind="stable")
    for rows in np.split(by_frame, np.flatnonzero(np.diff(overlap.frame[by_frame])) + 1):
        right[rows], pairs[rows] = ordered_pairs(*([column[at] for at in rows] for column in overlap.masks))
    shared, union = overlap.iou_terms(Q, A)
    order = Terms(ratio(right, pairs), pairs > 0, weight=pairs, stands_for=pairs)
    return Terms(ratio(shared, union), weight=union), None, order


@_protocol(
    "diffusion-vas", "adds the visible mask; erodes the hidden parts and drops zeros", scores_unseen=True
)
def _diffusion_vas(overlap: Overlap) -> tuple[Terms, Terms]:
    import cv2  # slow to import

    hidden, kernel = np.zeros(len(overlap.frame)), np.ones((5, 5), np.uint8)
    for at in np.flatnonzero(overlap.pixels(Q & A & ~V)):
        *masks, visible = (column[at] for column in overlap.masks)
        x0, y0, x1, y1 = rle.box(rle.union(masks))
        # The window has a margin, since OpenCV erodes nothing from the edge of an array.
        window = np.s_[max(y0 - 1, 0) : y1 + 1, max(x0 - 1, 0) : x1 + 1]
        unseen = ~rle.decode(visible)[window]
        first, second = (cv2.erode((rle.decode(it)[window] & unseen).view(np.uint8), kernel) for it in masks)
        hidden[at] = np.count_nonzero(first & second) / (np.count_nonzero(first | second) + _EPSILON)
    return Terms(_padded(*overlap.iou_terms(Q | V, A))), Terms(hidden, hidden >= _EPSILON)
