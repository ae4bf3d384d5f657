"""What a run would do, with which settings, and at what cost."""

import gc
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec
from msgspec.structs import replace

from amodalbench import catalog
from amodalbench.data.schema import Dataset
from amodalbench.engine import devices, processes
from amodalbench.engine.checkpoint import freeze
from amodalbench.engine.curve import read_curve
from amodalbench.engine.fit import fit
from amodalbench.engine.schedule import Samples, total_steps
from amodalbench.plugins import ShapePrior
from amodalbench.runs import machine
from amodalbench.runs.cache import is_to_do
from amodalbench.runs.fields import within
from amodalbench.runs.lookup import cached_record
from amodalbench.runs.plan import make_plan
from amodalbench.runs.splits import split_of
from amodalbench.runs.steps import Step, Training
from amodalbench.settings import Schedule
from amodalbench.store.overrides import flat
from amodalbench.store.record import Store
from amodalbench.store.request import Request
from amodalbench.tasks.adapter import Adapter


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
    missing = set() if spared else {step.key for step in plan.steps(unless_done=True) if is_to_do(step)}
    shown: dict[tuple[str, str], dict[str, Any]] = {}
    steps = []
    for step in {step.key: step for step in plan.steps()}.values():
        before, settings = shown.setdefault((step.adapter.name, step.adapter.task), {}), _settings(step)
        new = {key: value for key, value in settings.items() if key not in before or before[key] != value}
        before |= settings
        steps.append(DryStep(str(step), step.key in missing, new))
        if timed_steps and isinstance(step, Training) and step.key in missing:
            devices.refuse_unasked_cpu(request.tier)
            job = untrained_model(step.adapter, split_of(step).load())
            steps[-1].timing = time_steps(*job, timed_steps)
    splits = [each.name for each in (plan.train, plan.truth) if each and not catalog.available(each.source)]
    return DryRun(machine.hardware(), splits, steps)


def _settings(step: Step) -> dict[str, Any]:
    unused = step.adapter.unused_settings()
    values = flat(msgspec.to_builtins(step.adapter.settings))
    return {key: value for key, value in values.items() if not within(key, unused)}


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
