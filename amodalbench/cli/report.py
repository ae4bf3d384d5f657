"""`amodalbench report`."""

import argparse
import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from amodalbench import catalog
from amodalbench.cli.selection import add_selection, selection
from amodalbench.errors import BadInput
from amodalbench.files import work_dir, write_atomic
from amodalbench.records.record import Store, file_name
from amodalbench.report import figures
from amodalbench.report.entrants import Entrant, entrants
from amodalbench.report.gallery import Gallery, Panel
from amodalbench.report.html import Exhibits, report_page
from amodalbench.tables.cells import score_files_and_fill
from amodalbench.tables.selection import select
from amodalbench.tables.spec import TableSpec, table_names
from amodalbench.tables.table import Table

FIGURE_OBJECTS = 3


class _Measured(NamedTuple):
    argument: str  # the table as the user named it
    table: Table
    blocks: list[list[Entrant]]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", nargs="*", metavar="TABLE", help="default: every table that has a record")
    add_selection(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: work/report.html")
    parser.add_argument("--figure", type=_figure, metavar="FILE", help="also save objects under each method")
    parser.add_argument("--charts", type=_figure, metavar="FILE", help="also save the charts")


def _figure(text: str) -> Path:
    if Path(text).suffix[1:].lower() not in figures.FORMATS:
        raise argparse.ArgumentTypeError(f"{text!r} must end in one of .{', .'.join(figures.FORMATS)}")
    return Path(text)


def run(args: argparse.Namespace) -> int:
    if args.out and args.out.is_dir():
        raise BadInput(f"--out {args.out} is a folder; name a file, such as {args.out / 'report.html'}")
    store = Store(shipped=not args.remeasure)
    specs = select(args.tables or table_names(), selection(args))
    tables = [_measured(name, spec, args, store) for name, spec in specs.items()]
    if not args.tables and not (tables := [each for each in tables if any(each.blocks)]):
        raise BadInput(
            f"no table has a record at this tier; try `amodalbench reproduce demo --tier {args.tier}`"
        )
    if args.figure or args.charts:
        _save_figures(tables, args)
    sections = [(it.table, [_exhibits(block, it.argument, args) for block in it.blocks]) for it in tables]
    out = args.out or work_dir() / "report.html"
    write_atomic(out, report_page(sections, f"amodalbench report, tier {args.tier}").encode())
    print(out)
    return 0


def _measured(name: str, spec: TableSpec, args: argparse.Namespace, store: Store) -> _Measured:
    table = score_files_and_fill(spec, args.tier, store)
    return _Measured(name, table, entrants(table, store))


def _save_figures(tables: Sequence[_Measured], args: argparse.Namespace) -> None:
    blocks = [block for each in tables for block in each.blocks if block]
    if len(blocks) != 1:
        advice = "name one TABLE and one --dataset" if blocks else "`amodalbench reproduce` makes records"
        raise BadInput(f"a figure shows one table on one dataset, and {len(blocks)} have records; {advice}")
    (block,), argument = blocks, next(each.argument for each in tables if any(each.blocks))
    if args.figure:
        if lacking := [each for each in block if not each.predictions]:
            raise BadInput(f"{_absent(lacking)} {_command(lacking, argument, args)}")
        panel = _gallery(block).typical(FIGURE_OBJECTS)
        write_atomic(args.figure, figures.comparison(panel, _title(block), args.figure.suffix[1:].lower()))
    if args.charts:
        write_atomic(args.charts, figures.charts(block, _title(block), args.charts.suffix[1:].lower()))


def _exhibits(block: Sequence[Entrant], argument: str, args: argparse.Namespace) -> Exhibits:
    if not block:
        return Exhibits()
    lacking = [each for each in block if not each.predictions]
    absent, command = (_absent(lacking), _command(lacking, argument, args)) if lacking else ("", "")
    panels: list[Panel] = []
    if len(lacking) < len(block):
        try:
            panels = _gallery([each for each in block if each.predictions]).panels()
        except BadInput as error:  # such as annotations without their images; the scores still stand
            absent, command = f"No gallery: {error}", ""
    hardware = list(dict.fromkeys(record.hardware for each in block for record in each.records))
    return Exhibits(figures.charts(block, _title(block), "svg"), hardware, panels, absent, command)


def _gallery(block: Sequence[Entrant]) -> Gallery:
    files = [(each.label, each.predictions) for each in block if each.predictions]
    return Gallery(catalog.load(block[0].source), block[0].records[0].scores.task, files)


def _title(block: Sequence[Entrant]) -> str:
    cell = block[0].cells[0]
    return f"{cell.measured_on}, tier {cell.tier}" + " (not a result)" * (cell.tier == "smoke")


def _absent(lacking: Sequence[Entrant]) -> str:
    labels = ", ".join(each.label for each in lacking)
    return f"Pictures need predictions, and the work folder has none for {labels}. To make them:"


def _command(lacking: Sequence[Entrant], argument: str, args: argparse.Namespace) -> str:
    """A record spares its run, so one of this work folder's own has to go first."""
    own = [
        work_dir() / "records" / file_name(it.request, it.keys.score)
        for it in (e.records[0] for e in lacking)
    ]
    words = ["amodalbench", "reproduce", argument, "--tier", args.tier, "--remeasure"]
    words += [
        "--dataset",
        lacking[0].records[0].request.test,
        *(["--train", args.train] if args.train else []),
    ]
    for method, settings in args.add:
        words += ["--add", method]
        for key, value in settings.items():
            words += ["--add-set", f"{key}={json.dumps(value, default=str)}"]
    words += [word for row in args.row or () for word in ("--row", row)]
    for key, value in args.set:
        words += ["--set", f"{key}={json.dumps(value, default=str)}"]
    names = [f"{work_dir().name}/records/{path.name}" for path in own if path.exists()]
    return shlex.join(words) + (f"  # after deleting {', '.join(names)}" if names else "")
