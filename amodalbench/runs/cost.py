"""Estimate what a training costs without its data, from one small forward pass on made-up scenes."""

import dataclasses
import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from tabulate import tabulate
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils.flop_counter import FlopCounterMode

from amodalbench import catalog
from amodalbench.data.cards import Download, cards, describe_size
from amodalbench.data.stand_in import Look, look_of, stand_in
from amodalbench.engine.schedule import passes_per_step
from amodalbench.files import key_of
from amodalbench.runs.cache import is_to_do
from amodalbench.runs.dry_run import untrained_model
from amodalbench.runs.plan import Plan
from amodalbench.runs.splits import split_of
from amodalbench.tasks.adapter import Adapter

SIDE = 4  # a detector's images shrink by this
FRAMES = 3  # and clips to this


class Cost(NamedTuple):
    operations: float  # of one step, counting the backward pass as two forward ones
    activations: float  # bytes, in fp32, that one pass keeps for the backward pass
    weights: float  # bytes, with their gradients and the optimiser's state
    pass_size: int

    @property
    def memory(self) -> float:
        return self.activations + self.weights


def estimate(adapter: Adapter, look: Look) -> Cost:
    """Padding and whatever else does not grow are scaled too, so the figures err high."""
    small, scale = _shrunken(adapter, look)
    with tempfile.TemporaryDirectory() as folder:
        model, samples, schedule = untrained_model(small, stand_in(look, Path(folder), objects=12))
        batch = samples.collate([samples.draw(0, np.random.default_rng(0))])
        own = {StorageWeakRef(each.untyped_storage()) for each in model.state_dict().values()}
        saved: dict[StorageWeakRef, int] = {}

        def count(tensor: torch.Tensor) -> None:  # it keeps nothing, since no backward pass follows
            saved[StorageWeakRef(tensor.untyped_storage())] = tensor.untyped_storage().nbytes()

        counter = FlopCounterMode(display=False)
        with counter, torch.autograd.graph.saved_tensors_hooks(count, torch.as_tensor):
            model.train()(batch)
    pass_size = schedule.batch_size // passes_per_step(schedule)
    copies = 3 if schedule.optimizer == "sgd" else 4
    return Cost(
        operations=3 * counter.get_total_flops() * scale * schedule.batch_size,
        activations=sum(size for storage, size in saved.items() if storage not in own) * scale * pass_size,
        weights=sum(each.nbytes * (copies if each.requires_grad else 1) for each in model.parameters()),
        pass_size=pass_size,
    )


def _shrunken(adapter: Adapter, look: Look) -> tuple[Adapter, float]:
    """Return an adapter whose samples cost less, and the factor."""
    settings, scale = adapter.settings, 1.0
    if adapter.task == "detection" and (whole := settings.detector).short_sides:
        part = replace(
            whole,
            short_sides=(max(whole.short_sides) // SIDE,),
            max_long_side=whole.max_long_side // SIDE,
            rois=whole.rois // SIDE**2,
            mask_rois=whole.mask_rois and math.ceil(whole.mask_rois / SIDE**2),
        )
        settings, scale = replace(settings, detector=part), SIDE**2
    elif adapter.task == "completion" and (frames := min(settings.crop.frames, look.frames)) > FRAMES:
        settings, scale = replace(settings, crop=replace(settings.crop, frames=FRAMES)), frames / FRAMES
    return dataclasses.replace(adapter, settings=settings), scale


def describe_costs(plans: Sequence[Plan]) -> Iterator[str]:
    """List the trainings that these plans still need, and then the downloads."""
    rows, costs = [], {}
    needed_by = {step.key: (step, plan.request) for plan in plans for step in plan.trainings}
    for step, request in needed_by.values():
        if is_to_do(step):
            look, schedule = look_of(split_of(step).source.name), step.adapter.settings.train
            if (alike := key_of(step.method, step.settings, look)) not in costs:  # seeds cost the same
                costs[alike] = estimate(step.adapter, look)
            operations, gib = costs[alike].operations, costs[alike].memory / 2**30
            steps = f"{schedule.epochs} epochs" if schedule.epochs else f"{schedule.steps:,}"
            whole = "" if schedule.epochs else f"{operations * schedule.steps / 1e15:,.1f}"
            rows.append([step.adapter.name, request, steps, f"{operations / 1e12:.2f}", whole, f"{gib:.1f}"])
    if rows:
        header = ["Training", "For", "Steps", "TFLOP a step", "PFLOP in all", "GiB"]
        yield "\n" + tabulate(rows, header, disable_numparse=True)
        yield "These are estimates in fp32. With the data, `run --dry-run --time-steps N` measures hours.\n"
    needed: dict[str, set[Download]] = {}
    for source in (split.source for plan in plans for split in (plan.train, plan.truth) if split):
        if source.kind == "official" and not catalog.available(source):
            needed.setdefault(source.name, set()).update(cards()[source.name].downloads_for(source.split))
    for name, downloads in needed.items():
        yield f"to download ({describe_size(list(downloads))}): amodalbench data download {name}"
