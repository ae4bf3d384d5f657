"""Read table files, which say what runs a table consists of and what it quotes."""

import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import entry_points
from itertools import product
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import field
from msgspec.structs import replace

from amodalbench import catalog
from amodalbench.errors import BadInput
from amodalbench.files import configs_dir, data_dir, read_yaml
from amodalbench.scoring import TASKS, Task
from amodalbench.scoring.notes import Note
from amodalbench.scoring.protocols import PROTOCOLS
from amodalbench.settings import Section
from amodalbench.store.request import TIERS, Request, Tier, merge, set_by_both
from amodalbench.tables.published import protocols


class Column(Section, frozen=True, kw_only=True):
    official: str = ""  # the dataset at `paper`, and wherever nothing stands in for it
    generated: str | None = None  # its stand-in at the other tiers
    sample: str | None = None  # real data, which `mini` prefers to `generated`
    name: str | None = None  # the name of `official`, as the quoted values spell it
    images: str | None = None  # the folder of `official`'s images, if they are not in their usual place

    def dataset(self, tier: Tier) -> str:
        """Return an empty text at `paper` if there is no official set."""
        stand_in = (tier == "mini" and self.sample) or self.generated or self.sample
        return stand_in if stand_in and tier != "paper" else self.official

    def title(self, tier: Tier) -> str:
        """Return the name by which `--dataset` and quoted values know the column."""
        return self.name or self.dataset(tier)

    def official_name(self, tier: Tier) -> str | None:
        """A stand-in never bears it."""
        return self.name if self.dataset(tier) == self.official else None

    def images_at(self, tier: Tier) -> str | None:
        return self.images if self.dataset(tier) == self.official else None


class TierChanges(Section, frozen=True, kw_only=True):
    name: str | None = None
    set: dict[str, Any] = field(default_factory=dict)


class Quoted(Section, frozen=True, kw_only=True):
    """A row's values as another paper gives them."""

    source: str
    protocol: str
    inputs: str
    values: dict[str, dict[str, float]]  # by column's name, then metric
    note: str = ""


Trait = bool | int | float | str
"""A value in one of the paper's own columns. An empty text is none."""


class Row(Section, frozen=True, kw_only=True):
    name: str
    method: str | None = None  # None, with no `predictions`: a row that is only quoted
    set: dict[str, Any] = field(default_factory=dict)
    train: Column | str | None = None  # None: the table's, else each column's own training split
    weights: str | dict[str, str] | None = None  # a file, or files by dataset, instead of training
    download: str | None = None  # what `data download` calls its `weights`, which then lie in the data folder
    paper: TierChanges = TierChanges()  # what differs at `paper`
    generated: TierChanges = TierChanges()  # and at the other tiers
    predictions: dict[str, str] = field(default_factory=dict)  # by dataset, to score instead of a method
    skip: dict[str, str] = field(default_factory=dict)  # datasets that it can't run on, with the reason
    quoted: Quoted | None = None
    cite: str | None = None  # a key of references.yaml, or plain words; None: its method's paper
    traits: tuple[Trait, ...] = ()  # its values under the table's `traits`
    about: str = ""  # a sentence for the report's definitions, on a row that is a variant of its method
    added: bool = False  # the user's own row, which is printed last
    new: bool = False  # an added row that the file does not have

    @property
    def runs(self) -> bool:
        """Whether it has something to measure. A row that is only quoted has not."""
        return bool(self.method or self.predictions)

    def variant(self, tier: Tier) -> TierChanges:
        return self.paper if tier == "paper" else self.generated

    def label(self, tier: Tier, method_title: str) -> str:
        """Return the printed name. A row that is named after its method takes the method's title."""
        name = self.variant(tier).name or self.name
        if self.method and method_title and (name == self.method or name.startswith(f"{self.method} (")):
            return method_title + name.removeprefix(self.method)
        return name

    def weights_for(self, dataset: str) -> str | None:
        file = self.weights.get(dataset) if isinstance(self.weights, dict) else self.weights
        return str(data_dir() / file) if file and self.download else file

    def why_not_run(self, dataset: str, tier: Tier) -> Note | str:
        """Return an empty text if nothing that the table file says keeps the row from running."""
        if dataset in self.skip:
            return self.skip[dataset] or "Skipped."
        if self.predictions and dataset not in self.predictions:
            return Note("no file")
        weights = self.weights_for(dataset)
        if self.weights and not weights:
            return "No weights were given for this set."
        if weights and self.download:
            if tier != "paper":
                return "These weights need --tier paper."
            if not Path(weights).exists():
                return f"First run: amodalbench data download {self.download}"
            if not catalog.available(catalog.Source.parse(dataset)):
                return f"First run: amodalbench data download {dataset}"
        return ""

    def settings(self, tier: Tier) -> dict[str, Any]:
        return merge(self.set, self.variant(tier).set)


