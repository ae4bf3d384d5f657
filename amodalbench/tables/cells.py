"""Fill a table's cells from the records that are current."""

import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec.structs import replace

from amodalbench import catalog
from amodalbench.errors import BadInput
from amodalbench.scoring.intervals import interval
from amodalbench.scoring.scores import by_reason
from amodalbench.store.record import Record, Store
from amodalbench.store.request import Tier
from amodalbench.tables.lookup import Lookup, RunFacts, find_records
from amodalbench.tables.published import published
from amodalbench.tables.references import reference_for, source_of
from amodalbench.tables.spec import METRICS, Column, Row, TableSpec
from amodalbench.tables.table import Block, Cell, Line, Table

ALTERED = "altered "  # before the name of a split that differs much from its card


def score_files_and_fill(spec: TableSpec, tier: Tier, store: Store) -> Table:
    """Rows that are predictions files need no training, so commands that never train can score them."""
    for request in spec.requests(tier):
        if request.predictions:
            from amodalbench.runs.measure import measure
            from amodalbench.runs.plan import make_plan

            measure(make_plan(request), store)
    return fill(spec, tier, store)


def fill(
    spec: TableSpec,
    tier: Tier,
    store: Store,
    replan: bool = False,
    own_only: Callable[[Row], bool] | None = None,
) -> Table:
    """`replan` trusts no index. The rows that `own_only` picks take no shipped record."""
    stores = [Store(shipped=False) if own_only and own_only(row) else store for row in spec.rows]
    blocks = []
    for column in spec.columns:
        found = standard = _look_up_rows(spec, column, tier, spec.protocol(tier), stores, replan)
        if spec.protocol(tier) != "standard":
            standard = _look_up_rows(spec, column, tier, "standard", stores, replan)
        blocks.append(_block(spec, column, tier, found, standard))
    return Table(spec, tier, blocks)


def published_table(spec: TableSpec) -> Table:
    """Only what is quoted. It reads no record."""

    def quoted(row: Row, column: Column, metric: str) -> bool:
        return bool(_quote(spec, row, column, metric))

    rows = [
        row for row in spec.rows if any(quoted(row, it, name) for it in spec.columns for name in spec.metrics)
    ]
    metrics = [
        name for name in spec.metrics if any(quoted(row, it, name) for it in spec.columns for row in rows)
    ]
    if not rows:
        raise BadInput(f"{spec.name} has no published value to show")
    spec, nothing = replace(spec, rows=rows, metrics=metrics), [Lookup([])] * len(rows)
    blocks = [_block(spec, column, "paper", nothing, nothing) for column in spec.columns]
    return Table(spec, "paper", blocks, published_only=True)


def _look_up_rows(
    spec: TableSpec, column: Column, tier: Tier, protocol: str, stores: list[Store], replan: bool
) -> list[Lookup]:
    requests = [spec.request(row, column, tier, 0, protocol) for row in spec.rows]
    rows = [
        find_records(it, store, not replan) if it else Lookup([])
        for it, store in zip(requests, stores, strict=True)
    ]
    if not replan and _on_other_data(rows):
        return _look_up_rows(spec, column, tier, protocol, stores, replan=True)
    # A mean of three seeds beside another row's one would show a difference that isn't there.
    seeds = min((len(it.records) for it in rows if it.records and it.records[0].keys.train), default=1)
    return [found._replace(records=found.records[:seeds]) for found in rows]


def _on_other_data(rows: list[Lookup]) -> bool:
    """Whether the files here differ from those behind the records that the index gave."""
    sides = [(not it.indexed, it.records[0].fingerprints) for it in rows if it.records]
    here = {name: key for checked, keys in sides if checked for name, key in keys.items()}
    return any(
        here.get(name, key) != key for checked, keys in sides if not checked for name, key in keys.items()
    )


def _block(spec: TableSpec, column: Column, tier: Tier, found: list[Lookup], standard: list[Lookup]) -> Block:
    name = column.dataset(tier)
    nature = catalog.nature(catalog.Source.parse(name))
    blank = Cell(
        table=spec.name,
        tier=tier,
        dataset=column.title(tier) if name == column.official else name,
        measured_on=name,
        generated=nature == "generated",
        data=nature,
        protocol=spec.protocol(tier),
        label="",
        row="",
        metric="",
    )
    rows = zip(spec.rows, found, standard, strict=True)
    block = Block(column, [_line(spec, row, column, tier, blank, *both) for row, *both in rows])
    _set_apart_if_altered(block, catalog.Source.parse(name))
    return block


