"""Compare records with plans: whether a record is what a plan would measure, and if not, why."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from amodalbench.errors import BadInput
from amodalbench.files import work_dir
from amodalbench.runs.cache import read_manifest
from amodalbench.runs.plan import Plan, make_plan
from amodalbench.runs.reads import refreshed, what_changed
from amodalbench.runs.steps import Step
from amodalbench.store.record import (
    Keys,
    Record,
    StepRecord,
    Store,
    read_record,
    write_record,
)


def current_record(plan: Plan, store: Store) -> Record | None:
    """Return the record that a table may show for the plan."""
    for folder in store.folders:
        record = store.find_in(folder, plan.request, plan.key)
        if record and not why_stale(record, plan, published=folder != work_dir() / "records"):
            return record
    return None


def cached_record(plan: Plan, store: Store) -> Record | None:
    """Return the record that spares running the plan. An outside plugin always predicts again."""
    return current_record(plan, store) if plan.cacheable else None


def why_stale(record: Record, plan: Plan, published: bool = False) -> str:
    """Say what has changed since `record` was measured for the plan's request. Empty if nothing has."""
    if record.keys.score == plan.key:
        pairs = _paired(record, plan)
        return next(filter(None, (what_changed(step, it.reads, published) for step, it in pairs)), "")
    if not record.steps:
        return "it was measured by release 0.1.0, whose keys did not cover the method's code"
    for then, now in zip(record.steps, steps_of(plan), strict=False):
        names = [it for it in {**then.covers, **now.covers} if then.covers.get(it) != now.covers.get(it)]
        if names:
            changes = ", ".join(_change(name, then.covers, now.covers) for name in names)
            return f"{changes} ({now.covers['method']})" if "method" in now.covers else changes
    return "its settings, its data or a version changed"


def _paired(record: Record, plan: Plan) -> Iterator[tuple[Step, StepRecord]]:
    return zip({step.key: step for step in plan.steps()}.values(), record.steps, strict=False)


def _change(name: str, then: dict[str, Any], now: dict[str, Any]) -> str:
    if "." in name or name == "post" or name.endswith("version"):
        return f"{name} went from {then.get(name, 'unset')} to {now.get(name, 'unset')}"
    return f"the {name} changed"


def carry_over(folder: Path, methods: list[str]) -> Iterator[Path]:
    """Give their new keys to the records that only an edit to these methods' code has made stale."""
    for path in sorted(folder.glob("[!.]*.json")):
        record = read_record(path)
        if not any(step.covers.get("method") in methods for step in record.steps):
            continue
        try:
            plan = make_plan(record.request, record.fingerprints)
        except BadInput:  # the gate reports it
            continue
        steps, edited = steps_of(plan), set()
        for (step, then), now in zip(_paired(record, plan), steps, strict=False):
            if then.covers.get("code") != now.covers["code"] or what_changed(step, then.reads, True):
                edited.add(step.adapter.name)
            now.reads = refreshed(step, then.reads)
        if record.keys.lineage == plan.lineage and edited and edited <= set(methods):
            new = write_record(msgspec.structs.replace(record, keys=keys_of(plan), steps=steps), folder)
            if new != path:
                path.unlink()
            yield new


def steps_of(plan: Plan) -> list[StepRecord]:
    steps = {
        step.key: StepRecord(
            str(step),
            step.key,
            step.values,
            msgspec.to_builtins(step.adapter.settings),
            read_manifest(step.path).reads,
        )
        for step in plan.steps()
    }
    return [*steps.values(), StepRecord(f"score on {plan.truth.name}", plan.key, plan.values)]


def keys_of(plan: Plan) -> Keys:
    return Keys([step.key for step in plan.trainings], plan.prediction.key, plan.key, plan.lineage)
