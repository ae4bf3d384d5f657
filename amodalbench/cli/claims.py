"""`amodalbench claims`."""

import argparse
import sys

from amodalbench import api
from amodalbench.cli import options
from amodalbench.report.text import claims_markdown


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_tier(parser)


def run(args: argparse.Namespace) -> int:
    sys.stdout.write(claims_markdown(api.judge_claims(args.tier), args.tier))
    return 0
