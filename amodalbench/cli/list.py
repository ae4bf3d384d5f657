"""`amodalbench list`."""

import argparse
import sys

from tabulate import tabulate

from amodalbench import catalog
from amodalbench.scoring.protocols import PROTOCOLS
from amodalbench.tables.spec import load_table, table_names


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", choices=SECTIONS, help="default: all of them")
    parser.add_argument("--cite", action="store_true", help="print each method's citation instead")


def run(args: argparse.Namespace) -> None:
    if args.cite:
        from amodalbench.plugins.registry import all_methods

        print("\n".join(f"{name}: {method.info.citation}" for name, method in all_methods()[0].items()))
        return
    for kind in [args.kind] if args.kind else SECTIONS:
        header, *rows = SECTIONS[kind]()
        print(tabulate(rows, header, disable_numparse=True), end="\n\n")


def _methods() -> list[list[str]]:
    from amodalbench.plugins.registry import all_methods  # it loads torch, which the other lists do without

    working, broken = all_methods()
    rows = [["Method", "Version", "Made for", "Inputs", ""]]
    for name, method in working.items():
        info = method.info
        remark = "reconstruction" if info.reconstruction else ""
        rows.append([name, str(info.version), method.task, ", ".join(sorted(info.inputs)), remark])
    for name, problem in broken.items():
        rows.append([name, "", "", "", "BROKEN"])
        print(problem, file=sys.stderr)
    return rows


def _datasets() -> list[list[str]]:
    rows = [["Dataset", "Kind", "", ""]]
    for name, description in catalog.known().items():
        source = catalog.Source(name)
        absent = "" if catalog.available(source) else "not downloaded"
        rows.append([name, catalog.nature(source), absent, description])
    return rows


def _tables() -> list[list[str]]:
    return [["Table", ""], *([name, load_table(name).title] for name in table_names())]


def _protocols() -> list[list[str]]:
    rows = [[name, str(it.version), ", ".join(it.tasks), it.summary] for name, it in PROTOCOLS.items()]
    return [["Protocol", "Version", "Scores", ""], *rows]


SECTIONS = {"methods": _methods, "datasets": _datasets, "tables": _tables, "protocols": _protocols}
