"""From a `Schedule` to an optimiser and a learning rate for each step."""

import math
from typing import Any

import torch
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from torch import nn

from amodalbench.engine import devices
from amodalbench.settings import Schedule

NORM_LAYERS = (nn.modules.batchnorm._NormBase, nn.GroupNorm, nn.LayerNorm)


def build_optimizer(model: nn.Module, schedule: Schedule) -> OptimWrapper:
    spared = set()
    if not schedule.decay_norm_layers:
        spared = {
            p for layer in model.modules() if isinstance(layer, NORM_LAYERS) for p in layer.parameters()
        }
    trained = [p for p in model.parameters() if p.requires_grad]
    groups: list[dict[str, Any]] = [
        {"params": [p for p in trained if p not in spared], "weight_decay": schedule.weight_decay},
        {"params": [p for p in trained if p in spared], "weight_decay": 0.0},
    ]
    groups = [group for group in groups if group["params"]]
    optimizer: torch.optim.Optimizer
    if schedule.optimizer == "sgd":
        optimizer = torch.optim.SGD(groups, schedule.lr, momentum=schedule.momentum)
    else:
        adam = torch.optim.AdamW if schedule.optimizer == "adamw" else torch.optim.Adam
        # The fused kernel walks parameter and gradient as flat memory, so both must share one layout.
        optimizer = adam(groups, schedule.lr, fused=all(p.is_contiguous() for p in trained) or None)
    clip = {"max_norm": schedule.clip_norm, "foreach": True} if schedule.clip_norm else None
    wrapper = AmpOptimWrapper if schedule.mixed_precision and devices.on_cuda() else OptimWrapper
    return wrapper(optimizer=optimizer, clip_grad=clip)


def total_steps(schedule: Schedule, samples: int) -> int:
    return math.ceil(schedule.epochs * samples / schedule.batch_size) if schedule.epochs else schedule.steps


def learning_rate(schedule: Schedule, step: int, samples: int) -> float:
    """A function of the step alone, so a checkpoint needs no scheduler state."""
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
