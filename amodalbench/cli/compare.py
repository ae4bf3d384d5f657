"""`amodalbench compare`: the paired difference of two predictions files."""

import argparse
from pathlib import Path

from amodalbench.api import compare
from amodalbench.cli.evaluate import (
    add_truth,
    number,
    print_json,
    print_notes,
    print_table,
    print_unscored,
    span,
)
from amodalbench.scoring.protocols import PROTOCOLS


def configure(parser: argparse.ArgumentParser) -> None:
    add_truth(parser)
    parser.add_argument(
        "first", metavar="FIRST", type=Path, help="a predictions file, or a folder of PNG masks"
    )
    parser.add_argument("second", metavar="SECOND", type=Path, help="the one to subtract from it")
    parser.add_argument("--protocol", choices=list(PROTOCOLS), default="standard", help="default: standard")


def run(args: argparse.Namespace) -> int:
    result = compare(args.truth, args.first, args.second, args.protocol, tier=args.tier, task=args.task)
    if args.json:
        print_json(result)
        return 0
    print(f"{result.task.capitalize()}, protocol {result.protocol} (version {result.protocol_version})")
    print(f"first:  {args.first}\nsecond: {args.second}")
    print_unscored(result.unscored)
    rows = [
        [
            name,
            number(each.first),
            number(each.second),
            number(each.difference, "+"),
            span(each.interval, "+"),
        ]
        for name, each in result.metrics.items()
    ]
    print_table(["metric", "first", "second", "first - second", "95% interval"], rows)
    print_notes([*result.notes, "The intervals cover the choice of test data, not of training seed."])
    return 0
