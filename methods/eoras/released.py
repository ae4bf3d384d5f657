"""Run the authors' checkpoints outside the harness."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from amodalbench.plugins import Backbone, BadInput

from .base import OUTPUTS
from .geometry import MOVI_D_TILT
from .network import EoRaS

TILTS = {"movi-b": 0.0, "movi-d": MOVI_D_TILT, "kitti": 0.0}


class ReleasedEoRaS(nn.Module):
    def __init__(self, network: EoRaS) -> None:
        super().__init__()
        self.network = network

    def forward(
        self, crops: Tensor, intrinsics: Tensor, wanted: Sequence[str] = OUTPUTS
    ) -> dict[str, Tensor]:
        """Map RGB crops (B, T, 3, 128, 128) in 0..1 to `amodal` and `visible` logits (B, T, 121, 121).

        `intrinsics` (B, T, 3, 3) are the dataset's own, for the whole frame: Kubric's normalised matrix, or
        KITTI's in pixels.
        """
        return self.network.infer({"rgb": crops, "released_intrinsics": intrinsics.flatten(-2)}, wanted)


def load_released(state_dict: Mapping[str, Any], dataset: str = "movi-b") -> ReleasedEoRaS:
    """Load the authors' network for `dataset`, in eval mode, from a checkpoint or its `model` entry."""
    if dataset not in TILTS:
        raise BadInput(f"dataset: the authors released {', '.join(TILTS)}, not {dataset!r}")
    network = EoRaS(Backbone(), geometry="released", released_tilt=TILTS[dataset])
    try:
        network.load_state_dict(network.convert_checkpoint(state_dict.get("model", state_dict)))
    except RuntimeError as error:
        raise BadInput(f"state_dict: not an EoRaS checkpoint of the paper's size: {error!s:.300}") from error
    return ReleasedEoRaS(network).eval()
