"""Check that results/ is still current, and that `paper` records match the published values."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

import msgspec

from amodalbench import catalog
from amodalbench.errors import BadInput
from amodalbench.files import configs_dir, read_yaml, results_dir
from amodalbench.gate import Finding, verdict
from amodalbench.report.publishing import rendered
from amodalbench.runs.cache import why_stale
from amodalbench.runs.plan import make_plan
from amodalbench.store.record import Store, file_name, read_record
from amodalbench.store.request import Request
from amodalbench.tables.cells import Cell, fill, published_table
from amodalbench.tables.lookup import index_entry, index_path, read_index
from amodalbench.tables.published import published
from amodalbench.tables.spec import load_table


def check_records() -> Iterator[Finding]:
    paths = sorted((results_dir() / "records").glob("*.json"))
    if not paths and not (results_dir() / "smoke.json").exists():
        advice = "holds nothing to check; `amodalbench publish --smoke` fills it"
        yield Finding("FAIL", str(results_dir()), advice)
    for path in paths:
        try:
            record = read_record(path)
            cause = why_stale(record, make_plan(record.request, record.fingerprints), published=True)
        except BadInput as error:
            yield Finding("FAIL", path.name, str(error))
            continue
        current = not cause and path.name == file_name(record.request, record.keys.score)
        advice = f"stale: {cause or 'it was renamed'}. Delete it and measure again."
        yield verdict(current, f"{path.name}, {record.request}", "current" if current else advice)


def check_tables() -> Iterator[Finding]:
    if index := read_index():
        wrong = [str(entry.request) for entry in index.values() if index_entry(entry.request) != entry]
        advice = f"{len(wrong)} outdated, such as {'; '.join(wrong[:3])}; run `amodalbench publish`"
        yield verdict(not wrong, index_path().name, advice if wrong else "as planned")
    pages = rendered()
    for path in sorted({*pages, *(results_dir() / "tables").glob("*.md")}):
        # As text, so that a checkout with Windows line endings passes.
        same = path in pages and path.exists() and path.read_text("utf-8") == pages[path].decode()
        advice = "run `amodalbench publish`" if path in pages else "it has none left, so delete it"
        yield verdict(same, path.name, "as its records" if same else f"differs from its records; {advice}")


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
        planned = msgspec.structs.replace(spec, rows=[row for row in spec.rows if row.method in recorded])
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
    paths = (path for folder in Store().folders for path in sorted(folder.glob(f"{request.method}-*.json")))
    return [str(path) for path in paths if read_record(path).request == request]


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*")
