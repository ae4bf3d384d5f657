"""Which runs a table needs here, how long they should take, and how they compare with the shipped ones."""

from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from amodalbench.errors import BadInput
from amodalbench.runs.lookup import current_record
from amodalbench.runs.plan import Plan, make_plan
from amodalbench.store.record import Record, Store
from amodalbench.store.request import Request
from amodalbench.tables.cells import fill
from amodalbench.tables.lookup import find_records, plan_anywhere
from amodalbench.tables.selection import Selection
from amodalbench.tables.spec import TableSpec
from amodalbench.tables.table import Table


class Runs(NamedTuple):
    cached: list[Plan]  # with a current record in this work folder
    todo: list[Plan]
    refused: dict[str, list[Request]]  # by reason


class Distance(NamedTuple):
    """One cell, over the seeds that both sides have."""

    label: str
    dataset: str
    metric: str
    here: float
    shipped: float


def keeps_shipped(chosen: Selection) -> bool:
    """Whether the table's own rows only serve as rivals of added ones."""
    return bool(chosen.methods or chosen.files) and not chosen.remeasure


def requests_to_run(spec: TableSpec, chosen: Selection, seeds: int) -> Iterator[Request]:
    """Beside an added row: no rival that is shipped, nor one that is quoted at `paper` and not named."""
    if not keeps_shipped(chosen):
        yield from spec.requests(chosen.tier, seeds)
        return
    may_quote = chosen.tier == "paper" and not chosen.rows
    for block in fill(spec, chosen.tier, Store()).blocks:
        rows = [
            line.row
            for line in block.lines
            if chosen.adds(line.row)
            or not (line.first.shipped or (may_quote and any(it.published is not None for it in line.cells)))
        ]
        yield from replace(spec, rows=rows, columns=[block.column]).requests(chosen.tier, seeds)


def plan_runs(requests: Iterable[Request]) -> Runs:
    store = Store(shipped=False)
    plans: dict[str, Plan] = {}
    refused: dict[str, list[Request]] = {}
    for request in requests:
        try:
            plan = plan_anywhere(request, store)
            if not current_record(plan, store):
                plan = make_plan(request)  # now the data has to be here
            plans.setdefault(plan.key, plan)
        except BadInput as error:
            refused.setdefault(str(error), []).append(request)
    cached: list[Plan] = []
    leaders: list[Plan] = []
    followers: list[Plan] = []
    claimed: set[str] = set()
    for plan in plans.values():
        trainings = {training.key for training in plan.trainings}
        if current_record(plan, store):
            cached.append(plan)
        else:
            # Runs that share a training with an earlier one go last, so that no job idles on its lock.
            (followers if trainings & claimed else leaders).append(plan)
            claimed |= trainings
    return Runs(cached, leaders + followers, refused)


def expected_seconds(todo: list[Plan]) -> tuple[float, int]:
    """What the shipped runs took, one after another, and how many of these have no shipped run."""
    seconds: dict[object, float] = {}  # by step, since runs share them
    unknown = 0
    for plan in todo:
        request = plan.request
        if not (shipped := find_records(replace(request, seed=0), Store(own=False), use_index=True).records):
            unknown += 1
            continue
        record = shipped[0]
        seconds[record.keys.predict, request.seed] = record.predict_seconds or 0
        if not all(training.path.exists() for training in plan.trainings):
            seconds |= {(it.name, it.seconds, request.seed): it.seconds for it in record.stages}
    return sum(seconds.values()), unknown


def outcome(spec: TableSpec, chosen: Selection, runs: Runs) -> Table:
    """The table after its runs. No shipped value stands in for a run that failed or was refused."""
    table = fill(spec, chosen.tier, Store(shipped=keeps_shipped(chosen)), own_only=chosen.adds)
    cached = {plan.key for plan in runs.cached}
    for line in table.lines:
        for cell in line.cells:
            cell.cached = not cell.shipped and any(it.keys.score in cached for it in line.records)
    return table


def distances(table: Table) -> Iterator[Distance]:
    """Of the cells measured here from the shipped ones, which may be of another version of the method."""

    def mean(records: list[Record], metric: str) -> float | None:
        values = [value for record in records if (value := record.scores.metrics.get(metric)) is not None]
        return fmean(values) if values else None

    store = Store(own=False)
    for block in table.blocks:
        for line in block.lines:
            request = table.spec.request(line.row, block.column, table.tier, 0, table.protocol)
            if not request or not line.records or line.first.shipped or request.predictions:
                continue
            shipped = find_records(request, store, use_index=True).records[: len(line.records)]
            for cell in line.cells:
                here, there = mean(line.records[: len(shipped)], cell.metric), mean(shipped, cell.metric)
                if here is not None and there is not None:
                    yield Distance(cell.label, cell.dataset, cell.metric, here, there)
