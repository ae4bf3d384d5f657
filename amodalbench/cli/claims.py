"""`amodalbench claims`."""

import argparse
import sys

from amodalbench.cli import options
from amodalbench.experiments.claims import judge_all
from amodalbench.experiments.records import Store
from amodalbench.report.text import claims_markdown


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_tier(parser)


def run(args: argparse.Namespace) -> int:
    sys.stdout.write(claims_markdown(judge_all(args.tier, Store()), args.tier))
    return 0