class TableNote(Section, frozen=True, kw_only=True):
    """A table file's note. It is left out when none of its rows, metrics or datasets is shown."""

    text: str
    rows: tuple[str, ...] = ()  # names or methods
    metrics: tuple[str, ...] = ()
    datasets: tuple[str, ...] = ()  # as commands spell them
    about: Literal["measured", "published"] | None = None  # the values that it concerns; None: both


class TableSpec(Section, frozen=True, kw_only=True):
    name: str = ""
    title: str
    quotes: str | None = None  # the table of published.csv whose values and protocol it takes
    paper_protocol: str | None = field(default=None, name="protocol")  # at `paper`, without `quotes`
    task: Task
    metrics: list[str]
    columns: list[Column]
    rows: list[Row] = field(default_factory=list)
    set: dict[str, Any] = field(default_factory=dict)  # for the rows that read it
    train: Column | str | None = None  # for the rows that train
    every_method: bool = False  # add a row per installed method, unless a row has that name
    without: tuple[str, ...] = ()  # the methods that `every_method` leaves out
    ranked: bool = False  # group the rows by their inputs, and sort them by score
    traits: tuple[str, ...] = ()  # the paper's own columns before the numbers
    bold_within: str | None = None  # the trait that rows must share to compete for bold
    notes: list[TableNote | str] = field(default_factory=list)
    mini_notes: list[TableNote | str] = field(default_factory=list)

    def protocol(self, tier: Tier) -> str:
        """A published value is compared under its own protocol, and everything else under `standard`."""
        if "order_accuracy" in self.metrics:
            return "pcnet"  # no other protocol has this metric
        published = protocols()[self.quotes] if self.quotes else self.paper_protocol
        return published if published and tier == "paper" else "standard"

    @property
    def scores_masks(self) -> bool:
        """A table of occlusion order alone does not, and its rows' masks may mean nothing else."""
        return self.metrics != ["order_accuracy"]

    def protocols(self, tier: Tier) -> list[str]:
        """Return the table's protocol, and then `standard` if that is another and has one of its metrics."""
        own = self.protocol(tier)
        return [own, "standard"] if own != "standard" and self.scores_masks else [own]

    def under_standard_protocol(self) -> "TableSpec":
        """Return the table without what ties it to another protocol."""
        rows = [replace(row, quoted=None) for row in self.rows]
        metrics = [metric for metric in self.metrics if metric != "order_accuracy"]
        return replace(self, rows=rows, metrics=metrics, quotes=None, paper_protocol=None)

    def columns_at(self, tier: Tier) -> list[Column]:
        return [column for column in self.columns if column.dataset(tier)]

    def trait(self, row: Row, name: str) -> Trait:
        return row.traits[self.traits.index(name)] if row.traits else ""

    def request(self, row: Row, column: Column, tier: Tier) -> Request | None:
        """Return the request of seed 0 under the table's protocol, or None if there is nothing to run."""
        test = column.dataset(tier)
        weights = row.weights_for(test)
        if not row.runs or row.why_not_run(test, tier):
            return None
        train = row.train or (self.train if row.method and not weights else None)
        train = Column(official=train) if isinstance(train, str) else train
        return Request(
            method=row.method or row.name,
            test=test,
            tier=tier,
            task=self.task,
            train=train.dataset(tier) if train else None,
            shared_train=bool(train and not row.train),
            overrides=row.settings(tier),
            shared=self.set if row.method else {},
            protocol=self.protocol(tier),
            images=column.images_at(tier),
            train_images=train.images_at(tier) if train else None,
            weights=weights,
            predictions=row.predictions.get(test),
        )

    def requests(self, tier: Tier, seeds: int = 1) -> Iterator[Request]:
        for seed, column, row in product(range(seeds), self.columns_at(tier), self.rows):
            if request := self.request(row, column, tier):
                yield from (replace(request, seed=seed, protocol=it) for it in self.protocols(tier))