def _set_apart_if_altered(block: Block, test: catalog.Source) -> None:
    """A split that differs much from its card loses its name, and no published value stands beside it."""
    altered = {split for line in block.lines for record in line.records for split in record.shortfall}
    for line in block.lines if altered else ():
        own = {split: how for record in line.records for split, how in record.shortfall.items()}
        for cell in line.cells:
            if str(test) in altered:
                cell.dataset = cell.measured_on = ALTERED + cell.measured_on
                cell.data = "altered"
            cell.trained_on = trained_on_altered(cell.trained_on, own)
            notes = (f"This is not {split} as published: it has {how}." for split, how in own.items())
            cell.notes = list(dict.fromkeys([*cell.notes, *notes]))
            if cell.published is not None:
                cell.published, cell.note = None, "Published values are left out beside altered data."


def trained_on_altered(trained_on: str, shortfall: dict[str, str]) -> str:
    return " + ".join(
        ALTERED * bool({it, f"{it}:train"} & set(shortfall)) + it for it in trained_on.split(" + ")
    )


def _line(
    spec: TableSpec, row: Row, column: Column, tier: Tier, blank: Cell, found: Lookup, standard: Lookup
) -> Line:
    facts, records = found.facts or RunFacts(), found.records
    about = facts.about
    reference = reference_for(row.cite, row.method, facts.citation)
    label = row.variant(tier).name or row.name
    if row.method and about.title and label.partition(" (")[0] == row.method:
        label = about.title + label.removeprefix(row.method)
    skipped = row.skip.get(dataset := column.dataset(tier))
    if row.predictions and dataset not in row.predictions:
        skipped = skipped or "No predictions file was given for this set."
    common = replace(
        blank,
        label=label,
        row=row.name,
        inputs=describe_inputs(about.inputs),
        trained_on=about.trained_on,
        citation=str(reference or ""),
        route=about.route,
        reconstruction=about.reconstruction,
        changes=", ".join(f"{key}={value}" for key, value in facts.changes.items()),
        stale=bool(found.stale) and not records,
        notes=[skipped] if skipped else [],
        problem=found.problem,
    )
    if records:
        common = replace(common, shipped=found.shipped, **_recorded(records, spec))
        # In generated scenes these are the fully hidden objects, which every protocol describes.
        if (unscored := records[0].scores.unscored) and not blank.generated:
            if row.method:  # it completes exactly those, so the evaluator's count of them adds nothing
                caveats = (note for record in records for note in record.scores.caveats)
                idle = {str(note) for note in caveats if note.kind == "unscored completions"}
                common.notes = [note for note in common.notes if note not in idle]
            common.notes.append(f"Annotations not scored: {by_reason(unscored)}.")
    cells = []
    for metric in spec.metrics:
        values, usual = _values(records, metric), _values(standard.records, metric)
        quote = _quote(spec, row, column, metric)
        cells.append(
            replace(
                common,
                metric=metric,
                measured=statistics.fmean(values) if values else None,
                standard=statistics.fmean(usual) if usual else None,
                interval=_interval(records, metric) if values else None,
                seed_spread=statistics.stdev(values) if len(values) > 1 else None,
                status="published" if quote and not found.facts else common.status,
                **quote,
            )
        )
    return Line(row, cells, records, about.title, reference, found.stale, found.replaced)


def _recorded(records: list[Record], spec: TableSpec) -> dict[str, Any]:
    first, hidden = records[0], set(METRICS[spec.task]) - set(spec.metrics)
    notes = dict.fromkeys(note for record in records for note in record.scores.caveats)
    return {
        "status": first.status,
        "seeds": len(records),
        "inputs": describe_inputs(first.inputs),
        "parameters": first.parameters,
        "small": first.small,
        "trained_on_test": first.trained_on_test,
        "missing": first.scores.counts.get("missing", 0),
        "created": first.created,
        "notes": [str(note) for note in notes if note.metric not in hidden],
    }


def _quote(spec: TableSpec, row: Row, column: Column, metric: str) -> dict[str, Any]:
    """A cell's fields about its published value, if it has one."""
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
        return {
            "published": printed.value,
            "published_on": dataset,
            "published_protocol": printed.protocol,
            "published_source": source_of(printed.table)[0],
            "target": printed.target == "yes",
            "note": printed.note,
        }
    return {}


def describe_inputs(inputs: dict[str, str]) -> str:
    """For example "RGB, true visible box, estimated flow".

    A box is not named beside its mask. It tells no more, and would part rows that are given the same.
    """
    unnamed = ["rgb", *["visible_box"] * (inputs.get("visible_box") == inputs.get("visible_mask"))]
    words = [
        f"{origin} {name.replace('_', ' ')}".strip() for name, origin in inputs.items() if name not in unnamed
    ]
    return ", ".join(["RGB"] * ("rgb" in inputs) + words)


def _values(records: list[Record], metric: str) -> list[float]:
    values = (record.scores.metrics.get(metric) for record in records)
    return [value for value in values if value is not None]


def _interval(records: list[Record], metric: str) -> tuple[float, float] | None:
    """Of the mean over seeds: every record resamples the test set alike, so replicates average."""
    replicates = [record.scores.replicates.get(metric) for record in records]
    return interval(np.array(replicates, float).mean(axis=0)) if all(replicates) else None
