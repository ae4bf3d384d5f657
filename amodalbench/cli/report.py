"""`amodalbench report`."""

import argparse
from pathlib import Path

from amodalbench.cli.selection import add_selection, selection
from amodalbench.errors import BadInput
from amodalbench.files import work_dir, write_atomic
from amodalbench.report import figures
from amodalbench.report.building import Report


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
    report = Report(args.tables, selection(args))
    if args.figure:
        report.save_comparison(args.figure)
    if args.charts:
        report.save_charts(args.charts)
    out = args.out or work_dir() / "report.html"
    write_atomic(out, report.page().encode())
    print(out)
    return 0
