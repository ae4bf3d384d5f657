"""The values that the AISFormer and EoRaS papers print, and the papers that tables cite."""

import csv
import re
from functools import cache
from typing import Literal

import msgspec

from amodalbench.files import configs_dir, key_of, read_yaml
from amodalbench.settings import Section


class Published(msgspec.Struct, frozen=True):
    table: str  # the paper's method and the table's number, as in eoras-1
    dataset: str
    row: str
    metric: str
    value: float
    protocol: str
    target: Literal["yes", "no"]  # whether it is fit to be a regression target
    note: str  # for a table's readers
    remark: str = ""  # for maintainers; no table shows it


class Reference(Section, frozen=True, kw_only=True):
    key: str  # for BibTeX
    title: str  # or a whole citation, as a plugin or a table file words it
    known_as: str = ""  # a short name, for a paper whose tables are quoted
    authors: tuple[str, ...] = ()
    conference: str = ""
    found_at: str = ""  # where to find anything but a conference paper
    year: int | None = None
    methods: tuple[str, ...] = ()

    @property
    def who(self) -> str:
        """Name the authors, as in "Fan et al."."""
        surnames = [author.split()[-1] for author in self.authors]
        return f"{surnames[0]} et al." if surnames[2:] or "others" in surnames else " and ".join(surnames)

    @property
    def where(self) -> str:
        return f"{self.conference} {self.year}" if self.conference else self.found_at

    @property
    def in_full(self) -> str:
        return ", ".join(filter(None, [self.who, self.title.rstrip("."), self.where]))

    def __str__(self) -> str:
        return ", ".join(filter(None, [self.who or self.title.rstrip("."), self.where]))


@cache
def published() -> dict[tuple[str, str, str, str], Published]:
    """Return the values by table, dataset, row and metric."""
    with (configs_dir() / "published.csv").open(newline="", encoding="utf-8") as file:
        values = msgspec.convert(list(csv.DictReader(file)), list[Published], strict=False)
    return {(each.table, each.dataset, each.row, each.metric): each for each in values}


@cache
def protocols() -> dict[str, str]:
    """Return the protocol of each published table."""
    return {each.table: each.protocol for each in published().values()}


@cache
def references() -> dict[str, Reference]:
    entries = read_yaml(configs_dir() / "references.yaml")
    return {key: msgspec.convert({**fields, "key": key}, Reference) for key, fields in entries.items()}


def reference_for(cite: str | None, method: str | None, citation: str = "") -> Reference | None:
    """`cite` is a row's own choice, a key or plain words; `citation` is what its plugin says."""
    if cite:
        return references().get(cite) or Reference(key=f"cited-{key_of(cite)[:6]}", title=cite)
    known = next((each for each in references().values() if method in each.methods), None)
    # A citation without a year is a placeholder, such as "Unpublished".
    if not known and method and re.search(r"\b(19|20)\d\d\b", citation):
        return Reference(key=re.sub(r"[^A-Za-z0-9]", "-", method), title=citation)
    return known


def source_of(quotes: str) -> tuple[str, Reference]:
    """Return what a table of published.csv is called in its paper, such as "Table 1", and that paper."""
    method, _, number = quotes.rpartition("-")
    return f"Table {number}", next(each for each in references().values() if method in each.methods)
