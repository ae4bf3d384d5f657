"""Translate the names in the authors' checkpoints to ours."""

from collections.abc import Mapping
from typing import Any

# Sine tables, unapplied ImageNet statistics, and pyramid levels that nothing reads.
DROPPED = (
    "slot_pos",
    "fea_pos",
    "bev_pos",
    *(f"feature_extractor.{name}" for name in ("mean", "std", "conv6.", "conv7.")),
)
_BEV_LAYERS = (
    ("0.layer.0", "0.layer.1"),
    ("0.layer.3", "0.layer.4"),
    ("1.Down.0", "1.Down.1"),
    ("2.layer.0", "2.layer.1"),
    ("2.layer.3", "2.layer.4"),
    ("3.Down.0", "3.Down.1"),
)
RENAMED = {
    "feature_extractor.": "encoder.",
    "fea_fc.": "lift.",
    "bev_fc.": "lift_bev.",
    "slot.weight": "slots",
    "slot_update_bev.": "read_bev.",
    "slot_update_feature.": "read_front.",
    "feature_update.": "complete_front.",
    "dec_fm.": "decoders.amodal.",
    "dec_vm.": "decoders.visible.",
    **{f"bev_generator.conv.layers.{conv}.": f"bev.convs.{n}." for n, (conv, _) in enumerate(_BEV_LAYERS)},
    **{f"bev_generator.conv.layers.{norm}.": f"bev.norms.{n}." for n, (_, norm) in enumerate(_BEV_LAYERS)},
}


def _rename(key: str) -> str:
    return next(
        (ours + key[len(theirs) :] for theirs, ours in RENAMED.items() if key.startswith(theirs)), key
    )


def from_released(state: Mapping[str, Any]) -> dict[str, Any]:
    """Rename the authors' tensors and drop those that don't affect the output. Our own names pass through."""
    bare = {key.removeprefix("module."): value for key, value in state.items()}
    return {_rename(key): value for key, value in bare.items() if not key.startswith(DROPPED)}
