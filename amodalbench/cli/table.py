"""`amodalbench table`."""

import argparse
import sys

from amodalbench.cli.selection import add_selection, selected
from amodalbench.records.record import Store
from amodalbench.report.text import FORMATS
from amodalbench.tables.cells import score_files_and_fill


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="a name from `amodalbench list`, or a table file")
    add_selection(parser)
    parser.add_argument("--format", choices=FORMATS, default="md")


def run(args: argparse.Namespace) -> int:
    spec, store = selected([args.table], args)[args.table], Store(shipped=not args.remeasure)
    table = score_files_and_fill(spec, args.tier, store)
    problems = dict.fromkeys(cell.problem for cell in table.cells if cell.problem)
    for problem in problems:
        print(problem, file=sys.stderr)
    sys.stdout.write(FORMATS[args.format](table))
    return 2 if problems else 0
