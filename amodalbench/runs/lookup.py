"""Compare records with plans: whether a record is what a plan would measure, and if not, why."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from amodalbench import catalog
from amodalbench.errors import BadInput
from amodalbench.runs.plan import Plan, make_plan
from amodalbench.runs.steps import Prediction
from amodalbench.store.record import (
    FORMAT_VERSION,
    Keys,
    Record,
    StepRecord,
    Store,
    read_record,
    write_record,
)


def current_record(plan: Plan, store: Store) -> Record | None:
    return store.find(plan.request, plan.key)


def why_stale(record: Record, plan: Plan) -> str:
    """Say what has changed since `record` was measured for the plan's request. Empty if nothing has."""
    if record.keys.score == plan.key:
        return ""
    if not record.steps:
        return "it was measured by release 0.1.0, whose keys did not cover the method's code"
    for then, now in zip(record.steps, steps_of(plan), strict=False):
        names = [it for it in {**then.covers, **now.covers} if then.covers.get(it) != now.covers.get(it)]
        if names:
            changes = ", ".join(_change(name, then.covers, now.covers) for name in names)
            return f"{changes} ({now.covers['method']})" if "method" in now.covers else changes
    return "its settings, its data or a version changed"


def _change(name: str, then: dict[str, Any], now: dict[str, Any]) -> str:
    if "." in name or name == "post" or name.endswith("version"):
        return f"{name} went from {then.get(name, 'unset')} to {now.get(name, 'unset')}"
    return f"the {name} changed"


def carry_over(folder: Path, methods: list[str]) -> Iterator[Path]:
    """Give their new keys to the records that only an edit to these methods' code has made stale."""
    for path in sorted(folder.glob("[!.]*.json")):
        record = read_record(path)
        then = {step.covers["method"]: step.covers["code"] for step in record.steps if "code" in step.covers}
        if then.keys().isdisjoint(methods):
            continue
        try:
            plan = make_plan(record.request, record.fingerprints)
        except BadInput:  # the gate reports it
            continue
        edited = {it.adapter.name for it in plan.steps() if it.values["code"] != then.get(it.adapter.name)}
        if record.keys.lineage == plan.lineage and edited and edited <= set(methods):
            now = described(plan)
            yield write_record(msgspec.structs.replace(record, keys=now["keys"], steps=now["steps"]), folder)
            path.unlink()


def steps_of(plan: Plan) -> list[StepRecord]:
    steps = {
        step.key: StepRecord(str(step), step.key, step.values, msgspec.to_builtins(step.adapter.settings))
        for step in plan.steps()
    }
    return [*steps.values(), StepRecord(f"score on {plan.truth.name}", plan.key, plan.values)]


def described(plan: Plan) -> dict[str, Any]:
    """Return the fields of a record that follow from its plan."""
    about, prediction = plan.about, plan.prediction
    sources = [each.source for each in (plan.truth, plan.train) if each and catalog.available(each.source)]
    return {
        "format_version": FORMAT_VERSION,
        "request": plan.applied_request,
        "route": plan.route,
        "method_version": plan.method.info.version if plan.method else None,
        "reconstruction": about.reconstruction,
        "trained_on": about.trained_on,
        "trained_on_test": plan.trains_on_test,
        "shortfall": {str(each): short for each in sources if (short := catalog.count_mismatch(each))},
        "keys": Keys([step.key for step in plan.trainings], prediction.key, plan.key, plan.lineage),
        "fingerprints": plan.fingerprints,
        "settings": msgspec.to_builtins(prediction.adapter.settings)
        if isinstance(prediction, Prediction)
        else {},
        "steps": steps_of(plan),
    }
