"""`amodalbench claims`."""

import argparse

from amodalbench import api
from amodalbench.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_tier(parser)


def run(args: argparse.Namespace) -> int:
    print(api.judge_claims(args.tier), end="")
    return 0
