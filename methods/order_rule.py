"""The rules of area and height, which are the floor of occlusion order.

An order is read from completions, so each object is completed with the visible masks of the neighbours
that the rule puts in front of it. Only the order of these masks means anything, and not their shape.
"""

from collections.abc import Iterator
from typing import Annotated, Literal

from amodalbench.plugins import MethodInfo, Patch, Rule, Shapes, Track


class OrderRule(Rule):
    """`in_front` says which of two visible masks is in front. `lower` compares their centroids."""

    info = MethodInfo(
        name="order-rule",
        title="Order rule",
        version=1,
        citation="A baseline in Zhan et al., Self-Supervised Scene De-occlusion, CVPR 2020",
        inputs={"visible_mask", "neighbours"},
    )

    def __init__(
        self, in_front: Annotated[Literal["larger", "smaller", "lower"], Shapes.PREDICTION] = "larger"
    ) -> None:
        super().__init__()
        self.in_front = in_front

    def complete(self, track: Track) -> Iterator[Patch]:
        for visible, neighbours in zip(track.visible_patch, track.neighbour_patches, strict=True):
            x0, y0, x1, y1 = visible.box
            completed, nearness = visible, self._nearness(visible)
            for other in neighbours:
                if other.meets((x0 - 1, y0 - 1, x1 + 1, y1 + 1)) and self._nearness(other) > nearness:
                    completed |= other
            yield completed

    def _nearness(self, mask: Patch) -> float:
        rows = mask.pixels.nonzero()[0]
        if self.in_front == "lower":
            return float(rows.mean()) + mask.box[1]
        return len(rows) if self.in_front == "larger" else -len(rows)