def table_names() -> list[str]:
    return sorted(path.stem for path in (configs_dir() / "tables").glob("*.yaml"))


def expand(names: Iterable[str]) -> list[str]:
    """Replace `all` with every table, and a name such as `eoras` with those that begin with `eoras-`."""
    expanded = []
    for name in names:
        family = [each for each in table_names() if name == "all" or each.startswith(f"{name}-")]
        expanded += [name] if name in table_names() or Path(name).is_file() or not family else family
    return expanded


def load_table(name: str) -> TableSpec:
    """`name` is a known table, or the path of a table file."""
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
        taken = {*spec.without, *(row.name for row in spec.rows)}
        rows = [Row(name=method, method=method) for method in _installed() if method not in taken]
        spec = replace(spec, rows=[*rows, *spec.rows], ranked=True)
    return spec


def _installed() -> list[str]:
    """The registry imports torch, and knows more than the entry points only once a script has used it."""
    registry = sys.modules.get("amodalbench.plugins.registry")
    return registry.method_names() if registry else sorted(entry_points(group="amodalbench.methods").names)


def _ambiguities(spec: TableSpec) -> Iterator[str]:
    """Yield whatever would make a cell show something other than the file seems to say."""
    if spec.quotes and spec.quotes not in protocols():
        yield f"`quotes` is {spec.quotes!r}; choose from {', '.join(sorted(protocols()))}"
    if spec.paper_protocol and (spec.quotes or spec.paper_protocol not in PROTOCOLS):
        yield f"`protocol` is for a table without `quotes`, and is one of {', '.join(PROTOCOLS)}"
    if spec.bold_within and spec.bold_within not in spec.traits:
        yield f"`bold_within` is {spec.bold_within!r}, which is not among `traits`"
    if unknown := set(spec.metrics) - set(metrics := TASKS[spec.task].metrics):
        yield f"{spec.task} has no metric {min(unknown)!r}; it has: {', '.join(metrics)}"
    if name := repeated([row.name for row in spec.rows]):
        yield f"two rows are named {name!r}"
    if not all(column.dataset("mini") for column in spec.columns):
        yield "a column needs `official`, `sample` or `generated`"
    training_sets = [spec.train, *(row.train for row in spec.rows)]
    if any(isinstance(each, Column) and not each.official for each in training_sets):
        yield "`train` needs `official`"
    for tier in TIERS:
        if name := repeated([column.title(tier) for column in spec.columns_at(tier)]):
            yield f"two columns are named {name!r}; give each a `name` of its own"
    for row in spec.rows:
        yield from (f"the row {row.name!r} {problem}" for problem in _row_ambiguities(spec, row))


def _row_ambiguities(spec: TableSpec, row: Row) -> Iterator[str]:
    if row.predictions and (row.method or row.train or row.weights or any(map(row.settings, TIERS))):
        yield "scores `predictions`, so it can't have `method`, `train`, `weights` or `set`"
    if row.weights and (row.train or not row.method):
        yield "names `weights`, so it needs `method` and can't have `train`"
    if row.traits and len(row.traits) != len(spec.traits):
        yield f"has {len(row.traits)} traits, and the table {len(spec.traits)}"
    datasets = list(dict.fromkeys(column.dataset(tier) for tier in TIERS for column in spec.columns_at(tier)))
    quoted = row.quoted.values if row.quoted else {}
    metrics = [metric for values in quoted.values() for metric in values]
    for what, names, known in (
        ("predictions", row.predictions, datasets),
        ("weights", row.weights if isinstance(row.weights, dict) else {}, datasets),
        ("a reason to skip", row.skip, datasets),
        ("quoted values", quoted, [column.title("paper") for column in spec.columns_at("paper")]),
        ("a quoted value", metrics, TASKS[spec.task].metrics),
    ):
        for name in sorted(set(names) - set(known)):
            yield f"has {what} for {name!r}; choose from {', '.join(known)}"
    for key in (key for tier in TIERS for key in set_by_both(row.settings(tier), spec.set)):
        yield f"is defined by {key}, so the table's `set` can't change it"


def repeated(names: list[str]) -> str | None:
    return next((name for name in names if names.count(name) > 1), None)
