"""`amodalbench evaluate`: score a predictions file."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from tabulate import tabulate

from amodalbench import api
from amodalbench.data.formats.jsonfile import paused_collector
from amodalbench.scoring.protocols import PROTOCOLS
from amodalbench.scoring.scores import Scores, by_reason
from amodalbench.scoring.tasks import TASKS


def add_truth(parser: argparse.ArgumentParser) -> None:
    """The arguments that `compare` shares."""
    parser.add_argument("truth", metavar="TRUTH", help="a dataset's name, NAME:SPLIT, or a path")
    parser.add_argument(
        "--tier",
        choices=["smoke", "mini", "paper"],
        default="mini",
        help="of a generated set (default: mini)",
    )
    parser.add_argument("--task", choices=list(TASKS), help="default: told from the file")
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")


def configure(parser: argparse.ArgumentParser) -> None:
    add_truth(parser)
    parser.add_argument(
        "predictions", metavar="PREDICTIONS", type=Path, help="a JSON file, or a folder of PNG masks"
    )
    parser.add_argument(
        "--protocol",
        choices=[*PROTOCOLS, "all"],
        default="standard",
        help="the scoring rule (default: standard); `all` shows every rule that applies",
    )
    parser.add_argument(
        "--intervals",
        action=argparse.BooleanOptionalAction,
        help="95%% bootstrap intervals (default: for completion only, since they slow AP)",
    )


@paused_collector()
def run(args: argparse.Namespace) -> int:
    protocol = "standard" if args.protocol == "all" else args.protocol
    evaluation = api.open_evaluation(args.truth, args.predictions, protocol, tier=args.tier, task=args.task)
    task = evaluation.task.name
    intervals = task == "completion" if args.intervals is None else args.intervals
    if args.protocol == "all":
        names = [name for name, each in PROTOCOLS.items() if task in each.tasks]
        _print_all(
            [evaluation.scores(name, breakdown=True, intervals=intervals) for name in names], args.json
        )
    else:
        print_scores(evaluation.scores(protocol, breakdown=True, intervals=intervals), args.json)
    return 0


def print_scores(scores: Scores, as_json: bool) -> None:
    if as_json:
        print_json(_public(scores))
        return
    print(f"{scores.task.capitalize()}, protocol {scores.protocol} (version {scores.protocol_version})")
    print(
        ", ".join(f"{name} {count:,}" for name, count in scores.counts.items() if name not in scores.metrics)
    )
    print_unscored(scores.unscored)
    columns = {
        "metric": list(scores.metrics),
        "percent": [number(value) for value in scores.metrics.values()],
    }
    if scores.intervals:
        columns["95% interval"] = [span(scores.intervals.get(name)) for name in scores.metrics]
    if scores.metrics.keys() <= scores.counts.keys():
        columns["objects"] = [f"{scores.counts[name]:,}" for name in scores.metrics]
    print_table(list(columns), list(zip(*columns.values(), strict=True)))
    for kind, groups in scores.breakdown.items():
        rows = [
            [each.name, f"{each.count:,}", *map(number, each.metrics.values())]
            for each in groups
            if each.count
        ]
        if rows:
            print_table([kind, "objects", *groups[0].metrics], rows)
    print_notes(scores.notes)


def _print_all(results: list[Scores], as_json: bool) -> None:
    if as_json:
        print_json({"protocol": "all", "protocols": {each.protocol: _public(each) for each in results}})
        return
    rows, names = [], list(dict.fromkeys(name for each in results for name in each.metrics))
    for scores in results:
        cells = [
            number(scores.metrics.get(name))
            + (f" ({span(scores.intervals[name])})" if name in scores.intervals else "")
            for name in names
        ]
        rows.append([scores.protocol, f"{scores.counts['objects']:,}", *cells])
    print(f"{results[0].task.capitalize()}, in percent, under every protocol that applies")
    print_table(["protocol", "objects", *names], rows)
    notes = {each.protocol: _unscored(each.unscored) + each.notes for each in results}
    common = [note for note in notes[results[0].protocol] if all(note in each for each in notes.values())]
    print_notes(common + [f"{name}: {n}" for name, each in notes.items() for n in each if n not in common])


def _unscored(counts: dict[str, int]) -> list[str]:
    return [f"not scored: {by_reason(counts)}"] if counts else []


def print_unscored(counts: dict[str, int]) -> None:
    for line in _unscored(counts):
        print(line)


def _public(scores: Scores) -> dict[str, Any]:
    fields = msgspec.to_builtins(scores) | {"notes": scores.notes}
    return {name: value for name, value in fields.items() if name != "replicates"}


def print_json(value: Any) -> None:
    print(json.dumps(json.loads(msgspec.json.encode(value))))  # in ASCII, which any terminal can take


def print_table(header: list[str], rows: Sequence[Sequence[str]]) -> None:
    aligned = ["left", *["right"] * (len(header) - 1)]
    print("\n" + tabulate(rows, header, colalign=aligned, disable_numparse=True))


def print_notes(notes: list[str]) -> None:
    if notes:
        print("", *notes, sep="\n")


def number(value: float | None, sign: str = "") -> str:
    return "-" if value is None else f"{value:{sign}.2f}"


def span(bounds: tuple[float, float] | None, sign: str = "") -> str:
    return "-" if bounds is None else " to ".join(number(bound, sign) for bound in bounds)
