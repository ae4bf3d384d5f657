"""What a run would do, with which settings, and at what cost."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec

from amodalbench.engine import devices, processes
from amodalbench.runs import machine, trial
from amodalbench.runs.fields import within
from amodalbench.runs.lookup import current_record
from amodalbench.runs.plan import make_plan
from amodalbench.runs.steps import Step, Training
from amodalbench.runs.training import split_of
from amodalbench.store.overrides import flat
from amodalbench.store.record import Store
from amodalbench.store.request import Request


class DryStep(msgspec.Struct):
    name: str
    to_do: bool
    settings: dict[str, Any]  # by dotted key, less those that an earlier step of its model showed
    timing: trial.Trial | None = None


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


def dry_run(request: Request, time_steps: int | None = None) -> DryRun:
    """With `time_steps`, each missing training is timed over that many. Only that needs the data."""
    processes.start()
    plan = make_plan(request, None if time_steps else {})
    spared = processes.on_first_rank(lambda: current_record(plan, Store(shipped=False)))
    missing = set() if spared else {step.key for step in plan.steps(unless_done=True)}
    shown: dict[tuple[str, str], dict[str, Any]] = {}
    steps = []
    for step in {step.key: step for step in plan.steps()}.values():
        before, settings = shown.setdefault((step.adapter.name, step.adapter.task), {}), _settings(step)
        new = {key: value for key, value in settings.items() if key not in before or before[key] != value}
        before |= settings
        steps.append(DryStep(str(step), step.key in missing, new))
        if time_steps and isinstance(step, Training) and step.key in missing:
            devices.refuse_unasked_cpu(request.tier)
            job = trial.untrained_model(step.adapter, split_of(step).load())
            steps[-1].timing = trial.time_steps(*job, time_steps)
    splits = [each.name for each in (plan.train, plan.truth) if each and each.labels == "absent"]
    return DryRun(machine.hardware(), splits, steps)


def _settings(step: Step) -> dict[str, Any]:
    unused = step.adapter.unused_settings()
    values = flat(msgspec.to_builtins(step.adapter.settings))
    return {key: value for key, value in values.items() if not within(key, unused)}
