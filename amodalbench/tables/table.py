"""A table with its values filled in. Every output format renders this."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec

from amodalbench.catalog import Nature
from amodalbench.scoring.notes import Note
from amodalbench.store.record import Record
from amodalbench.store.request import Request, Tier
from amodalbench.tables.lookup import Lookup
from amodalbench.tables.published import Reference, source_of
from amodalbench.tables.spec import Column, Row, TableSpec


class Cell(msgspec.Struct, kw_only=True):
    """One row's value of one metric on one dataset. It is a line of CSV, JSON and DataFrames."""

    table: str
    tier: str
    dataset: str  # what `measured` is about: an official name only if that very set was scored
    label: str = ""  # the row as it was run: at `mini` a small backbone stands in for R50, for example
    metric: str = ""
    measured: float | None = None  # the mean over `seeds`
    generated: bool  # whether `dataset` is generated
    data: Nature | Literal["altered"]  # altered: a named set's files, which differ much from its card
    status: Literal["published", "rescored", "retrained", "run", "not run"] = "not run"
    shipped: bool = False  # measured elsewhere, and shipped in the results folder
    cached: bool = False  # `reproduce` found it in the work folder, and did not run it again
    protocol: str  # the protocol of `measured`
    measured_on: str  # `dataset` as commands spell it, unless it is altered
    row: str = ""  # as the table file and published.csv spell it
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


@dataclass
class Line:
    """One row on one dataset."""

    row: Row
    request: Request | None  # of seed 0; None where there is nothing to run
    cells: list[Cell]  # by metric
    records: list[Record]  # by seed, cut to the seeds that the rows share
    found: Lookup  # it has every seed
    reference: Reference | None
    notes: list[Note] = field(default_factory=list)

    @property
    def first(self) -> Cell:
        """The first cell tells all that the line's metrics have in common."""
        return self.cells[0]

    @property
    def main(self) -> Cell:
        """The cell by which rows are compared. mIoU_full mostly rewards copying the visible mask."""
        return next((cell for cell in self.cells if cell.metric == "mIoU_occ"), self.first)

    @property
    def title(self) -> str:
        """The title of the row's method."""
        return self.found.facts.about.title

    @property
    def inputs(self) -> dict[str, str]:
        """Each input's source, such as true or estimated."""
        return self.records[0].inputs if self.records else self.found.facts.about.inputs

    @property
    def trained(self) -> bool:
        """Whether it was measured after a training, so that its seed matters."""
        return bool(self.records and self.records[0].keys.train)

    def add_note(self, note: Note | str) -> None:
        note = Note("text", detail=note) if isinstance(note, str) else note
        if note not in self.notes:
            self.notes.append(note)
        for cell in self.cells:
            cell.notes = list(map(str, self.notes))


class Block(NamedTuple):
    """Every row on one dataset."""

    column: Column
    title: str  # the title of the dataset that is scored
    lines: list[Line]  # in the order of the table's rows

    @property
    def first(self) -> Cell:
        return self.lines[0].first


class Table(NamedTuple):
    spec: TableSpec
    tier: Tier
    blocks: list[Block]
    published_only: bool = False  # the paper's own table
    caption: str | None = None  # the user's, in place of the usual one
    with_notes: bool = True
    standard: "Table | None" = None  # the measured rows under the standard protocol, if this has another

    @property
    def heading(self) -> str:
        """The title, after the name of the paper's table that it follows."""
        if not self.spec.quotes:
            return self.spec.title
        name, paper = source_of(self.spec.quotes)
        return f"{paper.known_as}'s {name}: {self.spec.title}"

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
    def tier_matters(self) -> bool:
        """The tier sizes generated sets and networks. It says nothing of rules and files on other data."""
        return any(line.first.generated or line.first.trained_on for line in self.lines)

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys(line.first.problem for line in self.lines if line.first.problem))

    def warnings(self) -> list[str]:
        """Explain each cell that can't run, whose record is stale, or that was added and has no record."""
        sentences = self.problems
        for line in self.lines:
            run = f"{line.first.label} on {line.first.measured_on}"
            if line.first.stale:
                sentences.append(f"The record of {run} is stale: {line.found.stale}.")
            elif line.row.added and not (line.records or line.notes or line.first.problem):
                sentences.append(f"There is no record of {run}; `amodalbench reproduce` runs it.")
        return sentences
