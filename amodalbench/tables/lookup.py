"""Find a request's current records: through the index where that is safe, and otherwise by planning."""

from itertools import count, takewhile
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from amodalbench.errors import BadInput
from amodalbench.files import results_dir, work_dir
from amodalbench.records.overrides import flat
from amodalbench.records.record import Record, Store, file_name, read_record
from amodalbench.records.request import Request
from amodalbench.tables.index import RunFacts, read_index, request_key

if TYPE_CHECKING:
    from amodalbench.runs.plan import Plan


class Lookup(NamedTuple):
    records: list[Record]  # by seed, up to the first seed without one
    facts: RunFacts | None = None  # None where there is nothing to run
    plan: "Plan | None" = None  # of seed 0; None if the index answered
    own: int = 0  # how many of the first records are from this work folder
    stale: str = ""  # why an earlier record of the request no longer counts
    problem: str = ""


def look_up(request: Request, store: Store) -> Lookup:
    """The index knows nothing of this work folder, so a method with records here is planned."""
    own, shipped = work_dir() / "records", results_dir() / "records"
    entry = read_index().get(request_key(request))
    if entry and not (own in store.folders and any(Store(shipped=False).of_method(request.method))):
        paths = [shipped / name for name in entry.records if shipped in store.folders]
        if all(path.exists() for path in paths):
            return Lookup([read_record(path) for path in paths], entry.facts)
    return find_records(request, store)


def find_records(request: Request, store: Store) -> Lookup:
    """By planning, which imports torch and the method."""
    from amodalbench.runs.lookup import current_record

    try:
        first = plan_anywhere(request, store)
    except BadInput as error:
        return Lookup([], RunFacts(), problem=str(error).splitlines()[0])
    records: list[Record] = []
    for seed in count():
        plan = plan_anywhere(replace(request, seed=seed), store) if seed else first
        if (seed and plan.key == first.key) or not (record := current_record(plan, store)):
            break
        records.append(record)
    own = len(list(takewhile(lambda record: _is_own(record, store), records)))
    return Lookup(records, _facts(first), first, own, "" if own else _why_stale(first, store))


def plan_anywhere(request: Request, store: Store) -> "Plan":
    """Plan even without the data of a named set, by trusting the fingerprints in earlier records."""
    from amodalbench.runs.plan import make_plan

    earlier = [] if request.predictions else list(store.of_method(request.method))
    named = (it for record in reversed(earlier) for it in record.fingerprints.items())
    return make_plan(request, dict(named))


def _is_own(record: Record, store: Store) -> bool:
    """Whether the store took it from this work folder."""
    folder = work_dir() / "records"
    return folder in store.folders and (folder / file_name(record.request, record.keys.score)).exists()


def _facts(plan: "Plan") -> RunFacts:
    changes = {key: value for key, value in flat(plan.request.shared).items() if key not in plan.unread}
    return RunFacts(plan.about, plan.method.info.citation if plan.method else "", changes)


def _why_stale(plan: "Plan", store: Store) -> str:
    """Of the latest record that was measured for the plan's request and no longer counts."""
    from amodalbench.runs.lookup import why_stale

    earlier = [] if plan.request.predictions else map(read_record, store.files_for(plan.applied_request))
    latest_first = sorted(earlier, key=lambda record: record.created, reverse=True)
    return next(filter(None, (why_stale(record, plan) for record in latest_first)), "")
