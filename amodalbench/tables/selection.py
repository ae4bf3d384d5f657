"""Choose tables' rows, columns and metrics, and add rows to them."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from msgspec.structs import replace

from amodalbench.errors import BadInput
from amodalbench.scoring import TASKS
from amodalbench.store.record import Store
from amodalbench.store.request import Tier, flat, merge, set_by_both
from amodalbench.tables.cells import Table, fill, published_table
from amodalbench.tables.lookup import find_records
from amodalbench.tables.spec import Column, Row, TableSpec, Trait, expand, load_table, repeated


class AddedMethod(NamedTuple):
    method: str
    set: dict[str, Any]  # for this row alone

    def row(self) -> Row:
        changes = ", ".join(f"{key}={value}" for key, value in self.set.items())
        name = f"{self.method} ({changes})" if changes else self.method
        return Row(name=name, method=self.method, set=self.set, added=True, new=True)

    def is_row(self, row: Row, tier: Tier) -> bool:
        """Whether a row of the table already runs just this."""
        same_settings = flat(row.settings(tier)) == flat(self.set)
        return row.method == self.method and same_settings and not (row.train or row.weights)


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Empty `rows`, `datasets` or `metrics` keep the table's."""

    tier: Tier = "mini"
    rows: Sequence[str] = ()
    datasets: Sequence[str] = ()
    metrics: Sequence[str] = ()
    methods: Sequence[AddedMethod] = ()
    files: Sequence[tuple[str, str, str]] = ()  # each a label, a dataset and a path
    set: Mapping[str, Any] = field(default_factory=dict)  # for the rows that read it
    train: str | None = None  # for the rows that name no training set or weights
    traits: Mapping[str, Mapping[str, Trait]] = field(default_factory=dict)  # by row, then column
    remeasure: bool = False  # ignore the shipped records

    def store(self) -> Store:
        return Store(shipped=not self.remeasure)

    @property
    def keeps_shipped(self) -> bool:
        """Whether the table's own rows only serve as rivals of added ones."""
        return bool(self.methods or self.files) and not self.remeasure


def filled(name: str, chosen: Selection, published: bool = False) -> list[Table]:
    """Fill the tables of that name from their records. One with no row to run shows what it quotes."""
    if published:
        if chosen.methods or chosen.files or chosen.set or chosen.train or chosen.traits:
            raise BadInput("the published table can't be changed; at --tier paper your rows join its columns")
        return list(map(published_table, select([name], dataclasses.replace(chosen, tier="paper")).values()))
    return [
        score_files_and_fill(spec, chosen) if any(row.runs for row in spec.rows) else published_table(spec)
        for spec in select([name], chosen).values()
    ]


def score_files_and_fill(spec: TableSpec, chosen: Selection) -> Table:
    """Rows that are predictions files need no training, so commands that never train can score them."""
    for request in spec.requests(chosen.tier):
        if request.predictions:
            from amodalbench.runs.measure import measure
            from amodalbench.runs.plan import make_plan

            measure(make_plan(request), chosen.store())
    return fill(spec, chosen.tier, chosen.store())


def select(names: Sequence[str], chosen: Selection) -> dict[str, TableSpec]:
    """Return the tables by name, narrowed and extended as asked. One that is left with no cell is dropped."""
    loaded = {name: load_table(name) for name in expand(names)}
    whole = {name: replace(spec, columns=spec.columns_at(chosen.tier)) for name, spec in loaded.items()}
    _require_known(chosen, list(whole.values()))
    kept = {name: spec for name, each in whole.items() if (spec := _as_chosen(each, chosen))}
    if not (shown := list(kept.values())):
        raise BadInput(f"no cell is left of {', '.join(names)}")
    _require("row", chosen.traits, shown, lambda spec: [row.name for row in spec.rows])
    _require("trait", chain(*chosen.traits.values()), shown, lambda spec: spec.traits)
    if not chosen.rows and not chosen.datasets:
        for spec in shown:
            _require_read(flat(spec.set).keys() - flat(chosen.set).keys(), [spec], chosen.tier)
    _require_read(set(flat(chosen.set)), shown, chosen.tier)
    return kept


def _require_known(chosen: Selection, tables: list[TableSpec]) -> None:
    """Refuse a row, dataset or metric that none of the tables has."""
    tier, labels = chosen.tier, [label for label, _, _ in chosen.files]
    _require("row", chosen.rows, tables, lambda spec: chain(*_names(spec, chosen).values(), labels))
    unknown = set(chosen.datasets).difference(*(_columns(spec, tier) for spec in tables))
    for it in (column for spec in tables for column in spec.columns):
        if it.official in unknown:
            raise BadInput(f"{it.official} needs --tier paper; at {tier}, {it.dataset(tier)} stands in")
    _require("dataset", chosen.datasets, tables, lambda spec: _columns(spec, tier))
    _require("metric", chosen.metrics, tables, lambda spec: TASKS[spec.task].metrics)


