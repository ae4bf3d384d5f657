"""A table with its values filled in: what every output format renders."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import msgspec

from amodalbench.catalog import Nature
from amodalbench.store.record import Record
from amodalbench.store.request import Tier
from amodalbench.tables.references import Reference
from amodalbench.tables.spec import Column, Row, TableSpec

Status = Literal["published", "rescored", "retrained", "not run"]


class Cell(msgspec.Struct, kw_only=True):
    """One row's value of one metric on one dataset: a line of CSV, JSON and DataFrames."""

    table: str
    tier: str
    dataset: str  # what `measured` is about: an official name only if that very set was scored
    label: str  # the row as it was run: at `mini` a small backbone stands in for R50, for example
    metric: str
    measured: float | None = None  # the mean over `seeds`
    generated: bool  # whether `dataset` is
    data: Nature | Literal["altered"]  # altered: a named set's files, which differ much from its card
    status: Status = "not run"
    shipped: bool = False  # measured elsewhere, and shipped in the results folder
    cached: bool = False  # `reproduce` found it in the work folder, and did not run it again
    protocol: str  # of `measured`
    measured_on: str  # `dataset` as commands spell it, unless it is altered
    row: str  # as the table file and published.csv spell it
    published: float | None = None  # quoted, and about `published_on`
    published_on: str | None = None
    published_protocol: str | None = None
    published_source: str | None = None
    published_inputs: str | None = None  # where a table file states them
    standard: float | None = None  # `measured` under the standard protocol
    interval: tuple[float, float] | None = None  # 95%, resampling test videos or images
    seeds: int = 0
    seed_spread: float | None = None  # the standard deviation over seeds
    inputs: str = ""
    trained_on: str = ""  # empty if it learned nothing
    parameters: int | None = None
    small: bool = False  # a shrunken stand-in for the published model
    citation: str = ""
    route: str = ""
    reconstruction: bool = False
    trained_on_test: bool = False
    missing: int = 0  # objects without a completion, which are scored as empty
    changes: str = ""  # the table's settings that this row reads, as from `--set`
    created: str = ""  # when its first seed was scored
    stale: bool = False  # only an outdated record exists, so the cell is not run
    target: bool = False  # whether `published` is fit to be a regression target
    note: str = ""  # about `published`
    notes: list[str] = []  # about `measured`: the evaluator's and the run's, or why there is no value
    problem: str = ""  # why the cell can't be run here

    def flat(self) -> dict[str, Any]:
        """With only numbers and text."""
        fields = msgspec.structs.asdict(self)
        low, high = fields.pop("interval") or (None, None)
        return {**fields, "notes": " ".join(self.notes), "interval_low": low, "interval_high": high}


class Line(NamedTuple):
    """One row on one dataset."""

    row: Row
    cells: list[Cell]  # by metric
    records: list[Record]  # by seed
    title: str = ""  # of its method
    reference: Reference | None = None
    stale: str = ""  # why an earlier record no longer counts
    replaced: int = 0  # the number of shipped seeds that the work folder's records stand in place of

    @property
    def first(self) -> Cell:
        """For all that its metrics have in common."""
        return self.cells[0]


class Block(NamedTuple):
    """One dataset."""

    column: Column
    lines: list[Line]  # in the order of the table's rows, which every block has alike

    @property
    def first(self) -> Cell:
        return self.lines[0].first


class Table(NamedTuple):
    spec: TableSpec
    tier: Tier
    blocks: list[Block]
    published_only: bool = False  # the paper's own table

    @property
    def protocol(self) -> str:
        return self.spec.protocol(self.tier)

    @property
    def lines(self) -> list[Line]:
        return [line for block in self.blocks for line in block.lines]

    @property
    def cells(self) -> list[Cell]:
        return [cell for line in self.lines for cell in line.cells]

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys(line.first.problem for line in self.lines if line.first.problem))

    def unmeasured(self, rows: Callable[[Row], bool]) -> list[str]:
        """A sentence for each of these rows that lacks a record for no other stated reason."""
        lacking = (it.first for it in self.lines if rows(it.row) and not (it.records or it.stale))
        cells = (cell for cell in lacking if not (cell.problem or cell.notes))
        return [
            f"{it.label} has no record on {it.measured_on}; `amodalbench reproduce` runs it." for it in cells
        ]

    @property
    def stale(self) -> list[str]:
        """A sentence for each outdated record that is passed over."""
        stale = (line for line in self.lines if line.stale)
        return [
            f"The record of {it.first.label} on {it.first.measured_on} is stale: {it.stale}." for it in stale
        ]


class Verdict(msgspec.Struct):
    """One of the papers' claims, on one dataset."""

    claim: str
    dataset: str
    metric: str
    outcome: Literal["holds", "reversed", "inconclusive", "not run"]
    seeds: int = 0
    difference: float | None = None
    margin: float | None = None  # half the width of the 95% interval
