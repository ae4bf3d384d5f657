"""The floor of completion: predict nothing hidden."""

from collections.abc import Iterable

from amodalbench.masks.rle import Mask
from amodalbench.plugins import MethodInfo, Rule, Track


class VisibleMask(Rule):
    info = MethodInfo(
        name="vm",
        title="VM",
        version=1,
        citation="A baseline in Fan et al., Rethinking Amodal Video Segmentation from Learning Supervised "
        "Signals with Object-centric Representation, ICCV 2023",
        inputs={"visible_mask"},
    )

    def complete(self, track: Track) -> Iterable[Mask]:
        return track.visible_mask
