"""A table with its values filled in: what every output format renders."""

from typing import Literal

import msgspec

Status = Literal["published", "rescored", "retrained", "not run"]


class Cell(msgspec.Struct, kw_only=True):
    """In the order of CSV's columns, where a measured value must not follow an official dataset's name."""

    table: str
    tier: str
    measured_on: str
    label: str  # the row as it was run: at `mini` a small backbone stands in for R50, for example
    metric: str
    measured: float | None  # the mean over `seeds`
    status: Status
    protocol: str  # of `measured`
    dataset: str  # this, `row` and `metric` are spelled as in published.csv
    row: str
    published: float | None  # quoted, and always about the official dataset
    published_protocol: str | None = None
    standard: float | None = None  # `measured` under the standard protocol
    interval: tuple[float, float] | None = None  # 95%, resampling test videos or images
    seeds: int = 0
    seed_spread: float | None = None  # the standard deviation over seeds
    inputs: str = ""
    route: str = ""
    reconstruction: bool = False
    trained_on_test: bool = False
    missing: int = 0  # objects without a completion, which are scored as empty
    changes: str = ""  # settings changed in every row, as by `--set`
    stale: bool = False  # only an outdated record exists, so the cell is not run
    target: bool = False  # whether `published` is fit to be a regression target
    note: str = ""  # about `published`
    problem: str = ""  # why the cell can't be run here


class Table(msgspec.Struct, kw_only=True):
    name: str
    title: str
    tier: str
    protocol: str
    metrics: list[str]
    cells: list[Cell]
    notes: list[str]
    ranked: bool  # rows are grouped by their inputs, and sorted by score within each group
    generated: bool = False  # whether every dataset is

    def blocks(self) -> list[list[list[Cell]]]:
        """Per dataset, the rows in display order, each a cell per metric."""
        datasets: dict[str, dict[str, list[Cell]]] = {}
        for cell in self.cells:
            datasets.setdefault(cell.dataset, {}).setdefault(cell.row, []).append(cell)
        blocks = [list(rows.values()) for rows in datasets.values()]
        if self.ranked:
            for rows in blocks:
                rows.sort(key=lambda row: (not row[0].inputs, row[0].inputs, -(row[0].measured or 0)))
        return blocks

    def caveat(self) -> str:
        if self.tier == "smoke":
            return "The smoke tier only proves the wiring. These numbers are not results."
        if self.tier == "mini" and any(cell.published is not None for cell in self.cells):
            return (
                "Measured with small models on generated scenes. The published values are for other data "
                "and another protocol: they are quoted beside them, and are not reproduced."
            )
        if self.tier == "mini" and any(cell.seeds and cell.route != "file" for cell in self.cells):
            return f"Measured with small models{' on generated scenes' * self.generated}."
        return ""


class Verdict(msgspec.Struct):
    """One of the papers' claims, on one dataset."""

    claim: str
    dataset: str
    metric: str
    outcome: Literal["holds", "reversed", "inconclusive", "not run"]
    seeds: int = 0
    difference: float | None = None
    margin: float | None = None  # half the width of the 95% interval
