"""A table's cells, filled from the records that are current. Every output format renders these."""

import statistics
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from amodalbench import catalog
from amodalbench.catalog import Nature, Source
from amodalbench.data.cards import cards
from amodalbench.errors import BadInput
from amodalbench.scoring.notes import Note, merge
from amodalbench.scoring.scores import by_reason, interval
from amodalbench.store.record import Record, Store
from amodalbench.store.request import Request, Tier
from amodalbench.tables.lookup import Lookup, find_records
from amodalbench.tables.published import Reference, published, reference_for, source_of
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

    def warnings(self) -> list[str]:
        """Explain each cell that can't run, whose record is stale, or that was added and has no record."""
        sentences = list(dict.fromkeys(cell.problem for cell in self.cells if cell.problem))
        for line in self.lines:
            run = f"{line.first.label} on {line.first.measured_on}"
            if line.first.stale:
                sentences.append(f"The record of {run} is stale: {line.found.stale}.")
            elif line.row.added and not (line.records or line.notes or line.first.problem):
                sentences.append(f"There is no record of {run}; `amodalbench reproduce` runs it.")
        return sentences


def fill(spec: TableSpec, tier: Tier, store: Store, replan: bool = False, own_added: bool = False) -> Table:
    """`replan` trusts no index. With `own_added`, the added rows take no shipped record."""
    stores = [Store(shipped=False) if own_added and row.added else store for row in spec.rows]
    blocks = []
    for column in spec.columns_at(tier):
        requests = [spec.request(row, column, tier) for row in spec.rows]
        blocks.append(_block(spec, column, tier, _find_rows(requests, stores, replan)))
    table = Table(spec, tier, blocks)
    if spec.protocols(tier)[1:]:
        table = table._replace(standard=fill(spec.under_standard_protocol(), tier, store, replan, own_added))
    for line, usual in zip(table.lines, (table.standard or table).lines, strict=True):
        for cell in line.cells:
            values = values_of(usual.records, cell.metric)
            if values and usual.first.protocol == "standard" and cell.seeds in (0, len(values)):
                cell.standard = statistics.fmean(values)
    return table


def published_table(spec: TableSpec) -> Table:
    """Return only what the table quotes. No record is read."""
    quoted = [each for each in product(spec.rows, spec.columns, spec.metrics) if _quote(spec, *each)]
    if not quoted:
        raise BadInput(f"{spec.name} has no published value to show")
    rows, _, metrics = zip(*quoted, strict=True)
    spec = replace(spec, rows=[row for row in spec.rows if row in rows])
    spec = replace(spec, metrics=[metric for metric in spec.metrics if metric in metrics])
    blocks = [_block(spec, it, "paper", [Lookup([])] * len(spec.rows)) for it in spec.columns_at("paper")]
    return Table(spec, "paper", blocks, published_only=True)


def lacks_photos(dataset: str, images: str | None, inputs: dict[str, str]) -> bool:
    """Whether the method reads photos, and the test set comes without them. Such a cell is not run."""
    source = Source.parse(dataset)
    reads_photos = "rgb" in inputs or inputs.get("flow") == "estimated"
    if source.kind == "generated" or images or not reads_photos:
        return False
    if source.name in cards():  # the card knows even where the files are absent
        return cards()[source.name].splits[source.split].photos is not None
    return catalog.available(source) and not catalog.has_images(source)


def dataset_title(name: str) -> str:
    source = Source.parse(name)
    if source.kind == "generated":
        return name.replace(source.name, source.name.title())
    return name.replace(source.name, cards()[source.name].title) if source.name in cards() else name


def describe_inputs(inputs: dict[str, str]) -> str:
    """Put inputs in words, such as "RGB, true visible box, estimated flow"."""
    words = [f"{source} {name.replace('_', ' ')}".strip() for name, source in besides_rgb(inputs).items()]
    return ", ".join(["RGB", *words] if "rgb" in inputs else words)


def besides_rgb(inputs: dict[str, str]) -> dict[str, str]:
    """Leave out a box beside its mask too. It tells no more, and would part rows that are given the same."""
    implied = ("rgb", "visible_box") if inputs.get("visible_box") == inputs.get("visible_mask") else ("rgb",)
    return {name: source for name, source in inputs.items() if name not in implied}


def mark_altered(trained_on: str, record: Record) -> str:
    """Add a mark if the record's training split differs much from its card."""
    test = str(Source.parse(record.request.test))
    return f"{trained_on} (altered)" if record.shortfall.keys() - {test} else trained_on


def _find_rows(requests: list[Request | None], stores: list[Store], replan: bool) -> list[Lookup]:
    pairs = zip(requests, stores, strict=True)
    rows = [find_records(request, store, not replan) if request else Lookup([]) for request, store in pairs]
    planned = (row.records[0] for row in rows if row.records and not row.indexed)
    here = {name: key for record in planned for name, key in record.fingerprints.items()}
    # The index's records may be about other files than those that another row has found here.
    for record in (row.records[0] for row in rows if row.records and row.indexed):
        if any(here.get(name, key) != key for name, key in record.fingerprints.items()):
            return _find_rows(requests, stores, replan=True)
    return rows


