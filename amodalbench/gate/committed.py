"""Write results/, and check that it is still current and that `paper` records match the published values."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from amodalbench import catalog
from amodalbench.errors import BadInput
from amodalbench.files import configs_dir, read_yaml, results_dir, write_atomic
from amodalbench.report.claims import claims_markdown, judge_all
from amodalbench.report.text import markdown
from amodalbench.runs.cache import why_stale
from amodalbench.runs.plan import make_plan
from amodalbench.store.record import Store, file_name, read_record, write_record
from amodalbench.store.request import Request, Tier
from amodalbench.tables.cells import Cell, fill, published_table
from amodalbench.tables.lookup import (
    encode_index,
    index_entry,
    index_path,
    plan_anywhere,
    read_index,
    records_by_seed,
)
from amodalbench.tables.published import published
from amodalbench.tables.spec import expand, load_table, table_names

RESULT_TIERS: tuple[Tier, ...] = ("mini", "paper")


class Finding(NamedTuple):
    """Every check yields these."""

    outcome: Literal["pass", "FAIL", "not run"]
    subject: str
    detail: str = ""


def verdict(passed: bool, subject: str, detail: str) -> Finding:
    return Finding("pass" if passed else "FAIL", subject, detail)


def publish(tables: list[str]) -> Iterator[Path]:
    """Copy the tables' current records from the work folder, and write the rest again. Yields changes."""
    folder, store = results_dir() / "records", Store()
    for request in _requests(expand(tables)):
        try:
            plan = plan_anywhere(request, store)
        except BadInput:  # such as a method that doesn't do the table's task
            continue
        # Both folders are read together, because a new seed may continue the committed ones.
        for record in records_by_seed(plan, store):
            if not (folder / file_name(record.request, record.keys.score)).exists():
                yield write_record(record, folder)
    # A table file of the user's own is left out, since its paths can come to hold other data.
    index = encode_index(filter(None, map(index_entry, _requests(table_names()))))
    yield from _write(index_path(), index)
    for path, content in rendered().items():
        yield from _write(path, content)


def rendered() -> dict[Path, bytes]:
    """Render every table that has a measured cell, from the committed records alone."""
    store, texts = Store(own=False), {}
    for tier in RESULT_TIERS:
        for name in table_names():
            table = fill(load_table(name), tier, store)
            measured = {line.row.name for line in table.lines if line.records}
            if measured and table.spec.every_method:  # a committed file can't depend on what is installed
                rows = [row for row in table.spec.rows if row.name in measured]
                table = fill(replace(table.spec, rows=rows), tier, store)
            if measured:
                texts[f"{name}.{tier}.md"] = markdown(table)
        if any(name.endswith(f".{tier}.md") for name in texts):
            texts[f"claims.{tier}.md"] = claims_markdown(judge_all(tier, store), tier)
    return {results_dir() / "tables" / name: text.encode() for name, text in texts.items()}


def _requests(tables: list[str]) -> list[Request]:
    return [each for tier in RESULT_TIERS for name in tables for each in load_table(name).requests(tier)]


def _write(path: Path, content: bytes) -> Iterator[Path]:
    if not path.exists() or path.read_bytes() != content:
        write_atomic(path, content)
        yield path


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
