"""Run a network on test clips, several in a pass."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from amodalbench.engine.processes import say
from amodalbench.errors import RunFailed
from amodalbench.plugins.completion import Tensors, with_features
from amodalbench.plugins.outputs import to_probabilities
from amodalbench.tasks.completion.scenes import Clip

Maps = dict[str, NDArray[np.float32]]
"""Probabilities (T, M, M) for those of the wanted outputs that the network has."""

# What rounding may do to a logit, as a share of the largest. GPUs convolve with 10-bit fractions.
_ROUNDING = {"cpu": 1e-4, "other": 2e-2}


class Batcher:
    """The first batch is also run clip by clip. If that differs, each clip gets a pass of its own."""

    def __init__(self, network: Any, wanted: Sequence[str], most_frames: int) -> None:
        self.network, self.wanted, self.most_frames = network, wanted, most_frames
        self._tried = False

    def probabilities(self, clips: list[Clip]) -> list[Maps]:
        maps: dict[int, Maps] = {}
        for numbers in _batches(clips, self.most_frames):
            logits = self._logits(batch := [clips[number] for number in numbers])
            if len(batch) > 1 and not self._tried:
                self._tried = True
                if not self._same_alone(batch, logits):
                    say(f"{self.network.info.name}'s output depends on its batch, so each clip is run alone.")
                    self.most_frames = 1
                    return self.probabilities(clips)
            found = {name: to_probabilities(each, self.network) for name, each in logits.items()}
            for row, number in enumerate(numbers):
                maps[number] = {name: each[row] for name, each in found.items()}
        return [maps[number] for number in range(len(clips))]

    def _logits(self, clips: list[Clip]) -> Tensors:
        device = next(self.network.parameters()).device
        arrays = {name: np.stack([clip.arrays[name] for clip in clips]) for name in clips[0].arrays}
        batch = {name: torch.from_numpy(each).to(device) for name, each in arrays.items()}
        if features := [clip.features for clip in clips if clip.features]:
            batch = with_features(batch, features)
        outputs = self.network.infer(batch, self.wanted)
        logits, frames = (
            {name: outputs[name] for name in self.wanted if name in outputs},
            len(clips[0].windows),
        )
        for name, each in logits.items():
            if each.shape[:2] != (len(clips), frames):
                raise RunFailed(
                    f"{self.network.info.name} returned `{name}` logits of shape {tuple(each.shape)}; "
                    f"for this batch they must be ({len(clips)}, {frames}, M, M)"
                )
        return logits

    def _same_alone(self, clips: list[Clip], together: Tensors) -> bool:
        for row, clip in enumerate(clips):
            for name, alone in self._logits([clip]).items():
                limit = _ROUNDING.get(alone.device.type, _ROUNDING["other"]) * alone.abs().max().clamp(min=1)
                if (alone[0] - together[name][row]).abs().max() > limit:
                    return False
        return True


def _batches(clips: list[Clip], most: int) -> Iterator[list[int]]:
    """The numbers of clips that can be stacked, with at most this many frames in all."""
    waiting: dict[Any, list[int]] = {}
    for number, clip in enumerate(clips):
        form = (len(clip.windows), *((name, it.shape, it.dtype) for name, it in clip.arrays.items()))
        waiting.setdefault(form, []).append(number)
        if (len(waiting[form]) + 1) * len(clip.windows) > most:
            yield waiting.pop(form)
    yield from waiting.values()
