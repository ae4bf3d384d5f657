"""The named, versioned scoring rules. docs/protocols.md defines each.

A change to any number that a rule gives needs a new version: records are keyed on it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from amodalbench.errors import BadInput
from amodalbench.masks.rle import Ints
from amodalbench.scoring.overlap import A, O, Overlap, Q, V
from amodalbench.scoring.scores import Bools, Floats, Task, ratio

_EPSILON = 1e-6


class Terms(NamedTuple):
    """One metric's score for each object in each frame."""

    score: Floats
    kept: Bools | bool = True  # False where the rule drops the score
    weight: Ints | int = 1
    stands_for: Ints | int = 1  # one object, or several pairs of objects


Rule = Callable[[Overlap], tuple[Terms | None, ...]]
"""A rule gives the terms of the task's metrics, in their order. It may leave out the last."""


@dataclass(frozen=True)
class Protocol:
    name: str
    version: int
    summary: str
    detection: Literal["coco", "visible-fraction"] | None = None
    completion: Rule | None = None
    mean_within: Literal["track", "frame"] | None = None  # averaged first; otherwise the mean is flat
    scores_unseen: bool = False  # whether object-frames with no visible pixel count
    needs_others: bool = False

    @property
    def tasks(self) -> tuple[Task, ...]:
        rules: dict[Task, object] = {"detection": self.detection, "completion": self.completion}
        return tuple(task for task, rule in rules.items() if rule)


def _standard(overlap: Overlap) -> tuple[Terms, Terms]:
    full, hidden = ratio(*overlap.iou_terms(Q, A)), ratio(*overlap.iou_terms(Q & ~V, A & ~V))
    return Terms(full), Terms(hidden, overlap.pixels(A & ~V) > 0)


def _eoras(overlap: Overlap) -> tuple[Terms, Terms]:
    def iou(shared: Ints, union: Ints) -> Floats:
        # In float32, as the authors do: only from 32 pixels up does a perfect score round to 1.
        return (shared.astype(np.float32) / (union.astype(np.float32) + np.float32(_EPSILON))).astype(float)

    hidden = iou(*overlap.iou_terms(Q & ~V, A & ~V))
    return Terms(iou(*overlap.iou_terms(Q, A))), Terms(hidden, hidden != 1)


def _padded(shared: Ints, union: Ints) -> Floats:
    return shared / (union + _EPSILON)


def _c2f_seg(overlap: Overlap) -> tuple[Terms, Terms]:
    return Terms(_padded(*overlap.iou_terms(Q, A))), Terms(_padded(*overlap.iou_terms(Q & ~V, A & ~V)))


def _savos(overlap: Overlap) -> tuple[Terms, Terms]:
    def terms(shared: Ints, union: Ints) -> Terms:
        return Terms((shared + _EPSILON) / (union + _EPSILON), shared != union)

    return terms(*overlap.iou_terms(V | Q & O, A)), terms(*overlap.iou_terms(Q & O, A & O))


def _pcnet(overlap: Overlap) -> tuple[Terms, None, Terms]:
    shared, union = overlap.iou_terms(Q, A)
    right, pairs = overlap.order_terms()
    order = Terms(ratio(right, pairs), pairs > 0, weight=pairs, stands_for=pairs)
    return Terms(ratio(shared, union), weight=union), None, order


def _diffusion_vas(overlap: Overlap) -> tuple[Terms, Terms]:
    hidden = _padded(*overlap.eroded_hidden_terms())
    return Terms(_padded(*overlap.iou_terms(Q | V, A))), Terms(hidden, hidden >= _EPSILON)


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol(
            "standard",
            1,
            "COCO's AP; flat mIoU, occluded over objects with a hidden pixel",
            "coco",
            _standard,
        ),
        Protocol("aisformer", 1, "COCO's AP with visible fractions as the ranges", "visible-fraction"),
        Protocol("eoras", 1, "mIoU_occ counts unoccluded objects as 0 and drops perfect ones", None, _eoras),
        Protocol("c2f-seg", 1, "mean by track; unoccluded frames count as 0", None, _c2f_seg, "track"),
        Protocol(
            "savos",
            1,
            "completes only inside other objects; drops perfect scores; mean by frame",
            completion=_savos,
            mean_within="frame",
            needs_others=True,
        ),
        Protocol(
            "pcnet",
            2,
            "summed intersection over summed union; the accuracy of occlusion order",
            completion=_pcnet,
            scores_unseen=True,
        ),
        Protocol(
            "diffusion-vas",
            1,
            "adds the visible mask; erodes the hidden parts and drops their zeros",
            completion=_diffusion_vas,
            scores_unseen=True,
        ),
    )
}


def find_protocol(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise BadInput(f"unknown protocol {name!r}; choose from {', '.join(PROTOCOLS)}")
    return PROTOCOLS[name]
