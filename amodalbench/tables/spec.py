"""Table files: which runs a table consists of, and what its paper published."""

import csv
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal

import msgspec

from amodalbench.errors import BadInput
from amodalbench.files import configs_dir, read_yaml
from amodalbench.records.overrides import merge, set_by_both
from amodalbench.records.request import TIERS, Request, Tier
from amodalbench.settings import Section


class Published(msgspec.Struct, frozen=True):
    table: str
    dataset: str
    row: str
    metric: str
    value: float
    protocol: str
    target: Literal["yes", "no"]  # whether it is fit to be a regression target
    note: str


class Column(Section, frozen=True, kw_only=True):
    official: str  # the dataset at `paper`
    generated: str | None = None  # its stand-in at the other tiers; None keeps `official`
    name: str | None = None  # as published.csv spells it

    def dataset(self, tier: Tier) -> str:
        return self.generated if tier != "paper" and self.generated else self.official

    def title(self, tier: Tier) -> str:
        return self.name or self.dataset(tier)


class Variant(Section, frozen=True, kw_only=True):
    name: str | None = None
    set: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies empty defaults


class Row(Section, frozen=True, kw_only=True):
    name: str
    method: str | None = None  # None, with no `predictions`: a row that is only quoted
    set: dict[str, Any] = {}  # noqa: RUF012
    train: Column | None = None  # None: each column's own training split
    paper: Variant = Variant()  # what differs at `paper`
    generated: Variant = Variant()  # and at the other tiers
    predictions: dict[str, str] = {}  # noqa: RUF012 - files by dataset, to score instead of a method

    def variant(self, tier: Tier) -> Variant:
        return self.paper if tier == "paper" else self.generated

    def settings(self, tier: Tier) -> dict[str, Any]:
        return merge(self.set, self.variant(tier).set)


class TableSpec(Section, frozen=True, kw_only=True):
    name: str = ""
    title: str
    quotes: str | None = None  # the table of published.csv whose values and protocol it takes
    task: Literal["completion", "detection"]
    metrics: list[str]
    columns: list[Column]
    rows: list[Row] = []  # noqa: RUF012
    set: dict[str, Any] = {}  # noqa: RUF012 - for every row
    every_method: bool = False  # add a row per installed method, ranked within groups of equal inputs
    notes: list[str] = []  # noqa: RUF012
    mini_notes: list[str] = []  # noqa: RUF012

    @property
    def changes(self) -> str:
        return ", ".join(f"{key}={value}" for key, value in self.set.items())

    def protocol(self, tier: Tier) -> str:
        """A published value is compared under its own protocol; everything else is `standard`."""
        quoted = (each.protocol for each in published().values() if each.table == self.quotes)
        return next(quoted, "standard") if tier == "paper" else "standard"

    def request(self, row: Row, column: Column, tier: Tier, seed: int, protocol: str) -> Request | None:
        test = column.dataset(tier)
        if row.method is None and test not in row.predictions:
            return None
        return Request(
            method=row.method or row.name,
            test=test,
            tier=tier,
            task=self.task,
            train=row.train.dataset(tier) if row.train else None,
            seed=seed,
            overrides=row.settings(tier),
            shared=self.set,
            protocol=protocol,
            predictions=row.predictions.get(test),
        )

    def requests(self, tier: Tier, seeds: int = 1) -> Iterator[Request]:
        for seed in range(seeds):
            for column in self.columns:
                for row in self.rows:
                    for protocol in dict.fromkeys([self.protocol(tier), "standard"]):
                        if request := self.request(row, column, tier, seed, protocol):
                            yield request


def table_names() -> list[str]:
    return sorted(path.stem for path in (configs_dir() / "tables").glob("*.yaml"))


def load_table(name: str) -> TableSpec:
    """A known table, or the path of a table file."""
    path = configs_dir() / "tables" / f"{name}.yaml" if name in table_names() else Path(name)
    if not path.is_file():
        raise BadInput(f"{name} is not a file or a known table ({', '.join(table_names())})")
    try:
        spec = msgspec.convert({**read_yaml(path), "name": path.stem}, TableSpec)
    except msgspec.ValidationError as error:
        raise BadInput(f"{path}: {error}") from error
    if problem := next(_ambiguities(spec), None):
        raise BadInput(f"{path}: {problem}")
    if spec.every_method:
        from amodalbench.plugins.registry import method_names  # only these tables need torch to be listed

        spec = with_rows(spec, [Row(name=method, method=method) for method in method_names()])
    return spec


def _ambiguities(spec: TableSpec) -> Iterator[str]:
    """Whatever would make a cell show something other than the file seems to say."""
    if spec.quotes and spec.quotes not in (known := sorted({table for table, *_ in published()})):
        yield f"`quotes` is {spec.quotes!r}; choose from {', '.join(known)}"
    if name := _repeated([row.name for row in spec.rows]):
        yield f"two rows are named {name!r}"
    for tier in TIERS:
        if name := _repeated([column.title(tier) for column in spec.columns]):
            yield f"two columns are named {name!r}; give each a `name` of its own"
    datasets = dict.fromkeys(column.dataset(tier) for column in spec.columns for tier in TIERS)
    for row in spec.rows:
        if row.predictions and (row.method or row.train or any(map(row.settings, TIERS))):
            yield f"the row {row.name!r} scores `predictions`, so it can't have `method`, `train` or `set`"
        for name in row.predictions.keys() - datasets.keys():
            yield f"the row {row.name!r} has predictions for {name!r}; the datasets are {', '.join(datasets)}"
        for key in (key for tier in TIERS for key in set_by_both(row.settings(tier), spec.set)):
            yield f"the row {row.name!r} is defined by {key}, so the table's `set` can't change it"


def _repeated(names: list[str]) -> str | None:
    return next((name for name in names if names.count(name) > 1), None)


def with_rows(spec: TableSpec, rows: list[Row]) -> TableSpec:
    """Add rows. One that is there already is left as it is."""
    added = [*spec.rows, *(row for row in rows if row not in spec.rows)]
    if repeated := _repeated([row.name for row in added]):
        raise BadInput(f"{spec.name} would have two rows named {repeated!r}")
    return msgspec.structs.replace(spec, rows=added)


@cache
def published() -> dict[tuple[str, str, str, str], Published]:
    """By table, dataset, row and metric."""
    with (configs_dir() / "published.csv").open(newline="", encoding="utf-8") as file:
        values = msgspec.convert(list(csv.DictReader(file)), list[Published], strict=False)
    return {(each.table, each.dataset, each.row, each.metric): each for each in values}
