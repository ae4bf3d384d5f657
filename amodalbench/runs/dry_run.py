"""Say what a run would do, with which settings, and at what cost."""

import dataclasses
import gc
import json
import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch
from msgspec.structs import replace
from tabulate import tabulate
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils.flop_counter import FlopCounterMode

from amodalbench import catalog
from amodalbench.data.cards import Download, card_split, cards, describe_size
from amodalbench.data.made_up import Look, look_of, stand_in
from amodalbench.data.schema import Dataset
from amodalbench.engine import Samples, devices, processes
from amodalbench.engine.checkpoint import freeze
from amodalbench.engine.curve import read_curve
from amodalbench.engine.fit import fit
from amodalbench.engine.schedule import passes_per_step, total_steps
from amodalbench.files import key_of
from amodalbench.plugins import ShapePrior
from amodalbench.runs.cache import cached_record, is_to_do
from amodalbench.runs.plan import Plan, make_plan
from amodalbench.runs.resolve import used_values
from amodalbench.runs.steps import Training
from amodalbench.runs.training import hardware
from amodalbench.settings import Schedule
from amodalbench.store.record import Store
from amodalbench.store.request import Request
from amodalbench.tasks.adapter import Adapter

SIDE = 4  # a detector's images shrink by this
FRAMES = 3  # and clips to this


class Trial(msgspec.Struct):
    steps: int  # of the whole training
    step_seconds: float
    data_share: float  # of that, spent waiting for a batch
    peak_bytes: int  # see `devices.peak_memory`
    hours: float


class DryStep(msgspec.Struct):
    name: str
    to_do: bool
    settings: dict[str, Any]  # by dotted key, less those that an earlier step of its model showed
    timing: Trial | None = None


class DryRun(msgspec.Struct):
    device: str
    absent: list[str]  # official splits that are yet to be downloaded
    steps: list[DryStep]

    def lines(self) -> Iterator[str]:
        yield f"device: {self.device}"
        for name in self.absent:
            yield f"not downloaded: {name}"
        for step in self.steps:
            yield f"{step.name} ({'to do' if step.to_do else 'cached'})"
            for key, value in step.settings.items():
                yield f"  {key}={json.dumps(value, ensure_ascii=False)}"
        for step in self.steps:
            if timing := step.timing:
                yield (
                    f"{step.name}: about {timing.hours:.3g} hours ({timing.steps:,} steps of "
                    f"{timing.step_seconds:.3g} s, {timing.data_share:.0%} of it waiting for data), "
                    f"and {timing.peak_bytes / 2**30:.1f} GiB at the peak"
                )


def dry_run(request: Request, timed_steps: int | None = None) -> DryRun:
    """With `timed_steps`, each missing training is timed over that many. Only that needs the data."""
    processes.start()
    plan = make_plan(request, None if timed_steps else {})
    spared = processes.on_first_rank(lambda: cached_record(plan, Store(shipped=False)))
    missing = set() if spared else {step.key for step in plan.steps(unless_cached=True) if is_to_do(step)}
    shown: dict[tuple[str, str], dict[str, Any]] = {}
    steps = []
    for step in plan.steps():
        before = shown.setdefault((step.adapter.name, step.adapter.task), {})
        new = dict(item for item in used_values(step.adapter).items() if item not in before.items())
        before |= new
        steps.append(DryStep(str(step), step.key in missing, new))
        if timed_steps and isinstance(step, Training) and step.key in missing:
            devices.refuse_unasked_cpu(request.tier)
            job = untrained_model(step.adapter, step.split.load())
            steps[-1].timing = time_steps(*job, timed_steps)
    splits = [each.name for each in (plan.train, plan.truth) if each and not catalog.available(each.source)]
    return DryRun(hardware(), splits, steps)


def untrained_model(adapter: Adapter, dataset: Dataset) -> tuple[Any, Samples, Schedule]:
    """Build what a training would train, with random weights throughout, which cost the same."""
    model = adapter.build(dataset.category_ids)
    samples, schedule = adapter.samples(model, dataset.some_scenes(adapter.settings.train.scenes))
    freeze(model)
    if isinstance(prior := getattr(adapter.plugin(model), "prior", None), ShapePrior):
        prior.freeze()
    return model, samples, schedule


def time_steps(model: Any, samples: Samples, schedule: Schedule, steps: int, warm_up: int = 2) -> Trial:
    """The first `warm_up` steps are not timed: they start the workers and fill the device's caches."""
    # At the real rate, weights that should have been pretrained could diverge.
    short = replace(schedule, steps=warm_up + steps, epochs=None, lr=0, log_every=1, log_to=())
    gc.collect()  # an earlier Runner is a cycle that holds its model
    devices.forget_peak_memory()
    with tempfile.TemporaryDirectory() as folder:
        fit(model, samples, short, Path(folder), seed=0, title="timing")
        curve = read_curve(Path(folder) / "weights")
    assert curve
    step, data = (fmean(it for _, it in each[-steps:]) for each in (curve.step_seconds, curve.data_seconds))
    whole = total_steps(schedule, len(samples))
    return Trial(whole, step, data / step, devices.peak_memory(), whole * step / 3600)


class Cost(NamedTuple):
    operations: float  # of one step, counting the backward pass as two forward ones
    activations: float  # bytes, in fp32, that one pass keeps for the backward pass
    weights: float  # bytes, with their gradients and the optimiser's state
    pass_size: int
    schedule: Schedule  # on stills, a video method has a larger batch than its settings say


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
        schedule=schedule,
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
            look = look_of(step.split.source.name)
            if (alike := key_of(step.method, step.settings, look)) not in costs:  # seeds cost the same
                costs[alike] = estimate(step.adapter, look)
            cost, each = costs[alike], costs[alike].operations / 1e12
            steps, gib = _steps(step, cost.schedule), (cost.activations + cost.weights) / 2**30
            length = f"{steps:,}" if steps else f"{cost.schedule.epochs} epochs"
            whole = f"{each * steps / 1000:,.2f}" if steps else ""
            rows.append([step.adapter.name, request, length, f"{each:.2f}", whole, f"{gib:.1f}"])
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


def _steps(step: Training, schedule: Schedule) -> int:
    """Count an epoch by the card's images or objects. Return 0 if it has no count, as no video set's has."""
    source = step.split.source
    counts = card_split(source.name, source.split).counts if source.kind == "official" else {}
    return total_steps(schedule, counts.get("images" if step.adapter.task == "detection" else "instances", 0))
