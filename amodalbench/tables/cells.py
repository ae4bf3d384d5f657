"""Fill a table's cells from the records that are current."""

import statistics
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import msgspec
import numpy as np

from amodalbench.catalog import Source
from amodalbench.errors import BadInput
from amodalbench.records.record import Record, Store
from amodalbench.records.request import Request, Tier
from amodalbench.report.table import Cell, Table
from amodalbench.runs.lookup import current_record
from amodalbench.runs.measure import measure
from amodalbench.runs.plan import Plan, make_plan
from amodalbench.scoring.intervals import interval
from amodalbench.tables.spec import Column, Row, TableSpec, published


class Found(NamedTuple):
    records: list[Record]  # by seed, up to the first seed without one
    plan: Plan | None = None  # of seed 0
    stale: bool = False
    problem: str = ""


def plan_anywhere(request: Request, store: Store) -> Plan:
    """Plan even without the official data, by trusting the fingerprints in earlier records."""
    earlier = store.of_method(request.method) if request.tier == "paper" and not request.predictions else ()
    return make_plan(request, {name: key for record in earlier for name, key in record.fingerprints.items()})


def find_records(request: Request, store: Store) -> Found:
    try:
        first = plan_anywhere(request, store)
    except BadInput as error:
        return Found([], problem=str(error).splitlines()[0])
    records: list[Record] = []
    for seed in count():
        plan = plan_anywhere(msgspec.structs.replace(request, seed=seed), store) if seed else first
        if (seed and plan.key == first.key) or not (record := current_record(plan, store)):
            break
        records.append(record)
    stale = not records and not request.predictions and any(store.files_for(request))
    return Found(records, first, stale)


def score_files_and_fill(spec: TableSpec, tier: Tier, store: Store) -> Table:
    """Rows that are predictions files need no training, so commands that never train can score them."""
    for request in spec.requests(tier):
        if request.predictions:
            measure(make_plan(request), store)
    return fill(spec, tier, store)


def fill(spec: TableSpec, tier: Tier, store: Store) -> Table:
    return Table(
        name=spec.name,
        title=spec.title,
        tier=tier,
        protocol=spec.protocol(tier),
        metrics=spec.metrics,
        cells=[cell for column in spec.columns for cell in _column(spec, column, tier, store)],
        notes=[
            *spec.notes,
            *(spec.mini_notes if tier == "mini" else []),
            *([f"Run with {spec.changes}."] if spec.set else []),
        ],
        ranked=spec.every_method,
        generated=all(Source.parse(column.dataset(tier)).kind == "generated" for column in spec.columns),
    )


def _column(spec: TableSpec, column: Column, tier: Tier, store: Store) -> Iterator[Cell]:
    found = standard = _on_shared_seeds(spec, column, tier, spec.protocol(tier), store)
    if spec.protocol(tier) != "standard":
        standard = _on_shared_seeds(spec, column, tier, "standard", store)
    for row, *results in zip(spec.rows, found, standard, strict=True):
        yield from _cells(spec, row, column, tier, *results)


def _on_shared_seeds(spec: TableSpec, column: Column, tier: Tier, protocol: str, store: Store) -> list[Found]:
    """By row. A mean of three seeds beside another row's one would show a difference that isn't there."""
    requests = (spec.request(row, column, tier, 0, protocol) for row in spec.rows)
    rows = [find_records(request, store) if request else Found([]) for request in requests]
    seeds = min((len(it.records) for it in rows if it.records and it.records[0].keys.train), default=1)
    return [found._replace(records=found.records[:seeds]) for found in rows]


def _cells(
    spec: TableSpec, row: Row, column: Column, tier: Tier, found: Found, standard: Found
) -> Iterator[Cell]:
    protocol, runnable = spec.protocol(tier), bool(found.plan or found.problem)
    first = found.records[0] if found.records else None
    method = found.plan.method if found.plan else None
    label = row.variant(tier).name or (method.info.title if method and row.name == row.method else row.name)
    for metric in spec.metrics:
        quoted = published().get((spec.quotes or "", column.title(tier), row.name, metric))
        values = _values(found, metric)
        yield Cell(
            table=spec.name,
            dataset=column.title(tier),
            row=row.name,
            metric=metric,
            published=quoted.value if quoted else None,
            measured=statistics.fmean(values) if values else None,
            status=first.status if first else "published" if quoted and not runnable else "not run",
            tier=tier,
            measured_on=column.dataset(tier),
            label=label,
            protocol=protocol,
            published_protocol=quoted.protocol if quoted else None,
            standard=statistics.fmean(usual) if (usual := _values(standard, metric)) else None,
            interval=_interval(found.records, metric) if values else None,
            seeds=len(found.records),
            seed_spread=statistics.stdev(values) if len(values) > 1 else None,
            inputs=describe_inputs(first.inputs if first else found.plan.about.inputs if found.plan else {}),
            route=found.plan.route if found.plan else "",
            reconstruction=bool(method and method.info.reconstruction),
            trained_on_test=bool(first and first.trained_on_test),
            missing=first.scores.counts.get("missing", 0) if first else 0,
            changes=spec.changes,
            stale=found.stale,
            target=bool(quoted and quoted.target == "yes"),
            note=quoted.note if quoted else "",
            problem=found.problem,
        )


def describe_inputs(inputs: dict[str, str]) -> str:
    """For example "RGB, true visible box, estimated flow"."""
    words = [f"{origin} {name.replace('_', ' ')}".strip() for name, origin in inputs.items() if name != "rgb"]
    return ", ".join(["RGB"] * ("rgb" in inputs) + words)


def _values(found: Found, metric: str) -> list[float]:
    values = (record.scores.metrics.get(metric) for record in found.records)
    return [value for value in values if value is not None]


def _interval(records: list[Record], metric: str) -> tuple[float, float] | None:
    """Of the mean over seeds: every record resamples the test set alike, so replicates average."""
    replicates = [record.scores.replicates.get(metric) for record in records]
    return interval(np.array(replicates, float).mean(axis=0)) if all(replicates) else None
