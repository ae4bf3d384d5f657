"""`amodalbench table`."""

import argparse
import sys

from amodalbench.cli.selection import add_output, add_selection, print_tables, selection
from amodalbench.tables.selection import filled


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="a name from `amodalbench list`, or a table file")
    parser.add_argument("--published", action="store_true", help="print the paper's own table, alone")
    add_selection(parser)
    add_output(parser)


def run(args: argparse.Namespace) -> int:
    tables = filled(args.table, selection(args), args.published)
    for message in (message for table in tables for message in table.warnings()):
        print(message, file=sys.stderr)
    print_tables(tables, args)
    return 2 if any(cell.problem for table in tables for cell in table.cells) else 0
