"""`amodalbench publish`."""

import argparse

from amodalbench.gate.committed import publish
from amodalbench.gate.smoke import store_summaries
from amodalbench.plugins.registry import method_names
from amodalbench.tables.spec import table_names


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", nargs="*", metavar="TABLE", help="names or table files; default: all")
    parser.add_argument(
        "--smoke", nargs="*", metavar="METHOD", help="also store smoke summaries; default: of all methods"
    )


def run(args: argparse.Namespace) -> int:
    for path in publish(args.tables or table_names()):
        print(path)
    if args.smoke is not None:
        store_summaries(args.smoke or method_names())
    return 0
