"""Turn a `Schedule` into an optimiser, and a learning rate for each step."""

import math
from typing import Any

import torch
from mmengine.optim import AmpOptimWrapper, DefaultOptimWrapperConstructor, OptimWrapper
from torch import nn

from amodalbench.engine import devices
from amodalbench.engine.batches import passes_per_step
from amodalbench.errors import BadInput
from amodalbench.settings import Schedule


def build_optimizer(model: nn.Module, schedule: Schedule) -> OptimWrapper:
    trained = [p for p in model.parameters() if p.requires_grad]
    groups = _groups(model, trained, schedule)
    optimizer: torch.optim.Optimizer
    if schedule.optimizer == "sgd":
        optimizer = torch.optim.SGD(groups, schedule.lr, momentum=schedule.momentum)
    else:
        adam = torch.optim.AdamW if schedule.optimizer == "adamw" else torch.optim.Adam
        # The fused kernel walks parameter and gradient as flat memory, so both must share one layout.
        optimizer = adam(groups, schedule.lr, fused=all(p.is_contiguous() for p in trained) or None)
    clip = {"max_norm": schedule.clip_norm, "foreach": True} if schedule.clip_norm else None
    wrapper = AmpOptimWrapper if schedule.mixed_precision and devices.on_cuda() else OptimWrapper
    return wrapper(optimizer=optimizer, clip_grad=clip, accumulative_counts=passes_per_step(schedule))


def _groups(model: nn.Module, trained: list[nn.Parameter], schedule: Schedule) -> list[dict[str, Any]]:
    """Parameters with equal settings share a group, where MMEngine's group each would slow every step."""
    names = [f".{name}" for name, p in model.named_parameters() if p.requires_grad]
    for key in schedule.lr_mult:
        if not any(key in name for name in names):
            parts = dict.fromkeys(".".join(name.split(".")[1:3]) for name in names)
            raise BadInput(f"lr_mult: no trained parameter has {key!r} in its name; see {', '.join(parts)}")
    # Asked apart, since a custom key would cancel the rule for norm layers.
    custom = {key: {"lr_mult": value} for key, value in schedule.lr_mult.items()}
    rates = _paramwise(model, "lr", {"custom_keys": custom}) if custom else {}
    decays = {} if schedule.decay_norm_layers else _paramwise(model, "weight_decay", {"norm_decay_mult": 0})
    members: dict[tuple[float, float], list[nn.Parameter]] = {}
    for parameter in trained:
        members.setdefault((decays.get(parameter, 1), rates.get(parameter, 1)), []).append(parameter)
    return [
        {"params": members[decay, rate], "weight_decay": schedule.weight_decay * decay, "lr_mult": rate}
        for decay, rate in sorted(members, reverse=True)  # the order in which checkpoints hold them
    ]


def _paramwise(model: nn.Module, setting: str, rules: dict[str, Any]) -> dict[nn.Parameter, float]:
    """Return the factor that MMEngine's `paramwise_cfg` rules put on a setting, by parameter."""
    groups: list[dict[str, Any]] = []
    constructor = DefaultOptimWrapperConstructor({"optimizer": {"lr": 1.0, "weight_decay": 1.0}}, rules)
    constructor.add_params(groups, model)
    return {group["params"][0]: group[setting] for group in groups if setting in group}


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
