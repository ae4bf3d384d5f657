"""Turn a `Schedule` into each step's samples, passes and learning rate, and into the optimiser."""

import math
from typing import Any

import numpy as np
import torch
from mmengine import dist
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from torch import nn

from amodalbench.engine import Samples, devices
from amodalbench.errors import BadInput
from amodalbench.settings import Schedule

_NORM_LAYERS = (nn.modules.batchnorm._NormBase, nn.GroupNorm, nn.LayerNorm)


def passes_per_step(schedule: Schedule) -> int:
    """Count the fewest equal passes, of at most `device_batch` samples, in this process's share."""
    share, left_over = divmod(schedule.batch_size, dist.get_world_size())
    if left_over:
        raise BadInput(
            f"train.batch_size is {schedule.batch_size} over all processes, which {dist.get_world_size()} "
            "processes can't share equally. To use more GPUs, run several trainings at once with --jobs."
        )
    most = min(schedule.device_batch or share, share)
    return share // next(size for size in range(most, 0, -1) if share % size == 0)


class Batches:
    """Makes this rank's share of each step's batch. The samples come in a new order every epoch."""

    def __init__(self, samples: Samples, batch_size: int, seed: int, passes: int = 1) -> None:
        self.samples, self.batch_size, self.seed, self.passes = samples, batch_size, seed, passes
        self.rank, self.ranks = dist.get_dist_info()
        self._epoch, self._order = -1, np.arange(0)

    def __getitem__(self, step: int) -> list[Any] | BadInput:
        """Return one collated batch for each pass."""
        numbers = range(step * self.batch_size + self.rank, (step + 1) * self.batch_size, self.ranks)
        size = len(numbers) // self.passes
        try:
            return [
                self.samples.collate([self._draw(number) for number in numbers[start : start + size]])
                for start in range(0, len(numbers), size)
            ]
        except BadInput as error:  # raised in a loader's worker, it would arrive wrapped in a traceback
            return error

    def _draw(self, number: int) -> Any:
        epoch, position = divmod(number, len(self.samples))
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([self.seed, 0, epoch]).permutation(len(self.samples))
        return self.samples.draw(int(self._order[position]), np.random.default_rng([self.seed, 1, number]))


def build_optimizer(model: nn.Module, schedule: Schedule) -> OptimWrapper:
    groups = _groups(model, schedule)
    optimizer: torch.optim.Optimizer
    if schedule.optimizer == "sgd":
        optimizer = torch.optim.SGD(groups, schedule.lr, momentum=schedule.momentum)
    else:
        adam = torch.optim.AdamW if schedule.optimizer == "adamw" else torch.optim.Adam
        # The fused kernel walks parameter and gradient as flat memory, so both must share one layout.
        fused = all(each.is_contiguous() for group in groups for each in group["params"])
        optimizer = adam(groups, schedule.lr, fused=fused or None)
    clip = {"max_norm": schedule.clip_norm, "foreach": True} if schedule.clip_norm else None
    wrapper = AmpOptimWrapper if schedule.mixed_precision and devices.on_cuda() else OptimWrapper
    return wrapper(optimizer=optimizer, clip_grad=clip, accumulative_counts=passes_per_step(schedule))


def _groups(model: nn.Module, schedule: Schedule) -> list[dict[str, Any]]:
    """Parameters with equal settings share a group, where MMEngine's group each would slow every step."""
    trained = {name: each for name, each in model.named_parameters() if each.requires_grad}
    for key in schedule.lr_mult:
        if not any(key in name for name in trained):
            parts = dict.fromkeys(".".join(name.split(".")[:2]) for name in trained)
            raise BadInput(f"lr_mult: no trained parameter has {key!r} in its name; see {', '.join(parts)}")
    longest_first = sorted(schedule.lr_mult, key=lambda key: (-len(key), key))
    members: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in trained.items():
        is_norm = isinstance(model.get_submodule(name.rpartition(".")[0]), _NORM_LAYERS)
        decay = 0 if is_norm and not schedule.decay_norm_layers else 1
        rate = next((schedule.lr_mult[key] for key in longest_first if key in name), 1)
        members.setdefault((decay, rate), []).append(parameter)
    return [
        {"params": members[decay, rate], "weight_decay": schedule.weight_decay * decay, "lr_mult": rate}
        for decay, rate in sorted(members, reverse=True)  # the order in which checkpoints hold them
    ]


def total_steps(schedule: Schedule, samples: int) -> int:
    return math.ceil(schedule.epochs * samples / schedule.batch_size) if schedule.epochs else schedule.steps


def learning_rate(schedule: Schedule, step: int, samples: int) -> float:
    """The rate depends on the step alone, so a checkpoint needs no scheduler state."""
    rate = schedule.lr
    if step < schedule.warmup_steps:
        rate *= schedule.warmup_factor + (1 - schedule.warmup_factor) * step / schedule.warmup_steps
    if schedule.lr_decay == "cosine":
        rate *= (1 + math.cos(math.pi * step / total_steps(schedule, samples))) / 2
    elif schedule.lr_decay == "milestones":
        rate *= schedule.gamma ** sum(step >= milestone for milestone in schedule.milestones)
    elif schedule.lr_decay == "epochs":
        rate *= schedule.gamma ** (step * schedule.batch_size // samples // schedule.gamma_epochs)
    return rate
