"""The measured rows of a table on one dataset, with their records and whatever predictions are at hand."""

from pathlib import Path
from typing import NamedTuple

from amodalbench.catalog import Source
from amodalbench.files import file_digest
from amodalbench.records.record import Record, Store
from amodalbench.records.request import Tier
from amodalbench.report.table import Cell, Table
from amodalbench.tables.cells import find_records
from amodalbench.tables.spec import TableSpec


class Entrant(NamedTuple):
    label: str
    cells: list[Cell]  # one per metric of the table
    records: list[Record]  # by seed; at least one
    source: Source  # of the truth
    predictions: Path | None  # of the first seed, if this machine has the very file that was scored


def entrants(spec: TableSpec, table: Table, tier: Tier, store: Store) -> list[list[Entrant]]:
    """In the order of `table.blocks()`."""
    rows, columns = {row.name: row for row in spec.rows}, {it.title(tier): it for it in spec.columns}
    blocks = []
    for block in table.blocks():
        measured = []
        for cells in block:
            first = cells[0]
            request = spec.request(rows[first.row], columns[first.dataset], tier, 0, table.protocol)
            found = find_records(request, store) if request and first.seeds else None
            if found and found.plan and found.records:
                path = found.plan.prediction.path
                at_hand = path.exists() and file_digest(path) == found.records[0].predictions_sha256
                source = found.plan.truth.source
                records = found.records[: first.seeds]
                measured.append(Entrant(first.label, cells, records, source, path if at_hand else None))
        blocks.append(measured)
    return blocks
