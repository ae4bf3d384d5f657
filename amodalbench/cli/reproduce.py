"""`amodalbench reproduce`."""

import argparse

from amodalbench import api
from amodalbench.cli import options
from amodalbench.cli.selection import add_output, add_selection, print_tables, read_bibliography, selection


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
    read_bibliography(args)  # a file that can't be read is refused before the runs, not after them
    asked = {name: getattr(args, name) for name in ("seeds", "jobs", "slurm", "dry_run", "device")}
    return api.reproduce(args.tables, selection(args), show=lambda it: print_tables(it, args), **asked)
