"""The values that the AISFormer and EoRaS papers print."""

import csv
from functools import cache
from typing import Literal

import msgspec

from amodalbench.files import configs_dir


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


@cache
def published() -> dict[tuple[str, str, str, str], Published]:
    """By table, dataset, row and metric."""
    with (configs_dir() / "published.csv").open(newline="", encoding="utf-8") as file:
        values = msgspec.convert(list(csv.DictReader(file)), list[Published], strict=False)
    return {(each.table, each.dataset, each.row, each.metric): each for each in values}


@cache
def protocols() -> dict[str, str]:
    """Of each published table."""
    return {each.table: each.protocol for each in published().values()}
