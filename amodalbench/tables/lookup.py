"""Find a request's records. Tables, claims, leaders and the gate all ask here.

The rule for seeds: a request's records are those of seeds 0, 1, 2 and so on, all from one folder. That is the
work folder if it has seed 0, and otherwise the shipped one.

Planning a request imports torch, so results/index.json lists what planning found for the shipped tables.
"""

from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec.structs import replace

from amodalbench.catalog import Source
from amodalbench.errors import BadInput
from amodalbench.files import key_of, read_cached, results_dir
from amodalbench.store.record import About, Record, Store, file_name, read_record
from amodalbench.store.request import Request, flat

if TYPE_CHECKING:
    from amodalbench.runs.plan import Plan

INDEX_VERSION = 1


class RunFacts(msgspec.Struct, frozen=True, omit_defaults=True):
    """What planning tells about a row, whether or not it has been run."""

    about: About = msgspec.field(default_factory=lambda: About("", ""))
    citation: str = ""
    changes: dict[str, Any] = {}  # the table's settings that the row reads


class Lookup(NamedTuple):
    records: list[Record]  # by seed
    facts: RunFacts = RunFacts()
    shipped: bool = False
    replaced: int = 0  # the number of shipped seeds that the work folder's records stand in place of
    indexed: bool = False  # the answer is the index's, so the files here were not looked at
    stale: str = ""  # why an earlier record of the request no longer counts
    problem: str = ""  # why the request can't be planned


class IndexEntry(msgspec.Struct, frozen=True):
    request: Request  # of seed 0
    records: list[str]  # file names, by seed
    facts: RunFacts


def find_records(request: Request, store: Store, use_index: bool = False) -> Lookup:
    """Return the current records. With `use_index`, shipped records are taken as they were shipped."""
    if use_index and (found := _from_index(request, store)):
        return found
    try:
        plan = plan_anywhere(request, store)
    except BadInput as error:
        return Lookup([], problem=str(error).splitlines()[0])
    changes = {key: value for key, value in flat(request.shared).items() if key not in plan.unread}
    facts = RunFacts(plan.about, plan.method.info.citation if plan.method else "", changes)
    shipped = records_by_seed(plan, Store(own=False, shipped=store.shipped))
    if own := records_by_seed(plan, Store(own=store.own, shipped=False)):
        return Lookup(own, facts, replaced=len(shipped))
    return Lookup(shipped, facts, shipped=bool(shipped), stale=_why_stale(plan, store))


def records_by_seed(first: "Plan", store: Store) -> list[Record]:
    """Return a record for each seed, up to the first seed without one. `first` is the plan of seed 0."""
    from amodalbench.runs.cache import current_record

    records = []
    for seed in count():
        plan = plan_anywhere(replace(first.request, seed=seed), store) if seed else first
        seed_is_unread = seed > 0 and plan.key == first.key
        if seed_is_unread or not (record := current_record(plan, store)):
            break
        records.append(record)
    return records


def plan_anywhere(request: Request, store: Store) -> "Plan":
    """Plan even without the data of a named set, by trusting the fingerprints in earlier records."""
    from amodalbench.runs.plan import make_plan

    earlier = reversed(_of_method(request, store))
    return make_plan(request, {name: key for record in earlier for name, key in record.fingerprints.items()})


def _of_method(request: Request, store: Store) -> list[Record]:
    """Return every record of the request's method, current or not."""
    return [] if request.predictions else store.of_method(request.method)


def _why_stale(plan: "Plan", store: Store) -> str:
    """Explain the latest record that was measured for the plan's request and no longer counts."""
    from amodalbench.runs.cache import why_stale

    same = [plan.applied_request]
    if plan.method and plan.method.task == plan.task:  # `run` leaves a method's own task unsaid
        same.append(replace(plan.applied_request, task=None))
    earlier = (record for record in _of_method(plan.request, store) if record.request in same)
    latest_first = sorted(earlier, key=lambda record: record.created, reverse=True)
    return next(filter(None, (why_stale(record, plan) for record in latest_first)), "")


def _from_index(request: Request, store: Store) -> Lookup | None:
    """The index knows nothing of the work folder, so it answers only if no record there could."""
    entry = read_index().get(key_of(msgspec.to_builtins(request)))
    own = _of_method(request, Store(own=store.own, shipped=False))
    if not entry or any(_generated_set(record.request) == _generated_set(request) for record in own):
        return None
    paths = [results_dir() / "records" / name for name in entry.records] if store.shipped else []
    if not all(path.exists() for path in paths):
        return None
    records = [read_cached(read_record, path) for path in paths]
    return Lookup(records, entry.facts, shipped=bool(paths), indexed=True)


def _generated_set(request: Request) -> tuple[str, str] | None:
    """Return None for other data, which is known by its content, so that any two names may be one set."""
    source = Source.parse(request.test)
    return (source.name, request.tier) if source.kind == "generated" else None


def index_path() -> Path:
    return results_dir() / "index.json"


def index_entry(request: Request) -> IndexEntry | None:
    """Plan the request, and list its shipped records. Returns None if it can't be planned here.

    An outside plugin has no entry either, since the index would give its old score after an edit.
    """
    found = find_records(request, Store(own=False))
    if found.problem or not plan_anywhere(request, Store(own=False)).cacheable:
        return None
    return IndexEntry(request, [file_name(it.request, it.keys.score) for it in found.records], found.facts)


def encode_index(entries: Iterable[IndexEntry]) -> bytes:
    """Write a line for each entry, which keeps diffs short."""
    lines = b",\n".join(sorted({msgspec.json.encode(entry) for entry in entries}))
    return b'{"format_version": %d, "entries": [\n%b\n]}\n' % (INDEX_VERSION, lines)


def read_index() -> dict[str, IndexEntry]:
    """The index only saves time, so one that is absent or of another version counts as empty."""
    return read_cached(_decode_index, index_path()) if index_path().exists() else {}


def _decode_index(path: Path) -> dict[str, IndexEntry]:
    try:
        index = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        if index.get("format_version") != INDEX_VERSION:
            return {}
        entries = msgspec.convert(index.get("entries"), list[IndexEntry])
    except msgspec.DecodeError as error:
        raise BadInput(f"{path} is damaged: {error}. `amodalbench publish` writes it again.") from error
    return {key_of(msgspec.to_builtins(entry.request)): entry for entry in entries}
