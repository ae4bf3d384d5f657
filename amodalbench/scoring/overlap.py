"""Pixel counts of a completion against its truth, from which every completion rule is computed.

Q is the prediction, A the true amodal mask, V the dataset's visible mask, and O the other objects'
visible pixels. Each is a set of the sixteen cells of their Venn diagram, so `A & ~V` is the hidden part.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import cast

import numpy as np

from amodalbench.data.schema import Dataset, Instance
from amodalbench.masks import rle
from amodalbench.masks.rle import Ints, Rle, empty, venn
from amodalbench.scoring.scores import Bools

Q, A, V, O = (np.arange(16) & bit > 0 for bit in (1, 2, 4, 8))  # noqa: E741


@dataclass
class Overlap:
    """The pixel counts of N objects, each in one frame."""

    cells: Ints  # (N, 16)
    masks: list[list[Rle]]  # the columns Q, A, V and perhaps O
    frame: Ints  # (N,): positions in Dataset.frames

    @classmethod
    def of(cls, masks: list[list[Rle]], frame: Ints) -> "Overlap":
        cells = np.zeros((len(frame), 16), np.int64)
        cells[:, : 1 << len(masks)] = venn(*masks)
        return cls(cells, masks, frame)

    def pixels(self, region: Bools) -> Ints:
        return self.cells @ region

    def iou_terms(self, first: Bools, second: Bools) -> tuple[Ints, Ints]:
        """Return the intersection and the union."""
        return self.pixels(first & second), self.pixels(first | second)

    def eroded_hidden_terms(self) -> tuple[Ints, Ints]:
        """Do as `iou_terms` does for Q∖V and A∖V, each eroded 5×5. Both are zero if they don't meet."""
        import cv2  # slow to import, and no other rule needs it

        terms, kernel = np.zeros((2, len(self.cells)), np.int64), np.ones((5, 5), np.uint8)
        for at in np.flatnonzero(self.pixels(Q & A & ~V)):
            pred, amodal, visible = (column[at] for column in self.masks[:3])
            x0, y0, x1, y1 = rle.box(rle.union([pred, amodal]))
            # The window has a margin, since OpenCV erodes nothing from the edge of an array.
            window = np.s_[max(y0 - 1, 0) : y1 + 1, max(x0 - 1, 0) : x1 + 1]
            unseen = ~rle.decode(visible)[window]
            first, second = (
                cv2.erode((rle.decode(mask)[window] & unseen).view(np.uint8), kernel)
                for mask in (pred, amodal)
            )
            terms[:, at] = np.count_nonzero(first & second), np.count_nonzero(first | second)
        return terms[0], terms[1]

    def order_terms(self) -> tuple[Ints, Ints]:
        """Count each object's occluders that the completions put in front of it, and all its occluders."""
        from amodalbench.scoring.order import ordered_pairs  # it imports OpenCV

        terms, by_frame = np.zeros((2, len(self.cells)), np.int64), np.argsort(self.frame, kind="stable")
        for rows in np.split(by_frame, np.flatnonzero(np.diff(self.frame[by_frame])) + 1):
            terms[:, rows] = ordered_pairs(*([column[at] for at in rows] for column in self.masks[:3]))
        return terms[0], terms[1]


def measure(truth: Dataset, instances: list[Instance], predicted: list[Rle], with_others: bool) -> Overlap:
    masks = [predicted, [cast(Rle, i.amodal) for i in instances], [cast(Rle, i.visible) for i in instances]]
    if with_others:
        masks.append(_others(truth, instances))
    return Overlap.of(masks, np.array([each.frame for each in instances], np.int64))


def _others(truth: Dataset, instances: list[Instance]) -> list[Rle]:
    def unite(first: Rle, second: Rle) -> Rle:
        return rle.union([first, second])

    found: dict[int, Rle] = {}
    for position in {each.frame for each in instances if each.others_visible is None}:
        frame, members = truth.frames[position], truth.by_frame[position]
        nothing = empty(frame.height, frame.width)
        visible = [each.visible or nothing for each in members]
        # Running unions from both ends keep a crowded frame linear.
        before = accumulate(visible[:-1], unite, initial=nothing)
        after = list(accumulate(visible[:0:-1], unite, initial=nothing))[::-1]
        found.update(zip(map(id, members), map(unite, before, after), strict=True))
    return [each.others_visible or found[id(each)] for each in instances]
