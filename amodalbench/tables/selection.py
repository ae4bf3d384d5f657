"""Choose tables' rows, columns and metrics, and add rows to them."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec.structs import replace

from amodalbench.errors import BadInput
from amodalbench.store.overrides import flat, merge, set_by_both
from amodalbench.store.record import Store
from amodalbench.store.request import Tier
from amodalbench.tables.cells import published_table, score_files_and_fill
from amodalbench.tables.lookup import find_records
from amodalbench.tables.spec import METRICS, Column, Row, TableSpec, Trait, load_table, with_rows
from amodalbench.tables.table import Table


class AddedMethod(NamedTuple):
    method: str
    set: dict[str, Any]  # for this row alone

    def row(self) -> Row:
        changes = ", ".join(f"{key}={value}" for key, value in self.set.items())
        return Row(name=self.method + f" ({changes})" * bool(changes), method=self.method, set=self.set)


class AddedFile(NamedTuple):
    label: str
    dataset: str
    path: str


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Empty `rows`, `datasets` or `metrics` keep the table's."""

    tier: Tier = "mini"
    rows: Sequence[str] = ()
    datasets: Sequence[str] = ()
    metrics: Sequence[str] = ()
    methods: Sequence[AddedMethod] = ()
    files: Sequence[AddedFile] = ()
    set: Mapping[str, Any] = field(default_factory=dict)  # for the rows that read it
    train: str | None = None  # for the rows that name no training set or weights
    traits: Mapping[str, Mapping[str, Trait]] = field(default_factory=dict)  # by row, then column
    remeasure: bool = False  # ignore the shipped records

    def store(self) -> Store:
        return Store(shipped=not self.remeasure)

    def adds(self, row: Row) -> bool:
        """Whether the row was added, or already stood for a method that was."""
        row = replace(row, traits=())
        plain = not (row.train or row.weights or row.settings(self.tier))
        methods = (
            it.row() == row or (plain and not it.set and it.method == row.method) for it in self.methods
        )
        return any(methods) or any(row.name == each.label for each in self.files)


def filled(name: str, chosen: Selection, published: bool = False) -> Table:
    """One table from its records, without training. With `published`, or no row to run, what it quotes."""
    if not published:
        spec = select([name], chosen)[name]
        if any(row.runs for row in spec.rows):
            return score_files_and_fill(spec, chosen.tier, chosen.store())
        return published_table(spec)
    if chosen.methods or chosen.files or chosen.set or chosen.train or chosen.traits:
        raise BadInput("the published table can't be changed; at --tier paper your rows join its columns")
    return published_table(select([name], dataclasses.replace(chosen, tier="paper"))[name])


def select(names: Sequence[str], chosen: Selection) -> dict[str, TableSpec]:
    """The tables by name, narrowed and extended as asked. One that is left with no cell is dropped."""
    specs = {name: load_table(name) for name in names}
    tables, tier = list(specs.values()), chosen.tier
    if chosen.rows:
        rows = [name for spec in tables for names in _names(spec, chosen).values() for name in names]
        _require(chosen.rows, [*rows, *(each.label for each in chosen.files)], "row", tables)
    datasets = [each for spec in tables for each in _columns(spec, tier)]
    for column in (column for spec in tables for column in spec.columns):
        if column.official in chosen.datasets and column.official not in datasets:
            raise BadInput(
                f"{column.official} needs --tier paper; at {tier}, {column.dataset(tier)} stands in for it"
            )
    _require(chosen.datasets, datasets, "dataset", tables)
    _require(chosen.metrics, [each for spec in tables for each in METRICS[spec.task]], "metric", tables)
    narrowed = {name: _narrowed(spec, chosen) for name, spec in specs.items()}
    kept = {name: _extended(spec, chosen) for name, spec in narrowed.items() if spec.columns and spec.metrics}
    if not (kept := {name: spec for name, spec in kept.items() if spec.rows}):
        raise BadInput(f"no cell is left of {', '.join(names)}")
    shown = list(kept.values())
    _require(list(chosen.traits), [row.name for spec in shown for row in spec.rows], "row", shown)
    asked = [name for values in chosen.traits.values() for name in values]
    _require(asked, [name for spec in shown for name in spec.traits], "trait", shown)
    kept = {name: _with_traits(spec, chosen.traits) for name, spec in kept.items()}
    for spec in kept.values():
        _require(spec.metrics, list(METRICS[spec.task]), "metric", [spec])
        for row in spec.rows:
            if both := set_by_both(row.settings(tier), spec.set):
                raise BadInput(
                    f"{spec.name}'s row {row.name!r} is defined by {both[0]}, so --set can't change it"
                )
    for spec in () if chosen.rows or chosen.datasets else kept.values():
        _require_read(flat(spec.set).keys() - flat(chosen.set).keys(), [spec], tier)
    _require_read(set(flat(chosen.set)), list(kept.values()), tier)
    return kept


