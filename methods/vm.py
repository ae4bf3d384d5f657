"""Predict the visible mask and nothing hidden. Every completion method should beat this."""

from collections.abc import Iterable

from amodalbench.plugins import MethodInfo, Patch, Rule, Track


class VisibleMask(Rule):
    info = MethodInfo(
        name="vm",
        title="VM",
        version=1,
        citation="A baseline in Fan et al., Rethinking Amodal Video Segmentation from Learning Supervised "
        "Signals with Object-centric Representation, ICCV 2023",
        inputs={"visible_mask"},
    )

    def complete(self, track: Track) -> Iterable[Patch]:
        return track.visible_patch
