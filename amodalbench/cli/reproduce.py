"""`amodalbench reproduce`."""

import argparse
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from tabulate import tabulate

from amodalbench.cli import options
from amodalbench.cli.selection import add_output, add_selection, print_tables, read_bibliography, selection
from amodalbench.errors import BadInput
from amodalbench.report.text import markdown
from amodalbench.store.record import Store
from amodalbench.tables.cells import fill
from amodalbench.tables.selection import select

if TYPE_CHECKING:  # planning imports torch, which `--help` must not wait for
    from amodalbench.tables.reproducing import Distance, Runs


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", nargs="+", metavar="TABLE", help="names, table files, or `all`")
    add_selection(parser)
    add_output(parser)
    options.add_device(parser)
    parser.add_argument("--jobs", type=options.count, default=1, help="runs at once, one core or GPU each")
    parser.add_argument("--seeds", type=options.count, default=1, help="use seeds 0 to N-1")
    parser.add_argument(
        "--dry-run", action="store_true", help="list what would run; at paper, with its cost and downloads"
    )
    parser.add_argument(
        "--slurm",
        nargs="*",
        type=options.setting,
        metavar="KEY=VALUE",
        help="submit the runs with submitit, given its parameters, such as gpus_per_node=1",
    )


def run(args: argparse.Namespace) -> int:
    from amodalbench.engine import devices

    with devices.using(args.device):
        return _run(args)


def _run(args: argparse.Namespace) -> int:
    from mmengine import dist

    from amodalbench.engine.processes import say, start
    from amodalbench.runs.dry_run import describe_costs
    from amodalbench.runs.sweep import run_here, run_on_cluster
    from amodalbench.tables import reproducing

    chosen = selection(args)
    specs = select(args.tables, chosen).values()
    read_bibliography(args)  # a file that can't be read is refused before the runs, not after them
    start()
    if dist.is_distributed() and (args.jobs > 1 or args.slurm is not None):
        raise BadInput("torchrun spreads one run over processes; --jobs and --slurm spread runs. Use one.")
    for shipped in (fill(spec, args.tier, Store(own=False)) for spec in specs if not args.dry_run):
        if any(line.records for line in shipped.lines):
            say(f"The shipped table, which `amodalbench table` prints without a run:\n\n{markdown(shipped)}")
    estimating = args.dry_run and args.tier == "paper"
    runs = reproducing.plan_tables(specs, chosen, args.seeds, needs_data=not estimating)
    dist.barrier()  # every rank has its runs before any record is written
    for message in _announcements(runs, *reproducing.expected_seconds(runs.todo), args.jobs):
        say(message)
    if args.dry_run:
        _list(runs)
        if estimating:
            print("\n".join(describe_costs(runs.todo)))
        return 2 if runs.refused else 0
    todo = [plan.request for plan in runs.todo]
    local = args.slurm is None or not todo
    outcomes = run_here(todo, args.jobs) if local else run_on_cluster(todo, args.jobs, dict(args.slurm))
    if dist.is_main_process():
        tables = [reproducing.outcome(spec, chosen, runs) for spec in specs]
        print_tables(tables, args)
        for table in tables:
            if distances := list(reproducing.distances(table)):
                say(_comparison(table.spec.name, distances))
    if failed := [str(request) for request, fine in zip(todo, outcomes, strict=True) if not fine]:
        say(f"{len(failed)} of {len(todo)} run(s) failed: {'; '.join(failed)}")
        return 1
    return 2 if runs.refused else 0


def _announcements(runs: "Runs", seconds: float, untimed: int, jobs: int) -> Iterator[str]:
    for reason, requests in runs.refused.items():
        yield f"{len(requests)} run(s) can't start, such as {requests[0]}: {reason}"
    for reason, requests in runs.left_out.items():
        yield f"{len(requests)} rival(s) are not run, for lack of their training data: {reason}"
    cached = (
        f"; {len(runs.cached)} are cached in the work folder, and do not run again" if runs.cached else ""
    )
    yield f"{len(runs.todo)} run(s) to do{cached}."
    if timed := len(runs.todo) - untimed:
        minutes = seconds / 60 / min(jobs, timed)
        time = "under a minute" if minutes < 1 else f"about {minutes:.0f} minute(s)"
        more = f", plus {untimed} run(s) that have no shipped time" if untimed else ""
        yield f"Expected time: {time} with {jobs} job(s), going by the shipped runs{more}."
    elif untimed:
        yield "Expected time: unknown, since no such run is shipped."


def _list(runs: "Runs") -> None:
    from amodalbench.runs.cache import is_to_do

    for plan in runs.cached:
        print(f"cached   {plan.request}")
    planned: set[str] = set()
    for plan in runs.todo:
        new = {each.key for each in plan.trainings if is_to_do(each)} - planned
        print(f"{'train' if new else 'predict':<8} {plan.request}")
        planned |= new
    print(f"{len(planned)} training(s) for {len(runs.todo)} run(s); {len(runs.cached)} cached")


def _comparison(name: str, distances: Iterable["Distance"]) -> str:
    rows = [(*each, each.here - each.shipped) for each in distances]
    header = ["Method", "Dataset", "Metric", "This run", "Shipped", "Difference"]
    grid = tabulate(rows, header, floatfmt=["", "", "", ".2f", ".2f", "+.2f"], disable_numparse=[0, 1, 2])
    far = max(abs(row[-1]) for row in rows)
    return f"\n{grid}\n\n{name} differs from the shipped table by at most {far:.2f}, on the same seeds."
