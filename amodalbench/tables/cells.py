"""Fill a table's cells from the records that are current."""

import statistics
from typing import Any

import numpy as np
from msgspec.structs import replace

from amodalbench import catalog
from amodalbench.catalog import Source
from amodalbench.data.cards import cards
from amodalbench.errors import BadInput
from amodalbench.scoring.intervals import interval
from amodalbench.scoring.notes import Note, merge
from amodalbench.scoring.scores import by_reason
from amodalbench.store.record import Record, Store
from amodalbench.store.request import Tier
from amodalbench.tables.lookup import Lookup, RunFacts, find_records
from amodalbench.tables.published import published, reference_for, source_of
from amodalbench.tables.spec import Column, Row, TableSpec
from amodalbench.tables.table import Block, Cell, Line, Table


def fill(spec: TableSpec, tier: Tier, store: Store, replan: bool = False, own_added: bool = False) -> Table:
    """`replan` trusts no index. With `own_added`, the added rows take no shipped record."""
    stores = [Store(shipped=False) if own_added and row.added else store for row in spec.rows]
    blocks = []
    for column in spec.columns:
        found = {it: _find_rows(spec, column, tier, it, stores, replan) for it in spec.protocols(tier)}
        standard = found.get("standard", [Lookup([])] * len(spec.rows))
        blocks.append(_block(spec, column, tier, found[spec.protocol(tier)], standard))
    return Table(spec, tier, blocks)


def published_table(spec: TableSpec) -> Table:
    """Return only what the table quotes. No record is read."""
    quoted = {
        (row.name, metric)
        for row in spec.rows
        for metric in spec.metrics
        if any(_quote(spec, row, column, metric) for column in spec.columns)
    }
    if not quoted:
        raise BadInput(f"{spec.name} has no published value to show")
    rows = [row for row in spec.rows if any(row.name == name for name, _ in quoted)]
    metrics = [metric for metric in spec.metrics if any(metric == name for _, name in quoted)]
    spec, nothing = replace(spec, rows=rows, metrics=metrics), [Lookup([])] * len(rows)
    blocks = [_block(spec, column, "paper", nothing, nothing) for column in spec.columns]
    return Table(spec, "paper", blocks, published_only=True)


def lacks_photos(dataset: str, images: str | None, inputs: dict[str, str]) -> bool:
    """Whether the method reads photos, and the test set comes without them. Such a cell is not run."""
    source = Source.parse(dataset)
    if source.kind == "generated" or images:
        return False
    if "rgb" not in inputs and inputs.get("flow") != "estimated":
        return False
    if source.name in cards():  # the card knows even where the files are absent
        return cards()[source.name].splits[source.split].photos is not None
    if not catalog.available(source):
        return False
    truth = catalog.load(source)
    return not any((truth.root / frame.path).is_file() for frame in truth.frames)


def dataset_title(name: str) -> str:
    source = Source.parse(name)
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


def _find_rows(
    spec: TableSpec, column: Column, tier: Tier, protocol: str, stores: list[Store], replan: bool
) -> list[Lookup]:
    rows = []
    for row, store in zip(spec.rows, stores, strict=True):
        request = spec.request(row, column, tier, 0, protocol)
        rows.append(find_records(request, store, use_index=not replan) if request else Lookup([]))
    if _index_is_about_other_data(rows):
        return _find_rows(spec, column, tier, protocol, stores, replan=True)
    return rows


def _index_is_about_other_data(rows: list[Lookup]) -> bool:
    """Whether the files here differ from those behind the records that the index gave."""
    here: dict[str, str] = {}
    for row in rows:
        if row.records and not row.indexed:
            here |= row.records[0].fingerprints
    indexed = (row.records[0].fingerprints for row in rows if row.records and row.indexed)
    return any(here.get(name, key) != key for fingerprints in indexed for name, key in fingerprints.items())


def _block(spec: TableSpec, column: Column, tier: Tier, found: list[Lookup], standard: list[Lookup]) -> Block:
    name = column.dataset(tier)
    own_name = column.name if name == column.official else None
    nature = catalog.nature(Source.parse(name))
    blank = Cell(
        table=spec.name,
        tier=tier,
        dataset=own_name or name,
        measured_on=name,
        generated=nature == "generated",
        data=nature,
        protocol=spec.protocol(tier),
    )
    # A mean of three seeds beside another row's one seed would show a difference that isn't there.
    seeds = min((len(it.records) for it in found if it.records and it.records[0].keys.train), default=1)
    lines = [
        _line(spec, row, column, tier, blank, lookup, usual.records[:seeds], seeds)
        for row, lookup, usual in zip(spec.rows, found, standard, strict=True)
    ]
    return _set_apart_if_altered(Block(column, own_name or dataset_title(name), lines))


