"""Who leads on a dataset, and whether the lead is beyond noise by the test that judges the papers' claims."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from amodalbench.report import grid
from amodalbench.store.record import Record, Store
from amodalbench.tables.claims import Claim, judge
from amodalbench.tables.table import Block, Cell, Line, Table

FINDINGS = {
    "holds": "Beyond noise",
    "inconclusive": "Within noise",
    "reversed": "Reversed by more seeds",
}
REAL_FIRST = ("official", "sample", "own", "altered", "pasted", "generated")


class Lead(NamedTuple):
    first: Cell
    second: Cell
    finding: str
    evidence: str

    @property
    def holds(self) -> bool:
        return self.finding == FINDINGS["holds"]


class Standing(NamedTuple):
    """Of one table on one dataset."""

    table: Table
    lines: list[Line]  # those that compete, from the best
    lead: Lead
    among_equals: list[Lead]  # for each set of inputs that several rows share, unless all do
    notes: list[str]  # the table's, about the leader


def main_metric(line: Line) -> Cell:
    """mIoU_full mostly rewards copying the visible mask."""
    return next((cell for cell in line.cells if cell.metric == "mIoU_occ"), line.first)


def standing(table: Table, block: Block, store: Store) -> Standing | None:
    def lead(lines: Sequence[Line]) -> Lead:
        return paired_lead(lines[0], lines[1], [it.records for it in lines[:2]])

    fair = (it for it in block.lines if main_metric(it).measured is not None and not it.first.trained_on_test)
    lines = sorted(fair, key=lambda line: -(main_metric(line).measured or 0))
    if len(lines) < 2:
        return None
    groups: dict[str, list[Line]] = {}
    for line in lines:
        if line.first.route != "file":  # its inputs are not known
            groups.setdefault(line.first.inputs, []).append(line)
    among_equals = [lead(group) for group in groups.values() if 1 < len(group) < len(lines)]
    general = grid.table_notes(table, [])
    notes = [it for it in grid.table_notes(table, [(lines[0], "measured")]) if it not in general]
    return Standing(table, lines, lead(lines), among_equals, notes)


def paired_lead(first: Line, second: Line, records: Sequence[list[Record]]) -> Lead:
    """`records` holds the seeds of each."""
    cells = main_metric(first), main_metric(second)
    trained = [len(side) for side in records if side[0].keys.train]
    # What is not trained here scores the same under every seed, so its one record stands for all.
    sides = [side if side[0].keys.train else side[:1] * min(trained, default=2) for side in records]
    claim = Claim(text="", table="", rows=(cells[0].row, cells[1].row), metric=cells[0].metric)
    verdict = judge(claim, cells[0].measured_on, *sides)
    if verdict.difference is None:
        return Lead(*cells, "Not tested", "the records hold no resampled scores")
    if verdict.margin is None:
        return Lead(*cells, "Undecided", f"{verdict.difference:+.2f} with one seed, and the test needs two")
    over = f"{verdict.seeds} seeds and the test items" if trained else "test items; neither is trained here"
    evidence = f"{verdict.difference:+.2f} ± {verdict.margin:.2f} over {over}"
    if trained and verdict.seeds > (shown := max(cell.seeds for cell in cells)):
        evidence += f", where the table has {shown} seed{'s' * (shown > 1)}"
    return Lead(*cells, FINDINGS[verdict.outcome], evidence)


def opening(standings: Iterable[Standing]) -> list[Standing]:
    """For each task and dataset, the one that compares the most methods. Real scenes come first."""
    widest: dict[tuple[str, str], Standing] = {}
    for each in sorted(
        standings, key=lambda it: -len({line.row.method or line.row.name for line in it.lines})
    ):
        widest.setdefault((each.table.spec.task, each.lead.first.measured_on), each)
    return sorted(widest.values(), key=lambda it: (it.table.spec.task, REAL_FIRST.index(it.lead.first.data)))
