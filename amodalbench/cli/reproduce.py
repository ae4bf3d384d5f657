"""`amodalbench reproduce`."""

import argparse
from collections.abc import Iterable

from mmengine import dist
from tabulate import tabulate

from amodalbench.cli import options
from amodalbench.cli.selection import add_output, add_selection, print_tables, selection
from amodalbench.engine import devices, processes
from amodalbench.engine.processes import say
from amodalbench.errors import BadInput
from amodalbench.report.text import markdown
from amodalbench.runs.sweep import run_here, run_on_cluster
from amodalbench.store.record import Store
from amodalbench.tables import reproducing
from amodalbench.tables.cells import fill
from amodalbench.tables.reproducing import Runs
from amodalbench.tables.selection import select
from amodalbench.tables.spec import TableSpec, table_names
from amodalbench.tables.table import Table


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", nargs="+", metavar="TABLE", help="names, table files, or `all`")
    add_selection(parser)
    add_output(parser)
    options.add_device(parser)
    parser.add_argument("--jobs", type=options.count, default=1, help="runs at once, one core or GPU each")
    parser.add_argument("--seeds", type=options.count, default=1, help="use seeds 0 to N-1")
    parser.add_argument("--dry-run", action="store_true", help="list what would run and what is cached")
    parser.add_argument(
        "--slurm",
        nargs="*",
        type=options.setting,
        metavar="KEY=VALUE",
        help="submit the runs with submitit, given its parameters, such as gpus_per_node=1",
    )


def run(args: argparse.Namespace) -> int:
    with devices.using(args.device):
        return _run(args)


def _run(args: argparse.Namespace) -> int:
    chosen = selection(args)
    specs = select(table_names() if args.tables == ["all"] else args.tables, chosen).values()
    if len(specs) > 1 and args.format not in ("md", "latex"):
        raise BadInput(f"--format {args.format} prints one table; use `amodalbench table` for each")
    processes.start()
    if dist.is_distributed() and (args.jobs > 1 or args.slurm is not None):
        raise BadInput("torchrun spreads one run over processes; --jobs and --slurm spread runs. Use one.")
    if not args.dry_run:
        _show_shipped(specs, args)
    runs = reproducing.plan_runs(
        it for spec in specs for it in reproducing.requests_to_run(spec, chosen, args.seeds)
    )
    dist.barrier()  # every rank has its runs before any record is written
    _announce(runs, args)
    if args.dry_run:
        _list(runs)
        return 2 if runs.refused else 0
    todo = [plan.request for plan in runs.todo]
    local = args.slurm is None or not todo
    outcomes = run_here(todo, args.jobs) if local else run_on_cluster(todo, args.jobs, dict(args.slurm))
    if dist.is_main_process():
        tables = [reproducing.outcome(spec, chosen, runs) for spec in specs]
        print_tables(tables, args)
        for table in tables:
            _show_distances(table)
    if failed := [str(request) for request, fine in zip(todo, outcomes, strict=True) if not fine]:
        say(f"{len(failed)} of {len(todo)} run(s) failed: {'; '.join(failed)}")
    return 1 if failed else 2 if runs.refused else 0


def _show_shipped(specs: Iterable[TableSpec], args: argparse.Namespace) -> None:
    for spec in specs:
        table = fill(spec, args.tier, Store(own=False))
        if any(line.records for line in table.lines):
            say(f"The shipped table, which `amodalbench table` prints without a run:\n\n{markdown(table)}")


def _announce(runs: Runs, args: argparse.Namespace) -> None:
    for reason, requests in runs.refused.items():
        say(f"{len(requests)} run(s) can't start, such as {requests[0]}: {reason}")
    cached = f"; {len(runs.cached)} are cached in the work folder, and do not run again" * bool(runs.cached)
    say(f"{len(runs.todo)} run(s) to do{cached}.")
    seconds, unknown = reproducing.expected_seconds(runs.todo)
    if timed := len(runs.todo) - unknown:
        minutes = seconds / 60 / min(args.jobs, timed)
        time = "under a minute" if minutes < 1 else f"about {minutes:.0f} minute(s)"
        more = f", plus {unknown} run(s) that have no shipped time" * bool(unknown)
        say(f"Expected time: {time} with {args.jobs} job(s), going by the shipped runs{more}.")
    elif unknown:
        say("Expected time: unknown, since no such run is shipped.")


def _list(runs: Runs) -> None:
    for plan in runs.cached:
        print(f"cached   {plan.request}")
    planned: set[str] = set()
    for plan in runs.todo:
        new = {each.key for each in plan.trainings if not each.path.exists()} - planned
        print(f"{'train' if new else 'predict':<8} {plan.request}")
        planned |= new
    print(f"{len(planned)} training(s) for {len(runs.todo)} run(s); {len(runs.cached)} cached")


def _show_distances(table: Table) -> None:
    if distances := list(reproducing.distances(table)):
        rows = [(*each, each.here - each.shipped) for each in distances]
        header = ["Method", "Dataset", "Metric", "This run", "Shipped", "Difference"]
        grid = tabulate(rows, header, floatfmt=["", "", "", ".2f", ".2f", "+.2f"], disable_numparse=[0, 1, 2])
        far = max(abs(row[-1]) for row in rows)
        say(f"\n{grid}\n")
        say(f"{table.spec.name} differs from the shipped table by at most {far:.2f}, on the same seeds.")
