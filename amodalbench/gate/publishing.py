"""Write results/: the records, their index and the tables."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from amodalbench.errors import BadInput
from amodalbench.files import results_dir, write_atomic
from amodalbench.report.claims import claims_markdown, judge_all
from amodalbench.report.text import markdown
from amodalbench.store.record import Store, file_name, write_record
from amodalbench.store.request import Request, Tier
from amodalbench.tables.cells import fill
from amodalbench.tables.lookup import encode_index, index_entry, index_path, plan_anywhere, records_by_seed
from amodalbench.tables.spec import expand, load_table, table_names

RESULT_TIERS: tuple[Tier, ...] = ("mini", "paper")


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
