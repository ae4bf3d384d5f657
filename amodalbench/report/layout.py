"""Arrange a table for reading: one grid per dataset, with footnotes. Nothing here is escaped yet."""

from typing import NamedTuple

from amodalbench.report.table import Cell, Table


class Entry(NamedTuple):
    text: str
    bold: bool = False
    marks: tuple[int, ...] = ()  # footnote numbers, from 1


class Grid(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[Entry]]  # label and inputs, then numbers


class Layout(NamedTuple):
    grids: list[Grid]
    footnotes: list[str]


TEXT_COLUMNS = 2


def lay_out(table: Table) -> Layout:
    footnotes: dict[str, int] = {}
    grids = [_grid(table, rows, footnotes) for rows in table.blocks()]
    return Layout(grids, list(footnotes))


def _grid(table: Table, rows: list[list[Cell]], footnotes: dict[str, int]) -> Grid:
    first = rows[0][0]
    state = "Measured" if any(row[0].seeds for row in rows) else "Not run"
    caption = f"{state} on {first.measured_on}, tier {table.tier}, protocol {table.protocol}."
    quoted = [cell for row in rows for cell in row if cell.published is not None]
    if quoted:
        caption += f" Published on {first.dataset}, protocol {quoted[0].published_protocol}."
    header = ["Method", "Inputs"]
    lines = [[Entry(row[0].label, marks=_marks(row, footnotes)), Entry(_inputs(row[0]))] for row in rows]
    fields = ["measured", "standard"] if table.protocol != "standard" else ["measured"]
    for field in [*fields, "published"]:
        for position, metric in enumerate(table.metrics):
            cells = [row[position] for row in rows]
            if field != "published" or any(cell.published is not None for cell in cells):
                header.append(metric if field == "measured" else f"{field} {metric}")
                for line, cell in zip(lines, cells, strict=True):
                    rivals = [other for other in cells if not table.ranked or other.inputs == cell.inputs]
                    line.append(_number(cell, field, rivals))
    if len({row[0].inputs for row in rows if row[0].seeds}) > 1:
        caption += f" Bold is the highest {'among equal' if table.ranked else 'whatever the'} inputs."
    return Grid(caption, header, lines)


def _inputs(cell: Cell) -> str:
    return "not stated" if cell.route == "file" else cell.inputs


def _number(cell: Cell, field: str, rivals: list[Cell]) -> Entry:
    value = getattr(cell, field)
    if value is None:
        missing = field != "published" and cell.status == "not run"
        return Entry("stale" if missing and cell.stale else "not run" if missing else "–")
    values = [round(each, 2) for rival in rivals if (each := getattr(rival, field)) is not None]
    spread = f" ± {cell.seed_spread:.2f}" if field == "measured" and cell.seed_spread is not None else ""
    # Some published columns have one decimal, and a second would claim a precision that they lack.
    coarse = field == "published" and all(each == round(each, 1) for each in values)
    text = f"{value:.{1 if coarse else 2}f}"
    return Entry(text + spread, bold=len(values) > 1 and round(value, 2) == max(values))


def _marks(row: list[Cell], footnotes: dict[str, int]) -> tuple[int, ...]:
    first = row[0]
    notes = [f"Published row: {cell.note}." for cell in row if cell.note]
    notes += ["A reconstruction, built without its authors' code."] * first.reconstruction
    notes += ["Rescored: given weights or predictions, not trained here."] * (first.status == "rescored")
    notes += ["Trained on images that it is tested on."] * first.trained_on_test
    notes += [f"{first.missing} object(s) have no completion and are scored as empty."] * bool(first.missing)
    notes += [f"Mean ± standard deviation over {first.seeds} seeds."] * (first.seeds > 1)
    notes += ["Mask R-CNN trained on this method's completions."] * (first.route == "pseudo-labels")
    return tuple(sorted({footnotes.setdefault(note, len(footnotes) + 1) for note in notes}))
