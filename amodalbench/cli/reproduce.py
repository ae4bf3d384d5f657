"""`amodalbench reproduce`."""

import argparse

from amodalbench.cli import options
from amodalbench.cli.selection import add_output, add_selection, print_tables, read_bibliography, selection
from amodalbench.errors import BadInput
from amodalbench.report.text import markdown
from amodalbench.store.record import Store
from amodalbench.tables.cells import fill
from amodalbench.tables.selection import select


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", nargs="+", metavar="TABLE", help="names, table files, or `all`")
    add_selection(parser)
    add_output(parser)
    options.add_device(parser)
    parser.add_argument("--jobs", type=options.count, default=1, help="runs at once, one core or GPU each")
    parser.add_argument("--seeds", type=options.count, default=1, help="use seeds 0 to N-1")
    parser.add_argument("--dry-run", action="store_true", help="list runs; at paper, also cost and downloads")
    parser.add_argument(
        "--slurm",
        nargs="*",
        type=options.setting,
        metavar="KEY=VALUE",
        help="submit the runs with submitit, given its parameters, such as gpus_per_node=1",
    )


def run(args: argparse.Namespace) -> int:
    from amodalbench.engine import devices  # torch, which `--help` must not wait for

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
    for message in reproducing.announcements(runs, args.jobs):
        say(message)
    if args.dry_run:
        print(*reproducing.listing(runs), *(describe_costs(runs.todo) if estimating else []), sep="\n")
        return 2 if runs.refused else 0
    todo = [plan.request for plan in runs.todo]
    local = args.slurm is None or not todo
    outcomes = run_here(todo, args.jobs) if local else run_on_cluster(todo, args.jobs, dict(args.slurm))
    if dist.is_main_process():
        tables = [reproducing.outcome(spec, chosen, runs) for spec in specs]
        print_tables(tables, args)
        for message in filter(None, map(reproducing.comparison, tables)):
            say(message)
    if failed := [str(request) for request, fine in zip(todo, outcomes, strict=True) if not fine]:
        say(f"{len(failed)} of {len(todo)} run(s) failed: {'; '.join(failed)}")
        return 1
    return 2 if runs.refused else 0
