"""Check that `paper` records match the published values."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

import msgspec
from msgspec.structs import replace

from amodalbench import catalog
from amodalbench.errors import BadInput
from amodalbench.files import configs_dir, read_yaml
from amodalbench.gate import Finding, verdict
from amodalbench.store.record import Store, read_record
from amodalbench.store.request import Request
from amodalbench.tables.cells import Cell, fill, published_table
from amodalbench.tables.published import published
from amodalbench.tables.spec import load_table


def validate(required: list[str]) -> None:
    """A mistyped pattern would require nothing, and so always pass."""
    targets = ["/".join(key) for key, each in published().items() if each.target == "yes"]
    for pattern in required:
        if not any(_matches(name, pattern) for name in targets):
            raise BadInput(f"--require {pattern!r} matches no target; they are named like {targets[0]!r}")


def check_published(required: list[str]) -> Iterator[Finding]:
    """Cells are named TABLE/DATASET/ROW/METRIC. One that matches a `required` pattern needs a record."""
    tolerances = msgspec.convert(read_yaml(configs_dir() / "tolerances.yaml"), dict[str, float])
    specs = {table: load_table(table) for table in dict.fromkeys(table for table, *_ in published())}
    methods = {row.method for spec in specs.values() for row in spec.rows if row.method}
    recorded = set(filter(_may_have_record, methods))
    targets: dict[str, tuple[Cell, Request | None]] = {}
    for spec in specs.values():  # a cell that may have been measured replaces the merely published one
        planned = replace(spec, rows=[row for row in spec.rows if row.method in recorded])
        for line in [*published_table(spec).lines, *fill(planned, "paper", Store(), replan=True).lines]:
            for cell in (each for each in line.cells if each.target):
                targets[f"{cell.table}/{cell.published_on}/{cell.row}/{cell.metric}"] = cell, line.request
    for name, (cell, request) in targets.items():
        if request and (cell.problem or cell.stale) and (files := ", ".join(_record_files(request))):
            stale = f"its record is stale. Delete {files} and measure again."
            yield Finding("FAIL", name, f"can't check {files}: {cell.problem}" if cell.problem else stale)
        elif cell.measured is None or cell.published is None:
            why = "no current record" if cell.measured is None else " ".join([*cell.notes, cell.note])
            needed = any(_matches(name, pattern) for pattern in required)
            yield Finding("FAIL" if needed else "not run", name, cell.problem or why)
        else:
            tolerance = [value for pattern, value in tolerances.items() if _matches(name, pattern)][-1]
            detail = f"measured {cell.measured:.2f}, published {cell.published} ± {tolerance}"
            yield verdict(abs(cell.measured - cell.published) <= tolerance, name, detail)


def _may_have_record(method: str) -> bool:
    """Say whether it has a record on official data or on a path. Planning others would find nothing."""
    tested = {record.request.test for record in Store().of_method(method)}
    return any(catalog.nature(catalog.Source.parse(name)) in ("official", "own") for name in tested)


def _record_files(request: Request) -> list[str]:
    return [str(path) for path in Store().paths(request.method) if read_record(path).request == request]


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*")