def _require_read(keys: set[str], tables: list[TableSpec], tier: Tier) -> None:
    """A setting for whole tables must change at least one row."""
    for request in (request for spec in tables for request in spec.requests(tier)):
        if not keys:
            return
        found = find_records(request, Store(), use_index=True)
        if found.problem:  # it is reported with the row, which may be the one that reads them
            return
        keys = keys - found.facts.changes.keys()
    if keys:
        names = ", ".join(spec.name for spec in tables)
        raise BadInput(f"no row of {names} reads {min(keys)}, so setting it changes nothing")


def _names(spec: TableSpec, chosen: Selection) -> dict[str, list[str]]:
    """Return the names that a user may know each row by, including its printed label."""
    tier, rows = chosen.tier, [*(each.row() for each in chosen.methods), *spec.rows]
    names = {row.name: [it for it in (row.name, row.method, row.variant(tier).name) if it] for row in rows}
    if set(chosen.rows) <= {name for its in names.values() for name in its}:
        return names  # a title may take the import of its plugin
    for row in (row for row in rows if row.name == row.method):
        if request := next(replace(spec, rows=[row]).requests(tier), None):
            facts = find_records(request, Store(own=False), use_index=True).facts
            names[row.name].append(row.label(tier, facts.about.title))
    return names


def _columns(spec: TableSpec, tier: Tier) -> dict[str, Column]:
    """Return the columns by the names that choose them. Naming an official set replaces its sample."""
    sampled = (it for it in spec.columns if it.sample and it.official)
    official = {it.official: replace(it, sample=None, generated=None) for it in sampled}
    return official | {name: it for it in spec.columns for name in (it.title(tier), it.dataset(tier))}


def _as_chosen(spec: TableSpec, chosen: Selection) -> TableSpec | None:
    """Return None if no cell is left."""
    names, known, tier = _names(spec, chosen), _columns(spec, chosen.tier), chosen.tier
    rows = [row for row in spec.rows if not chosen.rows or set(names[row.name]) & set(chosen.rows)]
    columns = [known[each] for each in chosen.datasets if each in known] if chosen.datasets else spec.columns
    metrics = [each for each in chosen.metrics or spec.metrics if each in TASKS[spec.task].metrics]
    if not columns or not metrics:
        return None
    spec = replace(
        spec,
        columns=list(dict.fromkeys(columns)),
        metrics=list(dict.fromkeys(metrics)),
        set=merge(spec.set, chosen.set),
        train=chosen.train or spec.train,
    )
    for each in chosen.methods:
        if not any(each.is_row(row, tier) for row in rows):
            rows.append(each.row())
        rows = [replace(row, added=True) if each.is_row(row, tier) else row for row in rows]
    rows += _file_rows(spec, chosen)
    if name := repeated([row.name for row in rows]):
        raise BadInput(f"{spec.name} would have two rows named {name!r}")
    for at, row in enumerate(rows):
        if both := set_by_both(row.settings(tier), spec.set):
            raise BadInput(f"{spec.name}'s row {row.name!r} is defined by {both[0]}; --set can't change it")
        if given := chosen.traits.get(row.name):
            rows[at] = replace(row, traits=tuple(given.get(it, spec.trait(row, it)) for it in spec.traits))
    return replace(spec, rows=rows) if rows else None


def _file_rows(spec: TableSpec, chosen: Selection) -> list[Row]:
    datasets = {
        name: column.dataset(chosen.tier)
        for column in spec.columns
        for name in filter(None, [column.dataset(chosen.tier), column.official_name(chosen.tier)])
    }
    _require("dataset", [dataset for _, dataset, _ in chosen.files], [spec], lambda _: datasets)
    files: dict[str, dict[str, str]] = {}
    for label, dataset, path in chosen.files:
        if files.setdefault(label, {}).setdefault(datasets[dataset], path) != path:
            raise BadInput(f"{label!r} is given two files for {dataset}; give each a label of its own")
    return [Row(name=label, predictions=paths, added=True) for label, paths in files.items()]


def _require(
    kind: str, asked: Iterable[str], tables: list[TableSpec], names_in: Callable[[TableSpec], Iterable[str]]
) -> None:
    known = dict.fromkeys(name for spec in tables for name in names_in(spec))
    if unknown := [each for each in asked if each not in known]:
        who, has = ("the tables have", "they have") if tables[1:] else (f"{tables[0].name} has", "it has")
        raise BadInput(f"{who} no {kind} {unknown[0]!r}; {has}: {', '.join(known) or 'none'}")
