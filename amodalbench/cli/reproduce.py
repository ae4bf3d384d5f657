"""`amodalbench reproduce`."""

import argparse
import sys

from mmengine import dist

from amodalbench.cli import options
from amodalbench.cli.selection import add_selection, selected
from amodalbench.engine import processes
from amodalbench.errors import BadInput
from amodalbench.records.record import Store
from amodalbench.report.text import FORMATS
from amodalbench.runs.sweep import Agenda, make_agenda, run_here, run_on_cluster
from amodalbench.tables.cells import fill
from amodalbench.tables.spec import table_names


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", nargs="+", metavar="TABLE", help="names, table files, or `all`")
    add_selection(parser)
    parser.add_argument("--format", choices=FORMATS, default="md")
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
    specs = selected(table_names() if args.tables == ["all"] else args.tables, args).values()
    if len(specs) > 1 and args.format not in ("md", "latex"):
        raise BadInput(f"--format {args.format} prints one table; use `amodalbench table` for each")
    processes.start()
    if dist.is_distributed() and (args.jobs > 1 or args.slurm is not None):
        raise BadInput("torchrun spreads one run over processes; --jobs and --slurm spread runs. Use one.")
    store = Store(shipped=not args.remeasure)
    agenda = make_agenda((each for spec in specs for each in spec.requests(args.tier, args.seeds)), store)
    dist.barrier()  # every rank has its agenda before any record is written
    for reason, requests in agenda.refused.items():
        processes.say(f"{len(requests)} run(s) can't start, such as {requests[0]}: {reason}")
    if args.dry_run:
        _list(agenda)
        return 2 if agenda.refused else 0
    todo = [plan.request for plan in agenda.todo]
    hint = "" if args.remeasure or not agenda.done else " --remeasure ignores those shipped with amodalbench."
    processes.say(f"{len(todo)} run(s) to do; {len(agenda.done)} have current records.{hint}")
    local = args.slurm is None or not todo
    outcomes = run_here(todo, args.jobs) if local else run_on_cluster(todo, args.jobs, dict(args.slurm))
    if dist.is_main_process():
        sys.stdout.write("\n".join(FORMATS[args.format](fill(spec, args.tier, store)) for spec in specs))
    if failed := [str(request) for request, fine in zip(todo, outcomes, strict=True) if not fine]:
        processes.say(f"{len(failed)} of {len(todo)} run(s) failed: {'; '.join(failed)}")
    return 1 if failed else 2 if agenda.refused else 0


def _list(agenda: Agenda) -> None:
    for plan in agenda.done:
        print(f"cached   {plan.request}")
    planned: set[str] = set()
    for plan in agenda.todo:
        new = {each.key for each in plan.trainings if not each.path.exists()} - planned
        print(f"{'train' if new else 'predict':<8} {plan.request}")
        planned |= new
    print(f"{len(planned)} training(s) for {len(agenda.todo)} run(s); {len(agenda.done)} cached")
