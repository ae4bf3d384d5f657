"""Find the runs that a table needs here, how long they should take, and how far they are from the shipped."""

from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from amodalbench import catalog
from amodalbench.errors import BadInput
from amodalbench.runs.cache import cached_record, is_to_do
from amodalbench.runs.plan import Plan, make_plan
from amodalbench.scoring.notes import Note
from amodalbench.store.record import Store
from amodalbench.store.request import Request
from amodalbench.tables.cells import fill, lacks_photos, values_of
from amodalbench.tables.lookup import find_records, plan_anywhere
from amodalbench.tables.selection import Selection
from amodalbench.tables.spec import TableSpec
from amodalbench.tables.table import Table


class Runs(NamedTuple):
    cached: list[Plan]  # these have a current record in the work folder
    todo: list[Plan]
    refused: dict[str, list[Request]]  # by reason
    left_out: dict[str, list[Request]]  # by reason: rivals without their training data, which is no error


class Distance(NamedTuple):
    """One cell, over the seeds that both sides have."""

    label: str
    dataset: str
    metric: str
    here: float
    shipped: float


def plan_tables(specs: Iterable[TableSpec], chosen: Selection, seeds: int, needs_data: bool = True) -> Runs:
    """Beside an added row the others are rivals, which run only where nothing else gives their value."""
    wanted: list[Request] = []
    rivals: list[Request] = []
    may_quote = chosen.tier == "paper" and not chosen.rows
    for spec in specs:
        if not chosen.keeps_shipped:
            wanted += spec.requests(chosen.tier, seeds)
            continue
        for block in fill(spec, chosen.tier, Store()).blocks:
            for line in block.lines:
                requests = replace(spec, rows=[line.row], columns=[block.column]).requests(chosen.tier, seeds)
                quoted = may_quote and any(cell.published is not None for cell in line.cells)
                if line.row.added:
                    wanted += requests
                elif not (line.first.shipped or quoted):
                    rivals += requests
    return plan_runs(wanted, rivals, needs_data)


def plan_runs(wanted: Iterable[Request], rivals: Iterable[Request] = (), needs_data: bool = True) -> Runs:
    store, runs, rivals = Store(shipped=False), Runs([], [], {}, {}), list(rivals)
    plans: dict[str, Plan] = {}
    for request in [*wanted, *rivals]:
        failures = runs.refused
        try:
            plan = plan_anywhere(request, store)
            if not cached_record(plan, store):
                if lacks_photos(request.test, request.images, plan.about.inputs):
                    continue
                if request in rivals and plan.train and not catalog.available(plan.train.source):
                    failures = runs.left_out
                if needs_data:
                    plan = make_plan(request)
            plans.setdefault(plan.key, plan)
        except BadInput as error:
            failures.setdefault(str(error), []).append(request)
    # Runs that share a training with an earlier one go last, so that no job idles on its lock.
    last: list[Plan] = []
    claimed: set[str] = set()
    for plan in plans.values():
        trainings = {training.key for training in plan.trainings}
        if cached_record(plan, store):
            runs.cached.append(plan)
        else:
            (last if trainings & claimed else runs.todo).append(plan)
            claimed |= trainings
    runs.todo.extend(last)
    return runs


def expected_seconds(todo: list[Plan]) -> tuple[float, int]:
    """Return what the shipped runs took, one after another, and how many plans have no shipped run."""
    seconds: dict[object, float] = {}  # by step, since runs share them
    unknown = 0
    for plan in todo:
        seed = plan.request.seed
        shipped = find_records(replace(plan.request, seed=0), Store(own=False), use_index=True).records
        if not shipped:
            unknown += 1
            continue
        seconds[shipped[0].keys.predict, seed] = shipped[0].predict_seconds or 0
        if any(map(is_to_do, plan.trainings)):
            seconds |= {(stage.name, stage.seconds, seed): stage.seconds for stage in shipped[0].stages}
    return sum(seconds.values()), unknown


def outcome(spec: TableSpec, chosen: Selection, runs: Runs) -> Table:
    """Return the table after its runs. No shipped value stands in for a run that failed or was refused."""
    table = fill(spec, chosen.tier, Store(shipped=chosen.keeps_shipped), own_added=True)
    cached = {plan.key for plan in runs.cached}
    left_out = [request for requests in runs.left_out.values() for request in requests]
    for block in table.blocks:
        for line in block.lines:
            if spec.request(line.row, block.column, table.tier, 0, table.protocol) in left_out:
                line.add_note(Note("text", detail="Its training data is not here."))
            for cell in line.cells:
                cell.cached = not cell.shipped and any(it.keys.score in cached for it in line.records)
    return table


def distances(table: Table) -> Iterator[Distance]:
    """Compare the cells measured here with the shipped ones, which may be of an earlier version."""
    for block in table.blocks:
        for line in block.lines:
            request = table.spec.request(line.row, block.column, table.tier, 0, table.protocol)
            if not request or not line.records or line.first.shipped or request.predictions:
                continue
            shipped = find_records(request, Store(own=False), use_index=True).records[: len(line.records)]
            for cell in line.cells:
                here = values_of(line.records[: len(shipped)], cell.metric)
                there = values_of(shipped, cell.metric)
                if here and there:
                    yield Distance(cell.label, cell.dataset, cell.metric, fmean(here), fmean(there))
