"""Choose tables' rows, columns and metrics, and add rows to them."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec.structs import replace

from amodalbench.errors import BadInput
from amodalbench.scoring import TASKS
from amodalbench.store.overrides import flat, merge, set_by_both
from amodalbench.store.record import Store
from amodalbench.store.request import Tier
from amodalbench.tables.cells import fill, published_table
from amodalbench.tables.lookup import find_records
from amodalbench.tables.spec import Column, Row, TableSpec, Trait, expand, load_table, repeated
from amodalbench.tables.table import Table


class AddedMethod(NamedTuple):
    method: str
    set: dict[str, Any]  # for this row alone

    def row(self) -> Row:
        changes = ", ".join(f"{key}={value}" for key, value in self.set.items())
        name = f"{self.method} ({changes})" if changes else self.method
        return Row(name=name, method=self.method, set=self.set, added=True)

    def is_row(self, row: Row, tier: Tier) -> bool:
        """Whether a row of the table already runs just this."""
        same_settings = flat(row.settings(tier)) == flat(self.set)
        return row.method == self.method and same_settings and not (row.train or row.weights)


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
    specs = {name: load_table(name) for name in expand(names)}
    _require_known(chosen, list(specs.values()))
    kept = {}
    for name, whole in specs.items():
        spec = _narrowed(whole, chosen)
        if spec.columns and spec.metrics and (spec := _extended(spec, chosen)).rows:
            kept[name] = spec
    if not kept:
        raise BadInput(f"no cell is left of {', '.join(names)}")
    shown = list(kept.values())
    _require(list(chosen.traits), [row.name for spec in shown for row in spec.rows], "row", shown)
    asked = [name for values in chosen.traits.values() for name in values]
    _require(asked, [name for spec in shown for name in spec.traits], "trait", shown)
    for spec in shown:
        _require(spec.metrics, TASKS[spec.task].metrics, "metric", [spec])
        for row in spec.rows:
            if both := set_by_both(row.settings(chosen.tier), spec.set):
                raise BadInput(
                    f"{spec.name}'s row {row.name!r} is defined by {both[0]}, so --set can't change it"
                )
        if not chosen.rows and not chosen.datasets:
            _require_read(flat(spec.set).keys() - flat(chosen.set).keys(), [spec], chosen.tier)
    _require_read(set(flat(chosen.set)), shown, chosen.tier)
    return {name: _with_traits(spec, chosen.traits) for name, spec in kept.items()}


def _require_known(chosen: Selection, tables: list[TableSpec]) -> None:
    """Refuse a row, dataset or metric that none of the tables has."""
    if chosen.rows:
        rows = [name for spec in tables for names in _names(spec, chosen).values() for name in names]
        _require(chosen.rows, [*rows, *(each.label for each in chosen.files)], "row", tables)
    tier = chosen.tier
    datasets = [each for spec in tables for each in _columns(spec, tier)]
    for column in (column for spec in tables for column in spec.columns):
        if column.official in chosen.datasets and column.official not in datasets:
            raise BadInput(
                f"{column.official} needs --tier paper; at {tier}, {column.dataset(tier)} stands in for it"
            )
    _require(chosen.datasets, datasets, "dataset", tables)
    _require(chosen.metrics, [each for spec in tables for each in TASKS[spec.task].metrics], "metric", tables)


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
    """Return the names that a user may know each row by, including its printed label."""
    tier, rows = chosen.tier, [*(each.row() for each in chosen.methods), *spec.rows]
    names = {row.name: [it for it in (row.name, row.method, row.variant(tier).name) if it] for row in rows}
    if set(chosen.rows) <= {name for its in names.values() for name in its}:
        return names  # a title may take the import of its plugin
    for row in (row for row in rows if row.name == row.method):
        if request := spec.request(row, spec.columns[0], tier, 0, spec.protocol(tier)):
            facts = find_records(request, Store(own=False), use_index=True).facts
            names[row.name].append(row.label(tier, facts.about.title if facts else ""))
    return names


def _columns(spec: TableSpec, tier: Tier) -> dict[str, Column]:
    """Return the columns by the names that choose them. Naming an official set replaces its sample."""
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
        metrics = [each for each in chosen.metrics if each in TASKS[spec.task].metrics]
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
    rows = list(spec.rows)
    for each in chosen.methods:
        same = [at for at, row in enumerate(rows) if each.is_row(row, tier)]
        for at in same:
            rows[at] = replace(rows[at], added=True)
        if not same:
            rows.append(each.row())
    files: dict[str, dict[str, str]] = {}
    for label, dataset, path in chosen.files:
        files.setdefault(label, {})[datasets[dataset]] = path
    rows += [Row(name=label, predictions=paths, added=True) for label, paths in files.items()]
    if name := repeated([row.name for row in rows]):
        raise BadInput(f"{spec.name} would have two rows named {name!r}")
    return replace(spec, rows=rows)


def _with_traits(spec: TableSpec, traits: Mapping[str, Mapping[str, Trait]]) -> TableSpec:
    def given(row: Row) -> Row:
        values = (traits[row.name].get(name, spec.trait(row, name)) for name in spec.traits)
        return replace(row, traits=tuple(values))

    return replace(spec, rows=[given(row) if row.name in traits else row for row in spec.rows])


def _require(asked: Sequence[str], known: Sequence[str], kind: str, tables: list[TableSpec]) -> None:
    if unknown := [each for each in asked if each not in known]:
        who, has = "the tables have", "they have"
        if len(tables) == 1:
            who, has = f"{tables[0].name} has", "it has"
        raise BadInput(f"{who} no {kind} {unknown[0]!r}; {has}: {', '.join(dict.fromkeys(known)) or 'none'}")