def _block(spec: TableSpec, column: Column, tier: Tier, found: list[Lookup]) -> Block:
    # A mean of three seeds beside another row's one seed would show a difference that isn't there.
    seeds = min((len(it.records) for it in found if it.records and it.records[0].keys.train), default=1)
    lines = [_line(spec, row, column, tier, it, seeds) for row, it in zip(spec.rows, found, strict=True)]
    name = column.dataset(tier)
    title = column.official_name(tier) or dataset_title(name)
    # A split that differs much from its card loses its name, and no published value stands beside it.
    altered = {split for line in lines for record in line.records for split in record.shortfall}
    for cell in (cell for line in lines for cell in line.cells if altered):
        if str(Source.parse(name)) in altered:
            title = cell.dataset = cell.measured_on = f"altered {name}"
            cell.data = "altered"
        if cell.published is not None:
            cell.published, cell.note = None, "Published values are left out beside altered data."
    return Block(column, title, lines)


def _line(spec: TableSpec, row: Row, column: Column, tier: Tier, found: Lookup, seeds: int) -> Line:
    name, about, records = column.dataset(tier), found.facts.about, found.records[:seeds]
    reference = reference_for(row.cite, row.method, found.facts.citation)
    line = Line(row, spec.request(row, column, tier), [], records, found, reference)
    nature = catalog.nature(Source.parse(name))
    common = Cell(
        table=spec.name,
        tier=tier,
        dataset=column.official_name(tier) or name,
        measured_on=name,
        generated=nature == "generated",
        data=nature,
        protocol=spec.protocol(tier),
        label=row.label(tier, about.title),
        row=row.name,
        seeds=len(records),
        inputs=describe_inputs(line.inputs),
        trained_on=about.trained_on,
        citation=str(reference or ""),
        route=about.route,
        reconstruction=about.reconstruction,
        small=about.small,
        changes=", ".join(f"{key}={value}" for key, value in found.facts.changes.items()),
        stale=bool(found.stale) and not records,
        shipped=found.shipped,
        problem=found.problem,
    )
    if records:
        first = records[0]
        common.status, common.created, common.parameters = first.status, first.created, first.parameters
        common.trained_on = mark_altered(about.trained_on, first)
        common.trained_on_test = first.trained_on_test
        common.missing = first.scores.counts.get("missing", 0)
    for metric in spec.metrics:
        cell = replace(common, metric=metric, **_quote(spec, row, column, metric))
        if cell.published is not None and not (about.route or found.problem):  # there is nothing to run
            cell.status = "published"
        if values := values_of(records, metric):
            cell.measured, cell.interval = statistics.fmean(values), _interval(records, metric)
            cell.seed_spread = statistics.stdev(values) if len(values) > 1 else None
        line.cells.append(cell)
    for note in merge(note for record in records for note in record.scores.caveats):
        if not note.metric or note.metric in spec.metrics:
            line.add_note(note)
    if reason := row.why_not_run(name, tier):
        line.add_note(reason)
    elif records:
        # A named set's unscored annotations are the same for everyone, and belong to its description.
        if nature == "own" and first.scores.unscored:
            line.add_note(f"Annotations not scored: {by_reason(first.scores.unscored)}.")
        for split, how in first.shortfall.items():
            line.add_note(f"This is not {split} as published: it has {how}.")
    elif lacks_photos(name, column.images_at(tier), line.inputs):
        line.add_note("Needs photos, which the set lacks.")
    return line


def _quote(spec: TableSpec, row: Row, column: Column, metric: str) -> dict[str, Any]:
    """Return a cell's fields about its published value, if it has one."""
    dataset = column.title("paper")
    if row.quoted and metric in row.quoted.values.get(dataset, {}):
        value, protocol, note = row.quoted.values[dataset][metric], row.quoted.protocol, row.quoted.note
        own: dict[str, Any] = {"published_source": row.quoted.source, "published_inputs": row.quoted.inputs}
    elif printed := published().get((spec.quotes or "", dataset, row.name, metric)):
        value, protocol, note = printed.value, printed.protocol, printed.note
        name, paper = source_of(printed.table)
        own = {"published_source": f"{name} of {paper.who}", "target": printed.target == "yes"}
    else:
        return {}
    return {"published": value, "published_on": dataset, "published_protocol": protocol, "note": note, **own}


def values_of(records: list[Record], metric: str) -> list[float]:
    return [value for record in records if (value := record.scores.metrics.get(metric)) is not None]


def _interval(records: list[Record], metric: str) -> tuple[float, float] | None:
    """Every record resamples the test set alike, so the replicates of their mean are the mean of theirs."""
    replicates = [record.scores.replicates.get(metric) for record in records]
    return interval(np.array(replicates, float).mean(axis=0)) if all(replicates) else None