def _require_read(keys: set[str], tables: list[TableSpec], tier: Tier) -> None:
    """A setting for whole tables must change at least one row."""
    for request in (request for spec in tables for request in spec.requests(tier)):
        if not keys:
            return
        found = find_records(request, Store(), use_index=True)
        if found.problem:  # it is reported with the row, which may be the one that reads them
            return
        keys = keys - set(found.facts.changes if found.facts else ())
    if keys:
        names = ", ".join(spec.name for spec in tables)
        raise BadInput(f"no row of {names} reads {min(keys)}, so setting it changes nothing")


def _names(spec: TableSpec, chosen: Selection) -> dict[str, list[str]]:
    """By row, added ones too: whatever a user may know it by, including its printed label."""
    tier, rows = chosen.tier, [*(each.row() for each in chosen.methods), *spec.rows]
    names = {row.name: [it for it in (row.name, row.method, row.variant(tier).name) if it] for row in rows}
    if set(chosen.rows) <= {name for its in names.values() for name in its}:
        return names  # a title may take the import of its plugin
    for row in (row for row in rows if row.name == row.method):
        requests = (spec.request(row, column, tier, 0, "standard") for column in spec.columns)
        facts = next(
            (
                find_records(request, Store(own=False), use_index=True).facts
                for request in requests
                if request
            ),
            None,
        )
        names[row.name] += [facts.about.title] if facts and facts.about.title else []
    return names


def _columns(spec: TableSpec, tier: Tier) -> dict[str, Column]:
    """By the names that choose them. Naming the official set of a sample puts it in the sample's place."""
    official = {it.official: replace(it, sample=None, generated=None) for it in spec.columns if it.sample}
    return official | {name: it for it in spec.columns for name in (it.title(tier), it.dataset(tier))}


def _narrowed(spec: TableSpec, chosen: Selection) -> TableSpec:
    rows, columns, metrics = spec.rows, spec.columns, spec.metrics
    if chosen.rows:
        names = _names(spec, chosen)
        rows = [row for row in rows if set(names[row.name]) & set(chosen.rows)]
    if chosen.datasets:
        known = _columns(spec, chosen.tier)
        columns = list(dict.fromkeys(known[each] for each in chosen.datasets if each in known))
    if chosen.metrics:
        metrics = [each for each in chosen.metrics if each in METRICS[spec.task]]
    return replace(
        spec,
        rows=rows,
        columns=columns,
        metrics=list(dict.fromkeys(metrics)),
        set=merge(spec.set, chosen.set),
        train=chosen.train or spec.train,
    )


def _extended(spec: TableSpec, chosen: Selection) -> TableSpec:
    tier = chosen.tier
    # A column's title names the official dataset, so it can't label predictions for the stand-in.
    datasets = {it.dataset(tier): it.dataset(tier) for it in spec.columns}
    datasets |= {it.title(tier): it.official for it in spec.columns if it.dataset(tier) == it.official}
    _require([each.dataset for each in chosen.files], list(datasets), "dataset", [spec])
    for each in chosen.methods:
        if not any(map(Selection(tier=tier, methods=[each]).adds, spec.rows)):
            spec = with_rows(spec, [each.row()])
    files: dict[str, dict[str, str]] = {}
    for label, dataset, path in chosen.files:
        files.setdefault(label, {})[datasets[dataset]] = path
    return with_rows(spec, [Row(name=label, predictions=paths) for label, paths in files.items()])


def _with_traits(spec: TableSpec, traits: Mapping[str, Mapping[str, Trait]]) -> TableSpec:
    def given(row: Row) -> Row:
        values = (traits[row.name].get(name, spec.trait(row, name)) for name in spec.traits)
        return replace(row, traits=tuple(values))

    return replace(spec, rows=[given(row) if row.name in traits else row for row in spec.rows])


def _require(asked: Sequence[str], known: list[str], kind: str, tables: list[TableSpec]) -> None:
    if unknown := [each for each in asked if each not in known]:
        who, has = (
            (f"{tables[0].name} has", "it has") if len(tables) == 1 else ("the tables have", "they have")
        )
        raise BadInput(f"{who} no {kind} {unknown[0]!r}; {has}: {', '.join(dict.fromkeys(known)) or 'none'}")
