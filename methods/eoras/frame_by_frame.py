"""Compute EoRaS as its authors do. Tests and benchmarks hold the batched network to this."""

import torch
from torch import Tensor

from amodalbench.plugins import Tensors

from .network import EoRaS, sine_positions


def frame_by_frame(network: EoRaS, clip: Tensors) -> Tensors:
    """Compute the full model's `forward` one frame and one direction at a time, with no shortcut."""
    bev = network.bev
    assert bev is not None and network.directions == 2
    views = []
    for time in range(clip["rgb"].shape[1]):
        frame = {name: frames[:, time : time + 1] for name, frames in clip.items()}
        features = network.encode(frame["rgb"])
        volume = bev.volume(features, network.sampling_grid(frame).to(features.device))
        bird = bev.compress(bev.convs[0](volume))
        views.append((network.lift(features.flatten(2).mT), network.lift_bev(bird.flatten(2).mT)))
    slot_at, front_at, bird_at = map(sine_positions, (network.slots, *views[0]))

    def one_direction(ordered: list[tuple[Tensor, Tensor]]) -> list[Tensor]:
        slots, completed = network.slots.repeat(len(features), 1, 1), []
        for front, bird in ordered:
            slots = network.read_bev(slots, slot_at, bird, bird_at)
            slots = network.read_front(slots, slot_at, front, front_at)
            completed.append(network.complete_front(front, front_at, slots, slot_at))
        return completed

    both = zip(one_direction(views), one_direction(views[::-1])[::-1], strict=True)
    maps = [torch.cat(pair, -1).mT.unflatten(2, features.shape[2:]) for pair in both]
    return {
        name: torch.stack([decode(each) for each in maps], 1) for name, decode in network.decoders.items()
    }
