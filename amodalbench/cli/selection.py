"""The arguments that choose tables' rows and columns."""

import argparse
from contextlib import suppress

from msgspec.structs import replace

from amodalbench.cli import options
from amodalbench.errors import BadInput
from amodalbench.plugins.registry import get_method
from amodalbench.records.overrides import merge, set_by_both
from amodalbench.records.request import Tier
from amodalbench.tables.spec import Column, Row, TableSpec, load_table, with_rows

METRICS = {
    "completion": ("mIoU_full", "mIoU_occ"),
    "detection": ("AP", "AP50", "AP75", "AR1", "AR10", "AR100", "AP_occ", "AP_visible"),
}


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


def selected(names: list[str], args: argparse.Namespace) -> dict[str, TableSpec]:
    """The tables by name, narrowed and extended as asked. One that is left with no cell is dropped."""
    specs = {name: load_table(name) for name in names}
    tables = list(specs.values())
    if args.row:
        rows = [each for spec in tables for row in spec.rows for each in _names(row, args.tier)]
        added = [*args.add, *(get_method(each).info.title for each in args.add)]
        _require(args.row, [*rows, *added, *(label for label, *_ in args.add_file)], "row", tables)
    _require(args.dataset, [each for spec in tables for each in _columns(spec, args)], "dataset", tables)
    _require(args.metric, [each for spec in tables for each in METRICS[spec.task]], "metric", tables)
    narrowed = {name: _narrowed(spec, args) for name, spec in specs.items()}
    kept = {name: _extended(spec, args) for name, spec in narrowed.items() if spec.columns and spec.metrics}
    if not (kept := {name: spec for name, spec in kept.items() if spec.rows}):
        raise BadInput(f"no cell is left of {', '.join(names)}")
    for spec in kept.values():
        _require(spec.metrics, list(METRICS[spec.task]), "metric", [spec])
        _refuse_redefined_rows(spec, args)
    return kept


def _names(row: Row, tier: Tier) -> list[str]:
    """Whatever a user may know the row by, including its printed label."""
    names = [row.name, row.method, row.variant(tier).name]
    if row.name == row.method:
        with suppress(BadInput):  # its cells report that
            names.append(get_method(row.name).info.title)
    return [name for name in names if name]


def _columns(spec: TableSpec, args: argparse.Namespace) -> dict[str, Column]:
    return {each: it for it in spec.columns for each in (it.title(args.tier), it.dataset(args.tier))}


def _narrowed(spec: TableSpec, args: argparse.Namespace) -> TableSpec:
    rows, columns, metrics = spec.rows, spec.columns, spec.metrics
    if args.row:
        rows = [row for row in rows if set(_names(row, args.tier)) & set(args.row)]
    if args.dataset:
        known = _columns(spec, args)
        columns = list(dict.fromkeys(known[each] for each in args.dataset if each in known))
    if args.metric:
        metrics = [each for each in args.metric if each in METRICS[spec.task]]
    changes = merge(spec.set, options.overrides(args))
    return replace(spec, rows=rows, columns=columns, metrics=list(dict.fromkeys(metrics)), set=changes)


def _extended(spec: TableSpec, args: argparse.Namespace) -> TableSpec:
    there = [row.method for row in spec.rows if not row.train and not row.settings(args.tier)]
    methods = [each for each in dict.fromkeys(args.add) if each not in there]
    # A column's title names the official dataset, so it can't label predictions for the stand-in.
    datasets = {
        name: column.dataset(args.tier)
        for name, column in _columns(spec, args).items()
        if column.dataset(args.tier) in (name, column.official)
    }
    _require([dataset for _, dataset, _ in args.add_file], list(datasets), "dataset", [spec])
    files: dict[str, dict[str, str]] = {}
    for label, dataset, path in args.add_file:
        files.setdefault(label, {})[datasets[dataset]] = path
    added = [Row(name=get_method(each).info.name, method=each) for each in methods]
    return with_rows(spec, added + [Row(name=label, predictions=paths) for label, paths in files.items()])


def _refuse_redefined_rows(spec: TableSpec, args: argparse.Namespace) -> None:
    for row in spec.rows:
        if shared := set_by_both(row.settings(args.tier), spec.set):
            raise BadInput(
                f"{spec.name}'s row {row.name!r} is defined by {shared[0]}, so --set can't change it"
            )


def _require(asked: list[str] | None, known: list[str], kind: str, tables: list[TableSpec]) -> None:
    if unknown := [each for each in asked or () if each not in known]:
        who, has = (
            (f"{tables[0].name} has", "it has") if len(tables) == 1 else ("the tables have", "they have")
        )
        raise BadInput(f"{who} no {kind} {unknown[0]!r}; {has}: {', '.join(dict.fromkeys(known))}")
