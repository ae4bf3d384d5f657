"""`amodalbench reproduce`."""

import argparse
from functools import partial

from amodalbench.cli import options
from amodalbench.cli.table import add_output, add_selection, print_tables, read_bibliography, selection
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
    from amodalbench.engine import devices, processes
    from amodalbench.tables.reproducing import reproduce

    read_bibliography(args)  # a file that can't be read is refused before the runs, not after them
    chosen, show = selection(args), partial(print_tables, args=args)
    with devices.using(args.device):
        specs = list(select(args.tables, chosen).values())
        processes.start()
        for table in (fill(spec, chosen.tier, Store(own=False)) for spec in specs if not args.dry_run):
            if any(line.records for line in table.lines):
                heading = "The shipped table, which `amodalbench table` prints without a run"
                processes.say(f"{heading}:\n\n{markdown(table)}")
        return reproduce(specs, chosen, show, args.seeds, args.jobs, args.slurm, args.dry_run)
