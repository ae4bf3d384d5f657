"""The EoRaS paper's BiLSTM baseline: EoRaS's encoder and decoders around a recurrent temporal module."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import torch
from torch import Tensor, nn

from amodalbench.plugins import Added, Backbone, MethodInfo, Shapes, Tensors

from .eoras import EoRaS
from .eoras.base import TrackNetwork


class BiLSTM(TrackNetwork):
    """One LSTM per direction runs along time at each position of the feature map."""

    info = MethodInfo(
        name="bilstm",
        title="BiLSTM",
        version=1,
        citation=EoRaS.info.citation,
        inputs=("rgb", "visible_box"),
        reconstruction=True,
        config=Path(__file__).with_suffix(".yaml"),
    )

    def __init__(
        self,
        backbone: Backbone,
        *,
        visible_weight: float = 1.0,
        released_paste: Annotated[bool, Shapes.PREDICTION] = False,
        released_targets: Annotated[bool, Added(False)] = False,
        norm_per_step: bool = True,
        quick_start: bool = False,
        dim: int = 512,
        decoder_width: int | None = None,
    ) -> None:
        super().__init__(
            backbone,
            in_channels=3,
            dim=dim,
            directions=2,
            decoder_width=decoder_width,
            visible_weight=visible_weight,
            norm_per_step=norm_per_step,
            released_paste=released_paste,
            released_targets=released_targets,
            quick_start=quick_start,
        )
        self.lstm = nn.LSTM(dim, dim, bidirectional=True)

    def fuse(self, clip: Tensors, chunk: int) -> Iterator[Tensor]:
        clips, length = clip["rgb"].shape[:2]
        features = torch.cat([self.encode(crops) for crops in clip["rgb"].split(chunk, 1)]).movedim(1, -1)
        sequences = features.reshape(length, -1, features.shape[-1])  # (T, B·G·G, C)
        # Positions are independent, so a long track is split by position and no state has to be carried.
        positions = max(1, sequences.shape[1] * chunk // length)
        fused = sequences.new_empty(*sequences.shape[:2], 2 * self.lstm.hidden_size)
        for start in range(0, sequences.shape[1], positions):
            tokens = self.lift(sequences[:, start : start + positions])
            # The residual matches EoRaS, whose decoders also see each frame's own features.
            fused[:, start : start + positions] = self.lstm(tokens)[0] + tokens.repeat(1, 1, 2)
        yield from fused.view(*features.shape[:3], -1).movedim(-1, 1).split(chunk * clips)
