"""Define the arguments that choose a table's rows and columns, and print tables."""

import argparse
import shlex
import sys
from pathlib import Path
from typing import Any

from amodalbench.cli import options
from amodalbench.errors import BadInput
from amodalbench.files import write_atomic
from amodalbench.report.latex import bibtex
from amodalbench.report.text import FORMATS
from amodalbench.store.overrides import merge
from amodalbench.tables.selection import AddedFile, AddedMethod, Selection
from amodalbench.tables.table import Table


class _SetOnLastRow(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, args: Any, setting: Any, option: Any = None) -> None:
        if not args.add:
            parser.error("--add-set must follow the --add that it belongs to")
        args.add[-1] = args.add[-1]._replace(set=merge(args.add[-1].set, dict([setting])))


class _TraitOfRow(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, args: Any, words: Any, option: Any = None) -> None:
        row, (name, equals, text) = words[0], words[1].partition("=")
        if not equals:
            parser.error(f"--trait: {words[1]!r} is not NAME=VALUE")
        value = {"true": True, "false": False}.get(text.lower(), text)
        args.trait = {**args.trait, row: {**args.trait.get(row, {}), name: value}}


def add_selection(parser: argparse.ArgumentParser) -> None:
    options.add_tier(parser)
    options.add_settings(parser)
    parser.add_argument(
        "--add",
        action="append",
        default=[],
        type=lambda method: AddedMethod(method, {}),
        metavar="METHOD",
        help="add a row, which comes last",
    )
    parser.add_argument(
        "--add-set",
        action=_SetOnLastRow,
        type=options.setting,
        metavar="KEY=VALUE",
        help="change a setting of the row that was added last, and of no other",
    )
    parser.add_argument(
        "--add-file",
        action="append",
        default=[],
        nargs=3,
        metavar=("LABEL", "DATASET", "FILE"),
        help="add a row that scores a predictions file",
    )
    parser.add_argument(
        "--trait",
        action=_TraitOfRow,
        default={},
        nargs=2,
        metavar=("ROW", "NAME=VALUE"),
        help="fill one of the paper's own columns, such as Backbone=ResNet-50; repeatable",
    )
    parser.add_argument("--row", action="append", metavar="NAME", help="only this row or method; repeatable")
    parser.add_argument("--dataset", action="append", metavar="NAME", help="only this dataset; repeatable")
    parser.add_argument("--metric", action="append", metavar="NAME", help="show this metric; repeatable")
    parser.add_argument(
        "--train", metavar="DATASET", help="for the rows that name no training set or weights"
    )
    parser.add_argument(
        "--remeasure", action="store_true", help="ignore the records that ship with amodalbench"
    )


def selection(args: argparse.Namespace) -> Selection:
    return Selection(
        tier=args.tier,
        rows=args.row or (),
        datasets=args.dataset or (),
        metrics=args.metric or (),
        methods=args.add,
        files=[AddedFile(*words) for words in args.add_file],
        set=options.overrides(args),
        train=args.train,
        traits=args.trait,
        remeasure=args.remeasure,
    )


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=FORMATS, default="md")
    parser.add_argument("--caption", metavar="TEXT", help="in place of the whole caption")
    parser.add_argument("--no-notes", action="store_true", help="leave out the notes under the table")
    parser.add_argument(
        "--bibtex", type=Path, metavar="FILE", help="add the entries that LaTeX cites to FILE"
    )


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
