"""Choose and order the rows that a table prints, and find the notes on each of them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from amodalbench.tables.cells import Cell, Line, Table, besides_rgb, dataset_title
from amodalbench.tables.spec import Row, TableNote


class PrintedRow(NamedTuple):
    """The measured values of a table's row, or its published ones."""

    lines: list[Line]  # by dataset
    measured: bool

    @property
    def row(self) -> Row:
        return self.lines[0].row

    def value(self, cell: Cell) -> float | None:
        return cell.measured if self.measured else cell.published

    def valued_cells(self, line: Line) -> list[Cell]:
        return [cell for cell in line.cells if self.value(cell) is not None]

    @property
    def known(self) -> list[Line]:
        """The lines that describe the row: those with a value, or else those that could be planned."""
        planned = [line for line in self.lines if line.first.route]
        return list(filter(self.valued_cells, self.lines)) or planned or self.lines

    @property
    def inputs(self) -> str:
        """Name what it is given on any dataset. An input is the ground truth unless its source is named."""
        if not self.measured:
            return self.row.quoted.inputs if self.row.quoted else ""
        if self.row.predictions:
            return "not stated"
        sources: dict[str, dict[str, None]] = {}
        for line in self.known:
            for name, source in besides_rgb(line.inputs).items():
                if source not in ("zero", "default"):  # a constant stands in for it, and tells nothing
                    sources.setdefault(name.replace("_", " "), {})[source] = None
        words = ["RGB"] if "rgb" in self.known[0].inputs else []
        for name, its in sorted(sources.items()):
            words.append(name if list(its) == ["true"] else f"{' or '.join(its)} {name}".strip())
        return ", ".join(words)

    @property
    def trained_on(self) -> str:
        """Name its training data. It is empty where that is unknown."""
        cells = [line.first for line in self.known if line.first.route]
        if not self.measured or not cells:
            return ""
        if self.row.predictions:
            return "not stated"
        on_each = len(self.lines) > 1 and all(cell.trained_on.endswith(cell.measured_on) for cell in cells)
        texts = []
        for cell in cells:
            names = {cell.measured_on: "each set's training split"} if on_each else {}
            sets = cell.trained_on.split(" + ")  # weights files and records keep the list in this form
            # One long cell would shrink the type of the whole table, so a list is cut to its first item.
            words = (names.get(it) or re.sub(", .*", " etc.", dataset_title(it)) for it in sets)
            texts.append(" + ".join(words) or "nothing")
        return " or ".join(dict.fromkeys(texts))


def printed_rows(table: Table, with_empty: bool) -> list[PrintedRow]:
    """Published values share the columns of measured ones only at `paper`, where the two compare."""
    by_row = [list(lines) for lines in zip(*(block.lines for block in table.blocks), strict=True)]
    rows = [PrintedRow(lines, measured=False) for lines in by_row if table.tier == "paper"]
    if not table.published_only:
        rows += [PrintedRow(lines, measured=True) for lines in by_row if lines[0].row.runs]
    rows = [row for row in rows if any(map(row.valued_cells, row.lines)) or (with_empty and row.measured)]
    if table.spec.ranked:
        rows.sort(key=_rank)
        groups = [row.inputs for row in rows]
        rows.sort(key=lambda row: groups.index(row.inputs))
    return sorted(rows, key=lambda row: (row.measured, row.measured and row.row.added))


def _rank(row: PrintedRow) -> list[float]:
    values = (row.value(line.first) for line in row.lines)
    return [float("inf") if value is None else -value for value in values]


def all_small(lines: Sequence[Line]) -> bool:
    """Whether there are networks, and each is known to be small."""
    networks = [it.first for it in lines if it.records and (it.first.parameters or it.row.predictions)]
    return bool(networks) and all(cell.small for cell in networks)


def notes_on(table: Table, row: PrintedRow, line: Line) -> list[str]:
    """Return what a reader must know to read one row's numbers on one dataset."""
    cell = line.first
    notes = [it.note for it in row.valued_cells(line) if not row.measured]
    if notes and (quoted := line.row.quoted):
        notes.insert(0, f"From {quoted.source}; protocol: {quoted.protocol}.")
    if row.measured and line.records:
        replaced, some_shipped = line.found.replaced, any(it.first.shipped for it in table.lines)
        seeds = f"{replaced} shipped seeds" if replaced > 1 else "shipped seed"
        holds = {
            f"Run here, in place of its {seeds}.": replaced and line.trained,
            "Our run; the other results ship with amodalbench.": some_shipped and not cell.shipped,
            "A shrunken network.": cell.small and cell.tier == "mini" and not all_small(table.lines),
            "Rebuilt without its authors' code.": cell.reconstruction,
            "With given weights.": cell.status == "rescored" and not line.row.predictions,
            "Trained on images that it is tested on.": cell.trained_on_test,
            "Mask R-CNN trained on its completions.": cell.route == "pseudo-labels",
            f"Run with {cell.changes}.": cell.changes,
        }
        notes += [note for note, true in holds.items() if true]
    if row.measured:
        notes += [str(note) for note in line.notes if note.changes_reading]
        if cell.stale:
            notes.append(f"Its record is stale: {line.found.stale}.")
    notes += [it.text for it in file_notes(table, row, line) if it.rows or it.datasets]
    return list(dict.fromkeys(filter(None, notes)))


def file_notes(table: Table, row: PrintedRow, line: Line) -> list[TableNote]:
    """Return the table file's notes that concern a value of this row on this dataset."""
    given = [*table.spec.notes, *(table.spec.mini_notes if table.tier == "mini" else [])]
    # A note on a method is about the file's rows of it. The user's own may be set or trained otherwise.
    names = () if line.row.new else (line.row.name, line.row.method)
    metrics = {cell.metric for cell in row.valued_cells(line)}
    return [
        note
        for note in (TableNote(text=each) if isinstance(each, str) else each for each in given)
        if note.about != ("published" if row.measured else "measured")
        and metrics.intersection(note.metrics or metrics)
        and (not note.rows or set(names) & set(note.rows))
        and (not note.datasets or line.first.measured_on in note.datasets)
    ]
