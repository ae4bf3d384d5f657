"""`amodalbench table`, and the arguments that choose a table's rows and columns."""

import argparse
import sys

from msgspec.structs import replace

from amodalbench.cli import options
from amodalbench.errors import BadInput
from amodalbench.experiments.cells import fill
from amodalbench.experiments.measure import measure
from amodalbench.experiments.plan import make_plan
from amodalbench.experiments.records import Store
from amodalbench.experiments.tables import Row, TableSpec, load_table, with_rows
from amodalbench.plugins.registry import get_method
from amodalbench.report.text import FORMATS

METRICS = {
    "completion": ("mIoU_full", "mIoU_occ"),
    "detection": ("AP", "AP50", "AP75", "AR1", "AR10", "AR100", "AP_occ", "AP_visible"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="a name from `amodalbench list`, or a table file")
    add_selection(parser)
    parser.add_argument("--format", choices=FORMATS, default="md")


def add_selection(parser: argparse.ArgumentParser) -> None:
    options.add_tier(parser)
    options.add_settings(parser)
    parser.add_argument("--add", action="append", default=[], metavar="METHOD", help="add a row")
    parser.add_argument(
        "--add-file",
        action="append",
        default=[],
        nargs=3,
        metavar=("LABEL", "DATASET", "FILE"),
        help="add a row that scores a predictions file",
    )
    parser.add_argument("--row", action="append", metavar="NAME", help="only this row or method; repeatable")
    parser.add_argument("--dataset", action="append", metavar="NAME", help="only this dataset; repeatable")
    parser.add_argument("--metric", action="append", metavar="NAME", help="show this metric; repeatable")
    parser.add_argument(
        "--remeasure", action="store_true", help="ignore the records that ship with amodalbench"
    )


def selected(name: str, args: argparse.Namespace) -> TableSpec:
    spec = load_table(name)
    columns = {each: it for it in spec.columns for each in (it.title(args.tier), it.dataset(args.tier))}
    if args.row:
        names = [each for row in spec.rows for each in (row.name, row.method) if each]
        _require(args.row, [*names, *args.add, *(label for label, *_ in args.add_file)], "row", spec)
        spec = replace(spec, rows=[row for row in spec.rows if {row.name, row.method} & set(args.row)])
    if args.dataset:
        _require(args.dataset, list(columns), "dataset", spec)
        spec = replace(spec, columns=list(dict.fromkeys(columns[each] for each in args.dataset)))
    spec = replace(
        spec, set={**spec.set, **dict(args.set)}, metrics=list(dict.fromkeys(args.metric or spec.metrics))
    )
    _require(spec.metrics, list(METRICS[spec.task]), "metric", spec)
    for row in spec.rows:
        if shared := [key for key, _ in args.set if key in {**row.set, **row.variant(args.tier).set}]:
            raise BadInput(
                f"{spec.name}'s row {row.name!r} is defined by {shared[0]}, so --set can't change it"
            )
    files: dict[str, dict[str, str]] = {}
    for label, dataset, path in args.add_file:
        _require([dataset], [it.dataset(args.tier) for it in spec.columns], "dataset", spec)
        files.setdefault(label, {})[dataset] = path
    methods = [Row(name=get_method(each).info.name, method=each) for each in dict.fromkeys(args.add)]
    return with_rows(spec, methods + [Row(name=label, predictions=paths) for label, paths in files.items()])


def _require(asked: list[str], known: list[str], kind: str, spec: TableSpec) -> None:
    if unknown := [each for each in asked if each not in known]:
        raise BadInput(f"{spec.name} has no {kind} {unknown[0]!r}; it has: {', '.join(dict.fromkeys(known))}")


def run(args: argparse.Namespace) -> int:
    spec, store = selected(args.table, args), Store(shipped=not args.remeasure)
    for request in spec.requests(args.tier):
        if request.predictions:
            measure(make_plan(request), store)
    table = fill(spec, args.tier, store)
    for problem in dict.fromkeys(cell.problem for cell in table.cells if cell.problem):
        print(problem, file=sys.stderr)
    sys.stdout.write(FORMATS[args.format](table))
    return 0
