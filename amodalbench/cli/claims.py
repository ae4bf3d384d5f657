"""`amodalbench claims`."""

import argparse
import sys

from amodalbench.cli import options
from amodalbench.report.text import claims_markdown
from amodalbench.store.record import Store
from amodalbench.tables.claims import judge_all


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_tier(parser)


def run(args: argparse.Namespace) -> int:
    sys.stdout.write(claims_markdown(judge_all(args.tier, Store()), args.tier))
    return 0
