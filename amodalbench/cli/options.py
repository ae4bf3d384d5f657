"""Define the arguments that several commands take."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from amodalbench.store.request import TIERS, merge


def add_tier(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tier", choices=TIERS, default="mini", help="default: mini")


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", help="cpu, cuda, cuda:N or mps; default: CUDA if there is one, else the CPU"
    )


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        type=setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change a setting, such as train.steps=500 or model.slots=16",
    )


def overrides(args: argparse.Namespace) -> dict[str, Any]:
    return merge(*({key: value} for key, value in args.set))


def setting(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    try:
        if key and equals:
            return key, yaml.safe_load(value)
    except yaml.YAMLError as error:
        raise argparse.ArgumentTypeError(f"{text!r}: the value is not valid YAML") from error
    raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")


def file_ending(*suffixes: str) -> Callable[[str], Path]:
    """Insist on a suffix, so that a slip in the order of the arguments can't overwrite an input."""

    def parse(text: str) -> Path:
        if Path(text).suffix.lower() not in suffixes:
            raise argparse.ArgumentTypeError(f"{text} must end in {' or '.join(suffixes)}")
        return Path(text)

    return parse


def whole(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most:,}")
        return int(text)

    return parse


count, seed = whole(1, 10**6), whole(0, 2**32 - 1)
