"""`amodalbench table`, whose arguments and printing `reproduce` and `report` share."""

import argparse
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Any

from amodalbench.cli import options
from amodalbench.errors import BadInput
from amodalbench.files import write_atomic
from amodalbench.report.latex import bibtex
from amodalbench.report.text import FORMATS
from amodalbench.store.request import merge
from amodalbench.tables.cells import Table
from amodalbench.tables.selection import AddedMethod, Selection, filled


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="a name from `amodalbench list`, or a table file")
    parser.add_argument("--published", action="store_true", help="print the paper's own table, alone")
    add_selection(parser)
    add_output(parser)


def run(args: argparse.Namespace) -> int:
    tables = filled(args.table, selection(args), args.published)
    for message in (message for table in tables for message in table.warnings()):
        print(message, file=sys.stderr)
    print_tables(tables, args)
    return 2 if any(cell.problem for table in tables for cell in table.cells) else 0


class _SetOnLastRow(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, args: Any, setting: Any, option: Any = None) -> None:
        if not args.add:
            parser.error("--add-set must follow the --add that it belongs to")
        args.add[-1] = args.add[-1]._replace(set=merge(args.add[-1].set, dict([setting])))


def add_selection(parser: argparse.ArgumentParser) -> None:
    options.add_tier(parser)
    options.add_settings(parser)
    repeatable = partial(parser.add_argument, action="append", default=[])
    repeatable("--add", type=lambda it: AddedMethod(it, {}), metavar="METHOD", help="add a last row")
    parser.add_argument(
        "--add-set",
        action=_SetOnLastRow,
        type=options.setting,
        metavar="KEY=VALUE",
        help="change a setting of the row that was added last, and of no other",
    )
    repeatable("--add-file", nargs=3, metavar=("LABEL", "DATASET", "FILE"), help="add a row of predictions")
    repeatable("--trait", nargs=2, metavar=("ROW", "NAME=VALUE"), help="fill a column, as in Venue=ICCV")
    repeatable("--row", metavar="NAME", help="only this row or method; repeatable")
    repeatable("--dataset", metavar="NAME", help="only this dataset; repeatable")
    repeatable("--metric", metavar="NAME", help="show this metric; repeatable")
    parser.add_argument("--train", metavar="DATASET", help="for rows that name no training set or weights")
    parser.add_argument("--remeasure", action="store_true", help="ignore the shipped records")


def selection(args: argparse.Namespace) -> Selection:
    traits: dict[str, dict[str, bool | str]] = {}
    for row, words in args.trait:
        name, equals, text = words.partition("=")
        if not equals:
            raise BadInput(f"--trait: {words!r} is not NAME=VALUE")
        traits.setdefault(row, {})[name] = {"true": True, "false": False}.get(text.lower(), text)
    return Selection(
        tier=args.tier,
        rows=args.row,
        datasets=args.dataset,
        metrics=args.metric,
        methods=args.add,
        files=args.add_file,
        set=options.overrides(args),
        train=args.train,
        traits=traits,
        remeasure=args.remeasure,
    )


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=FORMATS, default="md")
    parser.add_argument("--caption", metavar="TEXT", help="in place of the whole caption")
    parser.add_argument("--no-notes", action="store_true", help="leave out the notes under the table")
    parser.add_argument("--bibtex", type=Path, metavar="FILE", help="add the cited entries to FILE")


def read_bibliography(args: argparse.Namespace) -> str:
    """Return the text of the --bibtex file, with its line ends as they are."""
    try:
        return args.bibtex.read_bytes().decode() if args.bibtex and args.bibtex.exists() else ""
    except UnicodeDecodeError as error:
        raise BadInput(f"{args.bibtex} is not UTF-8. Save it as UTF-8, or name another file.") from error


def print_tables(tables: list[Table], args: argparse.Namespace) -> None:
    bibliography = read_bibliography(args)
    tables = [table._replace(caption=args.caption, with_notes=not args.no_notes) for table in tables]
    sys.stdout.write(FORMATS[args.format](tables))
    for spec in (table.spec for table in tables if args.format not in ("csv", "json")):
        for row in spec.rows:
            if (name := spec.bold_within) and spec.trait(row, name) == "":
                option = shlex.join(["--trait", row.name, f"{name}=VALUE"])
                print(f"{row.name} competes for bold once it is given {option}.", file=sys.stderr)
    if args.bibtex:
        write_atomic(args.bibtex, bibtex(tables, bibliography).encode())
