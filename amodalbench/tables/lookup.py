"""Find a request's current records: through the index where that is safe, and otherwise by planning."""

from functools import lru_cache
from itertools import count, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from amodalbench.catalog import Source
from amodalbench.errors import BadInput
from amodalbench.files import results_dir, work_dir
from amodalbench.store.overrides import flat
from amodalbench.store.record import Record, Store, file_name, read_record
from amodalbench.store.request import Request
from amodalbench.tables import remembered
from amodalbench.tables.index import RunFacts, read_index, request_key

if TYPE_CHECKING:
    from amodalbench.runs.plan import Plan


class Lookup(NamedTuple):
    records: list[Record]  # by seed, up to the first seed without one
    facts: RunFacts | None = None  # None where there is nothing to run
    plan: "Plan | None" = None  # of seed 0; None if nothing had to be planned
    own: int = 0  # how many of the first records are from this work folder
    stale: str = ""  # why an earlier record of the request no longer counts
    problem: str = ""


def look_up(request: Request, store: Store) -> Lookup:
    """The index knows nothing of this work folder, so it answers only if no record here could."""
    own = _earlier(request, [folder for folder in store.folders if folder == work_dir() / "records"])
    if not any(_generated_set(record.request) == _generated_set(request) for record in own):
        return _indexed(request, store) or find_records(request, store)
    if memo := remembered.recall(request, store):
        return Lookup([_read(Path(path)) for path in memo.records], memo.facts, None, memo.own, memo.stale)
    before = remembered.surroundings(request, store)
    found = find_records(request, store)
    if found.plan and found.facts and (files := remembered.method_files(found.plan)):
        paths = [str(_path(record, store)) for record in found.records]
        memo = remembered.Memo(paths, found.facts, found.own, found.stale, before, files)
        remembered.remember(request, store, memo)
    return found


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
    own = len(list(takewhile(lambda record: _path(record, store).parent == work_dir() / "records", records)))
    return Lookup(records, _facts(first), first, own, "" if own else _why_stale(first, store))


def plan_anywhere(request: Request, store: Store) -> "Plan":
    """Plan even without the data of a named set, by trusting the fingerprints in earlier records."""
    from amodalbench.runs.plan import make_plan

    earlier = reversed(_earlier(request, store.folders))
    return make_plan(request, {name: key for record in earlier for name, key in record.fingerprints.items()})


def _indexed(request: Request, store: Store) -> Lookup | None:
    shipped = results_dir() / "records"
    if not (entry := read_index().get(request_key(request))):
        return None
    paths = [shipped / name for name in entry.records if shipped in store.folders]
    return Lookup(list(map(_read, paths)), entry.facts) if all(path.exists() for path in paths) else None


def _generated_set(request: Request) -> tuple[str, str] | None:
    """Other data is known by its content, so any two names may be one set."""
    source = Source.parse(request.test)
    return (source.name, request.tier) if source.kind == "generated" else None


def _earlier(request: Request, folders: list[Path]) -> list[Record]:
    """Every record of the request's method."""
    paths = (path for folder in folders for path in sorted(folder.glob(file_name(request, "?" * 16))))
    return [] if request.predictions else list(map(_read, paths))


def _read(path: Path) -> Record:
    """Callers share the result, so they must not change it."""
    status = path.stat()
    return _read_once(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=1024)
def _read_once(path: Path, *stamp: int) -> Record:
    return read_record(path)


def _path(record: Record, store: Store) -> Path:
    paths = (folder / file_name(record.request, record.keys.score) for folder in store.folders)
    return next(path for path in paths if path.exists())


def _facts(plan: "Plan") -> RunFacts:
    changes = {key: value for key, value in flat(plan.request.shared).items() if key not in plan.unread}
    return RunFacts(plan.about, plan.method.info.citation if plan.method else "", changes)


def _why_stale(plan: "Plan", store: Store) -> str:
    """Of the latest record that was measured for the plan's request and no longer counts."""
    from amodalbench.runs.lookup import why_stale

    request = plan.applied_request
    # `run` leaves the task unsaid where it is the method's own.
    same = [request, *[replace(request, task=None)] * bool(plan.method and plan.method.task == plan.task)]
    earlier = (record for record in _earlier(request, store.folders) if record.request in same)
    latest_first = sorted(earlier, key=lambda record: record.created, reverse=True)
    return next(filter(None, (why_stale(record, plan) for record in latest_first)), "")
