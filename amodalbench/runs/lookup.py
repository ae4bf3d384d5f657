"""Whether a record is what a plan would measure, and if not, why."""

from typing import Any

from amodalbench.files import work_dir
from amodalbench.runs import migration
from amodalbench.runs.describing import steps_of
from amodalbench.runs.first_keys import first_key
from amodalbench.runs.plan import Plan
from amodalbench.store.record import Record, Store


def current_record(plan: Plan, store: Store) -> Record | None:
    """A record of format 1 counts too, by the key that it had then."""
    if work_dir() / "records" in store.folders:
        migration.adopt(plan, plan.request)
    for folder in store.folders:
        if record := store.find_in(folder, plan.request, plan.key):
            return record
        key = first_key(plan) if store.has_first_format(folder, plan.request) else None
        if key and (record := store.find_in(folder, plan.request, key)):
            return record
    return None


def why_stale(record: Record, plan: Plan) -> str:
    """What has changed since `record` was measured for the plan's request; empty if nothing has."""
    if record.keys.score == (plan.key if record.steps else first_key(plan)):
        return ""
    for then, now in zip(record.steps, steps_of(plan), strict=False):
        names = [it for it in {**then.covers, **now.covers} if then.covers.get(it) != now.covers.get(it)]
        if names:
            method = now.covers.get("method")
            return ", ".join(
                _change(name, then.covers, now.covers) for name in names
            ) + f" ({method})" * bool(method)
    return "its settings, its data or a version changed"


def _change(name: str, then: dict[str, Any], now: dict[str, Any]) -> str:
    if "." in name or name == "post" or name.endswith("version"):
        return f"{name} went from {then.get(name, 'unset')} to {now.get(name, 'unset')}"
    return f"the {name} changed"
