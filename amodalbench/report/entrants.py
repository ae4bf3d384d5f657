"""The measured rows of a table on one dataset, with their records and whatever predictions are at hand."""

from pathlib import Path
from typing import NamedTuple

from amodalbench.catalog import Source
from amodalbench.files import file_digest
from amodalbench.records.record import Record, Store
from amodalbench.report.layout import grouped
from amodalbench.tables.lookup import plan_anywhere
from amodalbench.tables.table import Cell, Table


class Entrant(NamedTuple):
    label: str
    cells: list[Cell]  # one per metric of the table
    records: list[Record]  # by seed; at least one
    source: Source  # of the truth
    predictions: Path | None  # of the first seed, if this machine has the very file that was scored


def entrants(table: Table, store: Store) -> list[list[Entrant]]:
    """By block, in display order."""
    blocks = []
    for block in table.blocks:
        measured = []
        for line in (line for group in grouped(table, block) for line in group if line.records):
            if request := table.spec.request(line.row, block.column, table.tier, 0, table.protocol):
                plan = plan_anywhere(request, store)
                path = plan.prediction.path
                at_hand = path.is_file() and file_digest(path) == line.records[0].predictions_sha256
                label, source = line.first.label, plan.truth.source
                measured.append(Entrant(label, line.cells, line.records, source, path if at_hand else None))
        blocks.append(measured)
    return blocks
