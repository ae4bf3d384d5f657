"""The records and tables under results/: writing them, and checking that they are still current."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from amodalbench.errors import BadInput
from amodalbench.files import results_dir, write_atomic
from amodalbench.gate.finding import Finding, verdict
from amodalbench.records.record import Store, file_name, read_record, write_record
from amodalbench.records.request import Tier
from amodalbench.report.text import claims_markdown, markdown
from amodalbench.runs.lookup import why_stale
from amodalbench.runs.plan import make_plan
from amodalbench.tables.cells import fill, find_records
from amodalbench.tables.claims import judge_all
from amodalbench.tables.spec import load_table, table_names

RESULT_TIERS: tuple[Tier, ...] = ("mini", "paper")


def publish(tables: list[str]) -> Iterator[Path]:
    """Copy the tables' current records from the work folder, and render everything again."""
    # Seeds count up to the first gap, and the earlier ones may exist only among the committed records.
    folder, store = results_dir() / "records", Store()
    for tier in RESULT_TIERS:
        for request in (each for name in tables for each in load_table(name).requests(tier)):
            for record in find_records(request, store).records:
                if not (folder / file_name(record.request, record.keys.score)).exists():
                    yield write_record(record, folder)
    for path, text in rendered().items():
        if not path.exists() or path.read_bytes() != text:
            write_atomic(path, text)
            yield path


def rendered() -> dict[Path, bytes]:
    """Every table with a measured cell, from the committed records alone."""
    store, pages = Store(own=False), {}
    for tier in RESULT_TIERS:
        for name in table_names():
            table = fill(load_table(name), tier, store)
            if table.ranked:  # its rows are whatever is installed, which a committed file can't depend on
                table = replace(table, cells=[cell for cell in table.cells if cell.seeds])
            if any(cell.seeds for cell in table.cells):
                pages[f"{name}.{tier}.md"] = markdown(table)
                pages[f"claims.{tier}.md"] = ""
        if f"claims.{tier}.md" in pages:
            pages[f"claims.{tier}.md"] = claims_markdown(judge_all(tier, store), tier)
    return {results_dir() / "tables" / name: text.encode() for name, text in pages.items()}


def check_records() -> Iterator[Finding]:
    paths = sorted((results_dir() / "records").glob("*.json"))
    if not paths and not (results_dir() / "smoke.json").exists():
        advice = "holds nothing to check; `amodalbench publish --smoke` fills it"
        yield Finding("FAIL", str(results_dir()), advice)
    for path in paths:
        try:
            record = read_record(path)
            cause = why_stale(record, make_plan(record.request, record.fingerprints))
        except BadInput as error:
            yield Finding("FAIL", path.name, str(error))
            continue
        current = not cause and path.name == file_name(record.request, record.keys.score)
        advice = f"stale: {cause or 'it was renamed'}. Delete it and measure again."
        yield verdict(current, f"{path.name}, {record.request}", "current" if current else advice)


def check_tables() -> Iterator[Finding]:
    pages = rendered()
    for path in sorted({*pages, *(results_dir() / "tables").glob("*.md")}):
        # As text, so that a checkout with Windows line endings passes.
        same = path in pages and path.exists() and path.read_text("utf-8") == pages[path].decode()
        advice = "run `amodalbench publish`" if path in pages else "it has none left, so delete it"
        yield verdict(same, path.name, "as its records" if same else f"differs from its records; {advice}")
