"""Write the results folder: records, their index, and the pages rendered from them."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from amodalbench.files import results_dir, write_atomic
from amodalbench.store.record import Store, file_name, write_record
from amodalbench.store.request import Request, Tier
from amodalbench.tables.cells import fill
from amodalbench.tables.claims import judge_all
from amodalbench.tables.index import Entry, encode_index, index_path
from amodalbench.tables.lookup import find_records
from amodalbench.tables.spec import load_table, table_names
from amodalbench.tables.table import Table, Verdict

RESULT_TIERS: tuple[Tier, ...] = ("mini", "paper")


class Pages(NamedTuple):
    """The renderers, which lie above this package."""

    table: Callable[[Table], str]
    claims: Callable[[list[Verdict], str], str]


def publish(tables: list[str], pages: Pages) -> Iterator[Path]:
    """Copy the tables' current records from the work folder, and write the rest again. Yields changes."""
    # Seeds count up to the first gap, and the earlier ones may exist only among the committed records.
    folder, store = results_dir() / "records", Store()
    for request in _requests(tables):
        for record in find_records(request, store).records:
            if not (folder / file_name(record.request, record.keys.score)).exists():
                yield write_record(record, folder)
    # A table file of the user's own is left out, since its paths can come to hold other data.
    yield from _write(index_path(), encode_index(filter(None, map(index_entry, _requests(table_names())))))
    for path, text in rendered(pages).items():
        yield from _write(path, text)


def index_entry(request: Request) -> Entry | None:
    """By planning. None if the request can't be planned here."""
    found = find_records(request, Store(own=False))
    if found.problem or found.facts is None:
        return None
    return Entry(request, [file_name(it.request, it.keys.score) for it in found.records], found.facts)


def rendered(pages: Pages) -> dict[Path, bytes]:
    """Every table with a measured cell, from the committed records alone."""
    store, texts = Store(own=False), {}
    for tier in RESULT_TIERS:
        for name in table_names():
            table = fill(load_table(name), tier, store)
            measured = {line.row.name for line in table.lines if line.records}
            if measured and table.spec.every_method:  # a committed file can't depend on what is installed
                rows = [row for row in table.spec.rows if row.name in measured]
                table = fill(replace(table.spec, rows=rows), tier, store)
            if measured:
                texts[f"{name}.{tier}.md"] = pages.table(table)
        if any(name.endswith(f".{tier}.md") for name in texts):
            texts[f"claims.{tier}.md"] = pages.claims(judge_all(tier, store), tier)
    return {results_dir() / "tables" / name: text.encode() for name, text in texts.items()}


def _requests(tables: list[str]) -> list[Request]:
    return [each for tier in RESULT_TIERS for name in tables for each in load_table(name).requests(tier)]


def _write(path: Path, content: bytes) -> Iterator[Path]:
    if not path.exists() or path.read_bytes() != content:
        write_atomic(path, content)
        yield path
