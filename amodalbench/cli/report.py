"""`amodalbench report`."""

import argparse
from pathlib import Path

from amodalbench.cli.options import file_ending
from amodalbench.cli.table import add_selection, selection
from amodalbench.errors import BadInput
from amodalbench.files import work_dir


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", nargs="*", metavar="TABLE", help="default: every table that has a record")
    add_selection(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: work/report.html")
    picture = file_ending(".pdf", ".png", ".svg")
    parser.add_argument("--figure", type=picture, metavar="FILE", help="also save objects under each method")
    parser.add_argument("--charts", type=picture, metavar="FILE", help="also save the charts")


def run(args: argparse.Namespace) -> None:
    from amodalbench.report.building import write_report

    out = args.out or work_dir() / "report.html"
    if out.is_dir():
        raise BadInput(f"--out {out} is a folder; name a file, such as {out / 'report.html'}")
    write_report(args.tables, selection(args), out, args.figure, args.charts)
    print(out)
