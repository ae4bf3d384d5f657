"""`amodalbench claims`."""

import argparse

from amodalbench.cli import options
from amodalbench.store.record import Store


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_tier(parser)


def run(args: argparse.Namespace) -> None:
    from amodalbench.report.claims import claims_markdown, judge_all

    print(claims_markdown(judge_all(args.tier, Store()), args.tier), end="")