def _set_apart_if_altered(block: Block) -> Block:
    """A split that differs much from its card loses its name, and no published value stands beside it."""
    altered = {split for line in block.lines for record in line.records for split in record.shortfall}
    if not altered:
        return block
    test_is_altered = str(Source.parse(block.first.measured_on)) in altered
    for line in block.lines:
        for split, how in (line.records[0].shortfall if line.records else {}).items():
            line.add_note(Note("text", detail=f"This is not {split} as published: it has {how}."))
        for cell in line.cells:
            if test_is_altered:
                cell.dataset = cell.measured_on = f"altered {cell.measured_on}"
                cell.data = "altered"
            if cell.published is not None:
                cell.published, cell.note = None, "Published values are left out beside altered data."
    return block._replace(title=block.first.dataset) if test_is_altered else block


def _line(
    spec: TableSpec,
    row: Row,
    column: Column,
    tier: Tier,
    blank: Cell,
    found: Lookup,
    standard: list[Record],
    seeds: int,
) -> Line:
    facts, records = found.facts or RunFacts(), found.records[:seeds]
    about = facts.about
    inputs = records[0].inputs if records else about.inputs
    reference = reference_for(row.cite, row.method, facts.citation)
    common = replace(
        blank,
        label=row.label(tier, about.title),
        row=row.name,
        inputs=describe_inputs(inputs),
        trained_on=about.trained_on,
        citation=str(reference or ""),
        route=about.route,
        reconstruction=about.reconstruction,
        small=about.small,
        changes=", ".join(f"{key}={value}" for key, value in facts.changes.items()),
        stale=bool(found.stale) and not records,
        shipped=found.shipped,
        problem=found.problem,
    )
    if records:
        common = _with_records(common, records)
    cells = []
    for metric in spec.metrics:
        values, quote = values_of(records, metric), _quote(spec, row, column, metric)
        usual = values_of(standard, metric)
        cell = replace(
            common,
            metric=metric,
            measured=statistics.fmean(values) if values else None,
            standard=statistics.fmean(usual) if usual else None,
            interval=_interval(records, metric) if values else None,
            seed_spread=statistics.stdev(values) if len(values) > 1 else None,
            status="published" if quote and not found.facts else common.status,
            **quote,
        )
        cells.append(cell)
    line = Line(
        row, cells, records, inputs, about.title, reference, found.stale, len(found.records), found.replaced
    )
    notes = merge(note for record in records for note in record.scores.caveats)
    for note in notes:
        if not note.metric or note.metric in spec.metrics:
            line.add_note(note)
    # A named set's unscored annotations are the same for everyone, and belong to its description.
    if records and blank.data == "own" and (unscored := records[0].scores.unscored):
        line.add_note(Note("text", detail=f"Annotations not scored: {by_reason(unscored)}."))
    if reason := row.why_not_run(blank.measured_on, tier):
        line.add_note(Note("text", detail=reason))
    elif not records and lacks_photos(blank.measured_on, column.images_at(tier), inputs):
        line.add_note(Note("text", detail="Needs photos, which the set lacks."))
    return line


def _with_records(cell: Cell, records: list[Record]) -> Cell:
    first = records[0]
    return replace(
        cell,
        status=first.status,
        seeds=len(records),
        trained_on=mark_altered(cell.trained_on, first),
        parameters=first.parameters,
        trained_on_test=first.trained_on_test,
        missing=first.scores.counts.get("missing", 0),
        created=first.created,
    )


def _quote(spec: TableSpec, row: Row, column: Column, metric: str) -> dict[str, Any]:
    """Return a cell's fields about its published value, if it has one."""
    dataset = column.title("paper")
    if row.quoted and metric in row.quoted.values.get(dataset, {}):
        return {
            "published": row.quoted.values[dataset][metric],
            "published_on": dataset,
            "published_protocol": row.quoted.protocol,
            "published_source": row.quoted.source,
            "published_inputs": row.quoted.inputs,
            "note": row.quoted.note,
        }
    if printed := published().get((spec.quotes or "", dataset, row.name, metric)):
        name, paper = source_of(printed.table)
        return {
            "published": printed.value,
            "published_on": dataset,
            "published_protocol": printed.protocol,
            "published_source": f"{name} of {paper.who}",
            "target": printed.target == "yes",
            "note": printed.note,
        }
    return {}


def values_of(records: list[Record], metric: str) -> list[float]:
    return [value for record in records if (value := record.scores.metrics.get(metric)) is not None]


def _interval(records: list[Record], metric: str) -> tuple[float, float] | None:
    """Every record resamples the test set alike, so the replicates of their mean are the mean of theirs."""
    replicates = [record.scores.replicates.get(metric) for record in records]
    return interval(np.array(replicates, float).mean(axis=0)) if all(replicates) else None
