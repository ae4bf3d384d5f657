"""SaVos without its warping, trained on amodal labels: a reconstruction of EoRaS's baseline."""

from math import ceil
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amodalbench.plugins import (
    Amount,
    BadInput,
    Box,
    CompletionNetwork,
    Count,
    Crop,
    MethodInfo,
    Tensors,
    Track,
    even_parts,
)

from .layers import STRIDE, decoder, encoder


class SaVosSup(CompletionNetwork):
    info = MethodInfo(
        name="savos-sup",
        title="SaVos-sup.",
        version=2,
        citation="Yao et al., Self-supervised Amodal Video Object Segmentation, NeurIPS 2022",
        inputs=("rgb", "visible_box", "visible_mask", "flow"),
        reconstruction=True,
        config=Path(__file__).with_name("config.yaml"),
    )

    def __init__(self, crop: Crop, width: Count = 32, dim: Count = 256, margin: Amount = 1.5) -> None:
        super().__init__()
        if crop.size % STRIDE:
            raise BadInput(f"crop.size: savos-sup needs a multiple of {STRIDE}, not {crop.size}")
        self.aspect, self.margin = crop.aspect, margin
        self.patch_encoder = encoder(6, width, dim, crop)
        self.mask_encoder = encoder(1, width, dim, crop)
        self.lstm = nn.LSTM(dim, dim, batch_first=True)
        self.decoder = decoder(2 * dim, width, 2, crop)

    def windows(self, track: Track) -> list[Box]:
        """Centre each window on its own box, at the size that suits the frame where most is visible."""
        boxes = track.visible_box
        x0, y0, x1, y1 = boxes[
            int(np.argmax([np.count_nonzero(each.pixels) for each in track.visible_patch]))
        ]
        height = max(ceil(self.margin * max(y1 - y0, (x1 - x0) / self.aspect)), 1)
        width = height * self.aspect
        corners = [((x0 + x1 - width) // 2, (y0 + y1 - height) // 2) for x0, y0, x1, y1 in boxes]
        return [(x, y, x + width, y + height) for x, y in corners]

    def forward(self, clip: Tensors) -> Tensors:
        states, visible = self._remember(clip), clip["visible_mask"]
        logits = self._decode(states.flatten(1, 2), visible.flatten(0, 1))
        return {"amodal": logits.unflatten(0, visible.shape[:2])}

    def loss(self, clip: Tensors, targets: Tensors) -> Tensors:
        labelled = targets["labelled"]
        if not labelled.any():
            # This zero depends on every weight, since distributed training waits for all gradients.
            return {"amodal": self(clip)["amodal"].float().mean() * 0}
        # Unlabelled frames feed the LSTM, but nothing is gained by decoding them.
        logits = self._decode(self._remember(clip)[:, labelled], clip["visible_mask"][labelled])
        truth = targets["amodal"][labelled]
        logits = F.interpolate(logits[:, None], truth.shape[-2:], mode="bilinear")[:, 0]
        return {"amodal": F.binary_cross_entropy_with_logits(logits, truth)}

    def split_track(self, track: Track, crop: Crop) -> list[Track]:
        """Cut clips no longer than in training, since one scale can't suit a car both near and far."""
        return even_parts(track, crop.frames)

    def _remember(self, clip: Tensors) -> Tensor:
        """Return the LSTM's state at each frame, (2, B, T, dim): running forwards, then backwards."""
        rgb, visible = clip["rgb"], clip["visible_mask"]
        flow = clip["flow"] / rgb.shape[-2]  # in patch heights, or it would drown the other channels
        forwards = torch.cat([rgb, visible, flow], dim=2)
        backwards = torch.cat([rgb, visible, -flow], dim=2).flip(1)
        patches = torch.cat([forwards, backwards])
        # Narrow convolutions are faster on a CPU with the channels last.
        frames = patches.flatten(0, 1).contiguous(memory_format=torch.channels_last)
        features = self.patch_encoder(frames).unflatten(0, patches.shape[:2])
        ahead, back = self.lstm(features)[0].chunk(2)
        return torch.stack([ahead, back.flip(1)])

    def _decode(self, states: Tensor, visible: Tensor) -> Tensor:
        """Map N frames' states (2, N, dim) and visible masks (N, 1, h, w) to amodal logits (N, h, w)."""
        codes = torch.cat([states, self.mask_encoder(visible).expand_as(states)], dim=-1)
        logits, trust = self.decoder(codes.flatten(0, 1)).unflatten(0, (2, -1)).unbind(2)
        return (logits * trust.softmax(dim=0)).sum(dim=0)
