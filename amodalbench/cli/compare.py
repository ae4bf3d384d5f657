"""`amodalbench compare`: the paired difference of two predictions files."""

import argparse
from pathlib import Path

from amodalbench import api
from amodalbench.cli.evaluate import add_shared_arguments, print_json, print_result
from amodalbench.files import write_atomic
from amodalbench.report.evaluation import compared, comparison_tables
from amodalbench.scoring.protocols import PROTOCOLS


def configure(parser: argparse.ArgumentParser) -> None:
    add_shared_arguments(parser)
    parser.add_argument("first", metavar="FIRST", type=Path, help="a JSON file, or a folder of PNG masks")
    parser.add_argument("second", metavar="SECOND", type=Path, help="the one to subtract from it")
    parser.add_argument("--protocol", choices=list(PROTOCOLS), default="standard", help="default: standard")


def run(args: argparse.Namespace) -> None:
    first = api.open_evaluation(args.truth, args.first, args.protocol, args.tier, args.task)
    second = api.open_evaluation(first.truth, args.second, args.protocol, args.tier, args.task)
    result = first.compare(second, args.protocol)
    if args.report:
        from amodalbench.report.html import comparison_page

        write_atomic(args.report, comparison_page(first, second, result))
    if args.json:
        print_json(result)
    else:
        print_result(compared(result, first.name, second.name), comparison_tables(result), result.notes)
