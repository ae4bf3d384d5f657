"""A table arranged for reading, and what both arrangements have in common. Nothing here is escaped yet."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from amodalbench.tables.references import Reference
from amodalbench.tables.spec import Note
from amodalbench.tables.table import Cell, Line, Table

DATA = {
    "generated": "generated scenes",
    "pasted": "photos with pasted occlusions",
    "sample": "real scenes, not an official release",
    "official": "official data",
    "own": "own data",
    "altered": "data that differs from the official set",
}


class Entry(NamedTuple):
    text: str
    spread: str = ""  # the standard deviation over seeds
    bold: bool = False
    italic: bool = False
    marks: tuple[int, ...] = ()  # footnote numbers, from 1
    cite: Reference | None = None
    interval: tuple[float, float] | None = None


class Group(NamedTuple):
    heading: str  # may be empty
    rows: list[list[Entry]]


class Grid(NamedTuple):
    caption: list[Entry]  # sentences, without their full stops
    header: list[str]
    text_columns: int  # they come first, and numbers follow
    groups: list[Group]
    spans: Sequence[tuple[str, int]] = ()  # each dataset's name, and how many columns of numbers it has


class Layout(NamedTuple):
    grids: list[Grid]
    footnotes: list[str]
    notes: list[str]
    caveat: str = ""

    def references(self) -> list[Reference]:
        rows = [row for grid in self.grids for group in grid.groups for row in group.rows]
        entries = (entry for row in [*(grid.caption for grid in self.grids), *rows] for entry in row)
        return list(dict.fromkeys(entry.cite for entry in entries if entry.cite))


class Footnotes(dict[str, int]):
    def marks(self, notes: Sequence[str]) -> tuple[int, ...]:
        return tuple(sorted({self.setdefault(note, len(self) + 1) for note in notes if note}))


def numbers(
    values: Sequence[float | None], groups: Sequence[Hashable | None], ranked: bool, digits: int
) -> list[Entry]:
    """One column, with the best of each group in bold. A row whose group is None competes with nobody.

    In a ranked table bold is the best of all, and a group's own best is in italics.
    """
    rounded = [None if value is None else round(value, digits) for value in values]
    racing = [(it, group) for it, group in zip(rounded, groups, strict=True) if None not in (it, group)]

    def leads(value: float, rivals: list[float | None]) -> bool:
        return len(rivals) > 1 and all(value >= rival for rival in rivals if rival is not None)

    entries = []
    for value, group in zip(rounded, groups, strict=True):
        if value is None:
            entries.append(Entry("–"))
            continue
        in_group = leads(value, [it for it, other in racing if other == group])
        bold = group is not None and leads(value, [it for it, _ in racing]) if ranked else in_group
        entries.append(Entry(f"{value:.{digits}f}", bold=bold, italic=in_group and not bold))
    return entries


def decimals(cells: Sequence[Cell]) -> int:
    """Some published columns have one, and a second would claim a precision that they lack."""
    values = [cell.published for cell in cells if cell.published is not None]
    return 1 if values and all(each == round(each, 1) for each in values) else 2


def with_uncertainty(entry: Entry, cell: Cell, digits: int) -> Entry:
    spread = "" if cell.seed_spread is None else f"{cell.seed_spread:.{digits}f}"
    return entry._replace(spread=spread, interval=cell.interval)


def inputs_of(cell: Cell) -> str:
    return "not stated" if cell.route == "file" else cell.inputs or cell.published_inputs or ""


def trained_on(cell: Cell) -> str:
    return "not stated" if cell.route == "file" else cell.trained_on or "nothing" * bool(cell.route)


def all_small(lines: Sequence[Line]) -> bool:
    """Whether there are networks, and each is known to be small."""
    networks = [it.first for it in lines if it.records and (it.first.parameters or it.first.route == "file")]
    return bool(networks) and all(cell.small for cell in networks)


def seeds_of(lines: Sequence[Line]) -> str:
    seeds = max(
        (len(line.records) for line in lines if line.records and line.records[0].keys.train), default=0
    )
    return f"mean ± standard deviation over {seeds} seeds" if seeds > 1 else "one seed" if seeds else ""


def bold_rule(groups: Sequence[Group], within: str = "") -> list[Entry]:
    entries = [entry for group in groups for row in group.rows for entry in row]
    italics = ", and italics the highest among equal inputs" * any(entry.italic for entry in entries)
    return [Entry(f"Bold is the highest{within}{italics}")] * any(entry.bold for entry in entries)


def measured_notes(line: Line, others: Sequence[Line]) -> list[str]:
    """What a reader must know of a measured row. What holds for all of `others` is left to the caption."""
    cell, measured = line.first, [other.first for other in others if other.records]
    notes = ["Shipped with amodalbench, not run for this table."] * (
        cell.shipped and not all(other.shipped for other in measured)
    )
    notes += ["A reconstruction, built without its authors' code."] * cell.reconstruction
    notes += ["A small network of the mini tier."] * (
        cell.small and cell.tier == "mini" and not all_small(others)
    )
    notes += ["Rescored: given weights or predictions, not trained here."] * (cell.status == "rescored")
    notes += ["Trained on images that it is tested on."] * cell.trained_on_test
    notes += ["Mask R-CNN trained on this method's completions."] * (cell.route == "pseudo-labels")
    return notes + [f"Run with {cell.changes}."] * bool(cell.changes and line.records)


def evaluator_notes(lines: Sequence[Line]) -> tuple[list[str], dict[str, list[str]]]:
    """Of one dataset: the notes on every measured row, which are about the data; and the rest, by row."""
    notes = _with_ranges({line.row.name: line.first.notes for line in lines})
    measured = [notes[line.row.name] for line in lines if line.records]
    common = [note for first in measured[:1] for note in first if all(note in its for its in measured)]
    return common, {row: [note for note in its if note not in common] for row, its in notes.items()}


def _with_ranges(notes: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """By row. Notes that differ only in a leading count become one, with the counts' range.

    A row's seeds always share it. Rows share it if their highest counts have as many digits.
    """
    counts: dict[tuple[str, str], list[int]] = {}
    for row, its in notes.items():
        for count, _, rest in (note.partition(" ") for note in its):
            if count.isdecimal():
                counts.setdefault((row, rest), []).append(int(count))

    def merged(row: str, note: str) -> str:
        count, _, rest = note.partition(" ")
        if not count.isdecimal():
            return note
        digits = len(str(max(counts[row, rest])))
        alike = [its for (_, other), its in counts.items() if other == rest and len(str(max(its))) == digits]
        low, high = min(map(min, alike)), max(map(max, alike))
        return note if low == high else f"{low} to {high} {rest}"

    return {row: list(dict.fromkeys(merged(row, note) for note in its)) for row, its in notes.items()}


def quoted_notes(line: Line) -> list[str]:
    cells = [cell for cell in line.cells if cell.published is not None]
    if cells and (quoted := line.row.quoted):
        return [f"Quoted from {quoted.source}; protocol: {quoted.protocol}. {quoted.note}".strip()]
    return [cell.note for cell in cells]


def table_notes(table: Table, shown: Sequence[tuple[Line, str]]) -> list[str]:
    """Those about the values that are shown. Each line comes with "measured" or "published"."""
    spec, kept = table.spec, []
    for given in [*spec.notes, *(spec.mini_notes if table.tier == "mini" else [])]:
        note = Note(text=given) if isinstance(given, str) else given
        about = note.about or ("measured" if given in spec.mini_notes else None)
        cells = [
            cell
            for line, field in shown
            for cell in line.cells
            if about in (None, field)
            and getattr(cell, field) is not None
            and (not note.rows or {line.row.name, line.row.method} & set(note.rows))
            and (not note.metrics or cell.metric in note.metrics)
            and (not note.datasets or cell.measured_on in note.datasets)
        ]
        if cells or not (about or note.rows or note.metrics or note.datasets):
            kept.append(note.text)
    withheld = (cell.note for cell in table.cells if cell.published_on and cell.published is None)
    return [*kept, *dict.fromkeys(withheld)]
