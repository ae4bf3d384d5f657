"""`amodalbench evaluate`: score a predictions file."""

import argparse
import json
from pathlib import Path
from typing import Any

import msgspec
from tabulate import tabulate

from amodalbench import api
from amodalbench.cli.options import file_ending
from amodalbench.files import write_atomic
from amodalbench.report.evaluation import TextTable, counted, not_scored, number, score_tables, span
from amodalbench.scoring import TASKS, Scores
from amodalbench.scoring.protocols import PROTOCOLS
from amodalbench.store.request import TIERS


def add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that `compare` has too."""
    parser.add_argument("truth", metavar="TRUTH", help="a dataset's name, NAME:SPLIT, or a path")
    parser.add_argument("--tier", choices=TIERS, default="mini", help="of a generated set (default: mini)")
    parser.add_argument("--task", choices=list(TASKS), help="default: told from the file")
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
    html = file_ending(".html")
    parser.add_argument("--report", metavar="FILE.html", type=html, help="also write a page of failures")


def configure(parser: argparse.ArgumentParser) -> None:
    add_shared_arguments(parser)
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
    parser.add_argument(
        "--no-diagnosis", dest="diagnosis", action="store_false", help="don't say where the points are lost"
    )
    csv = file_ending(".csv")
    parser.add_argument("--objects", metavar="FILE.csv", type=csv, help="also write a row for each object")


def run(args: argparse.Namespace) -> None:
    protocol = "standard" if args.protocol == "all" else args.protocol
    evaluation = api.open_evaluation(args.truth, args.predictions, protocol, args.tier, args.task)
    intervals = evaluation.task == "completion" if args.intervals is None else args.intervals
    scores = evaluation.scores(protocol, breakdown=True, intervals=intervals, diagnosis=args.diagnosis)
    if args.objects:
        from amodalbench.report.text import inert

        table = evaluation.data_frame()
        for name in table.select_dtypes(exclude="number"):
            table[name] = table[name].map(inert)
        write_atomic(args.objects, table.to_csv(index=False).encode(errors="backslashreplace"))
    if args.report:
        from amodalbench.report.html import evaluation_page

        write_atomic(args.report, evaluation_page(evaluation, scores))
    if args.protocol == "all":
        names = [name for name, it in PROTOCOLS.items() if evaluation.task in it.tasks and name != protocol]
        others = [evaluation.scores(name, breakdown=True, intervals=intervals) for name in names]
        _print_all([scores, *others], args.json)
    else:
        print_scores(scores, args.json)
    args.evaluation = evaluation  # so that `main` decides whether it is freed


def print_scores(scores: Scores, as_json: bool) -> None:
    if as_json:
        print_json(_public(scores))
    else:
        print_result(counted(scores), score_tables(scores), scores.notes)


def _print_all(results: list[Scores], as_json: bool) -> None:
    if as_json:
        print_json({"protocol": "all", "protocols": {each.protocol: _public(each) for each in results}})
        return

    def cell(scores: Scores, name: str) -> str:
        value = number(scores.metrics.get(name))
        return f"{value} ({span(scores.intervals[name])})" if name in scores.intervals else value

    names = list(dict.fromkeys(name for each in results for name in each.metrics))
    rows = [[it.protocol, f"{it.counts['objects']:,}", *(cell(it, name) for name in names)] for it in results]
    notes = {each.protocol: not_scored(each.unscored) + each.notes for each in results}
    common = [note for note in notes[results[0].protocol] if all(note in each for each in notes.values())]
    print_result(
        [f"{results[0].task.capitalize()}, in percent, under every protocol that applies"],
        [TextTable(["protocol", "objects", *names], rows)],
        common + [f"{name}: {note}" for name, its in notes.items() for note in its if note not in common],
    )


def _public(scores: Scores) -> dict[str, Any]:
    fields = msgspec.to_builtins(scores) | {"notes": scores.notes}
    return {name: value for name, value in fields.items() if name != "replicates"}


def print_json(value: Any) -> None:
    print(json.dumps(json.loads(msgspec.json.encode(value))))  # in ASCII, which any terminal can take


def print_result(lines: list[str], tables: list[TextTable], notes: list[str]) -> None:
    print(*lines, sep="\n")
    for table in tables:
        aligned = ["left", *["right"] * (len(table.header) - 1)]
        print("\n" + tabulate(table.rows, table.header, colalign=aligned, disable_numparse=True))
        if table.caption:
            print(table.caption)
    if notes:
        print("", *notes, sep="\n")
