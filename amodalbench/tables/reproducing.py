"""Reproduce tables: find the runs that they need here, do them, and compare with the shipped numbers."""

from collections.abc import Callable, Iterable, Iterator
from statistics import fmean
from typing import Any, NamedTuple

from mmengine import dist
from msgspec.structs import replace
from tabulate import tabulate

from amodalbench import catalog
from amodalbench.engine.processes import say
from amodalbench.errors import BadInput
from amodalbench.runs.cache import cached_record, is_to_do
from amodalbench.runs.dry_run import describe_costs
from amodalbench.runs.plan import Plan, make_plan
from amodalbench.runs.sweep import run_here, run_on_cluster
from amodalbench.store.record import Record, Store
from amodalbench.store.request import Request
from amodalbench.tables.cells import Table, fill, lacks_photos, values_of
from amodalbench.tables.lookup import find_records, plan_anywhere
from amodalbench.tables.selection import Selection
from amodalbench.tables.spec import TableSpec


class Runs(NamedTuple):
    cached: list[Plan]  # these have a current record in the work folder
    todo: list[Plan]
    refused: dict[str, list[Request]]  # by reason
    left_out: dict[str, list[Request]]  # by reason: rivals without their training data, which is no error


def reproduce(
    specs: list[TableSpec],
    chosen: Selection,
    show: Callable[[list[Table]], None],
    seeds: int,
    jobs: int,
    slurm: list[tuple[str, Any]] | None,
    dry_run: bool,
) -> int:
    """Do the runs and `show` the tables. Return 1 if a run failed, and else 2 if one could not start."""
    if dist.is_distributed() and (jobs > 1 or slurm is not None):
        raise BadInput("torchrun spreads one run over processes; --jobs and --slurm spread runs. Use one.")
    estimating = dry_run and chosen.tier == "paper"
    runs = plan_tables(specs, chosen, seeds, needs_data=not estimating)
    dist.barrier()  # every rank has its runs before any record is written
    for message in announcements(runs, jobs):
        say(message)
    if dry_run:
        print(*listing(runs), *(describe_costs(runs.todo) if estimating else []), sep="\n")
        return 2 if runs.refused else 0
    todo = [plan.request for plan in runs.todo]
    outcomes = run_on_cluster(todo, jobs, dict(slurm)) if slurm is not None and todo else run_here(todo, jobs)
    if dist.is_main_process():
        show(tables := [outcome(spec, chosen, runs) for spec in specs])
        for message in filter(None, map(comparison, tables)):
            say(message)
    if failed := [str(request) for request, fine in zip(todo, outcomes, strict=True) if not fine]:
        say(f"{len(failed)} of {len(todo)} run(s) failed: {'; '.join(failed)}")
        return 1
    return 2 if runs.refused else 0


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


def announcements(runs: Runs, jobs: int) -> Iterator[str]:
    """Say what can't run, what will, and how long the same steps took for the shipped records."""
    for reason, requests in runs.refused.items():
        yield f"{len(requests)} run(s) can't start, such as {requests[0]}: {reason}"
    for reason, requests in runs.left_out.items():
        yield f"{len(requests)} rival(s) are not run, for lack of their training data: {reason}"
    cached = f"; {len(runs.cached)} are cached in the work folder, and do not run again"
    yield f"{len(runs.todo)} run(s) to do{cached if runs.cached else ''}."
    seconds: dict[object, float] = {}  # by step, since runs share them
    timed = [(plan, records[0]) for plan in runs.todo if (records := _shipped(plan.request))]
    for plan, record in timed:
        seconds[record.keys.predict, plan.request.seed] = record.predict_seconds or 0
        if any(map(is_to_do, plan.trainings)):
            seconds |= {(it.name, it.seconds, plan.request.seed): it.seconds for it in record.stages}
    if timed:
        minutes, untimed = sum(seconds.values()) / 60 / min(jobs, len(timed)), len(runs.todo) - len(timed)
        time = "under a minute" if minutes < 1 else f"about {minutes:.0f} minute(s)"
        more = f", plus {untimed} run(s) that have no shipped time" if untimed else ""
        yield f"Expected time: {time} with {jobs} job(s), going by the shipped runs{more}."
    elif runs.todo:
        yield "Expected time: unknown, since no such run is shipped."


def listing(runs: Runs) -> Iterator[str]:
    yield from (f"cached   {plan.request}" for plan in runs.cached)
    planned: set[str] = set()
    for plan in runs.todo:
        new = {each.key for each in plan.trainings if is_to_do(each)} - planned
        yield f"{'train' if new else 'predict':<8} {plan.request}"
        planned |= new
    yield f"{len(planned)} training(s) for {len(runs.todo)} run(s); {len(runs.cached)} cached"


def outcome(spec: TableSpec, chosen: Selection, runs: Runs) -> Table:
    """Return the table after its runs. No shipped value stands in for a run that failed or was refused."""
    table = fill(spec, chosen.tier, Store(shipped=chosen.keeps_shipped), own_added=True)
    cached = {plan.key for plan in runs.cached}
    left_out = [request for requests in runs.left_out.values() for request in requests]
    for line in table.lines:
        if line.request in left_out:
            line.add_note("Its training data is not here.")
        for cell in line.cells:
            cell.cached = not cell.shipped and any(it.keys.score in cached for it in line.records)
    return table


def comparison(table: Table) -> str:
    """Compare the cells measured here with the shipped ones, which may be of an earlier version."""
    rows = []
    for line in table.lines:
        if line.request and line.records and not line.first.shipped and not line.row.predictions:
            shipped = _shipped(line.request)[: len(line.records)]
            for cell in line.cells:
                here, there = (values_of(it, cell.metric) for it in (line.records[: len(shipped)], shipped))
                if here and there:
                    means = fmean(here), fmean(there)
                    rows.append((cell.label, cell.dataset, cell.metric, *means, means[0] - means[1]))
    if not rows:
        return ""
    header = ["Method", "Dataset", "Metric", "This run", "Shipped", "Difference"]
    grid = tabulate(rows, header, floatfmt=["", "", "", ".2f", ".2f", "+.2f"], disable_numparse=[0, 1, 2])
    name, far = table.spec.name, max(abs(row[-1]) for row in rows)
    return f"\n{grid}\n\n{name} differs from the shipped table by at most {far:.2f}, on the same seeds."


def _shipped(request: Request) -> list[Record]:
    return find_records(replace(request, seed=0), Store(own=False), use_index=True).records
