"""One grid per dataset, with every row: measured or not, and with any published value beside it."""

from collections.abc import Hashable, Sequence

from amodalbench.report import grid
from amodalbench.report.grid import Entry, Footnotes, Grid, Group, Layout
from amodalbench.report.side_by_side import side_by_side
from amodalbench.tables.table import Block, Cell, Line, Table


def lay_out(table: Table) -> Layout:
    if table.published_only:
        return side_by_side(table)
    footnotes = Footnotes()
    grids = [_grid(table, block, footnotes) for block in table.blocks]
    # A note on published rows would be read as one on the measured rows beside them.
    fields = ["measured", "published"] if table.tier == "paper" else ["measured"]
    notes = grid.table_notes(table, [(line, field) for line in table.lines for field in fields])
    if cached := sum(line.first.cached for line in table.lines):
        notes.append(f"{cached} result(s) are cached from earlier runs in this work folder.")
    return Layout(grids, list(footnotes), notes, _caveat(table))


def grouped(table: Table, block: Block) -> list[list[Line]]:
    """In display order. A ranked table has a group for each set of inputs, and the leader's comes first."""
    if not table.spec.ranked:
        return [block.lines]
    groups: dict[str, list[Line]] = {}
    for line in sorted(
        block.lines, key=lambda line: (line.first.measured is None, -(line.first.measured or 0))
    ):
        groups.setdefault(grid.inputs_of(line.first), []).append(line)
    return list(groups.values())


def _caveat(table: Table) -> str:
    if table.tier == "smoke":
        return "The smoke tier only proves the wiring. These numbers are not results."
    sentences = ["The networks are the small ones of the mini tier."] * grid.all_small(table.lines)
    if table.tier == "mini" and any(cell.published is not None for cell in table.cells):
        sentences.append("The published values are quoted beside the results, and do not compare with them.")
    return " ".join(sentences)


def _grid(table: Table, block: Block, footnotes: Footnotes) -> Grid:
    ranked, order = table.spec.ranked, grouped(table, block)
    lines = [line for group in order for line in group]
    measured = [line for line in lines if line.records]
    common, own = grid.evaluator_notes(lines)
    columns = {"Method": [_label(line, table, own[line.row.name], footnotes) for line in lines]}
    if not ranked:
        columns["Inputs"] = [Entry(grid.inputs_of(line.first)) for line in lines]
    if any(line.first.trained_on for line in lines):
        columns["Trained on"] = [Entry(grid.trained_on(line.first)) for line in lines]
    text_columns = len(columns)
    for field in ["measured", *["standard"] * (table.protocol != "standard"), "published"]:
        for at, metric in enumerate(table.spec.metrics):
            cells = [line.cells[at] for line in lines]
            if field != "published" or any(cell.published is not None for cell in cells):
                columns[metric if field == "measured" else f"{field} {metric}"] = _numbers(
                    table, cells, field
                )
    rows = map(list, zip(*columns.values(), strict=True))
    groups = [Group(_heading(group[0]) * ranked, [next(rows) for _ in group]) for group in order]
    unequal = len({line.first.inputs for line in measured}) > 1 and not ranked
    caption = [*_caption(table, block), *grid.bold_rule(groups, " whatever the inputs" * unequal)]
    return Grid(caption + [Entry(note.rstrip(".")) for note in common], list(columns), text_columns, groups)


def _heading(line: Line) -> str:
    inputs = grid.inputs_of(line.first)
    return f"Inputs: {inputs}" if inputs else "Not run"


def _caption(table: Table, block: Block) -> list[Entry]:
    first, shipped = block.first, {line.first.shipped for line in block.lines if line.records}
    state = "Not run" if not shipped else "Shipped results" if all(shipped) else "Measured"
    text = f"{state} on {first.measured_on} ({grid.DATA[first.data]})"
    text += f", tier {table.tier}, protocol {table.protocol}"
    if seeds := grid.seeds_of(block.lines):
        text += f", {seeds}"
    if len(shipped) > 1:
        text = text.replace(f"{state} on", "Shipped results where marked, and the rest measured here, on", 1)
    quoted = [
        it for line in block.lines if not line.row.quoted for it in line.cells if it.published is not None
    ]
    sources = [f"Published on {it.published_on}, protocol {it.published_protocol}" for it in quoted[:1]]
    if not quoted:
        sources = [
            f"Published on {it}"
            for it in {
                cell.published_on for line in block.lines for cell in line.cells if cell.published is not None
            }
        ]
    return [Entry(each) for each in (text, *sources)]


def _label(line: Line, table: Table, evaluated: Sequence[str], footnotes: Footnotes) -> Entry:
    notes = [f"Published value: {note}" for note in grid.quoted_notes(line) if note]
    notes += grid.measured_notes(line, table.lines)
    notes += evaluated
    notes += [f"Its record is stale: {line.stale}."] * line.first.stale
    return Entry(line.first.label, marks=footnotes.marks(notes), cite=line.reference)


def _numbers(table: Table, cells: list[Cell], field: str) -> list[Entry]:
    groups: list[Hashable | None] = [grid.inputs_of(cell) * table.spec.ranked for cell in cells]
    if field == "published":
        usual = table.spec.protocol("paper")
        groups = [
            group if it.published_protocol == usual else None for it, group in zip(cells, groups, strict=True)
        ]
    digits = grid.decimals(cells) if field == "published" else 2
    entries = grid.numbers([getattr(cell, field) for cell in cells], groups, table.spec.ranked, digits)
    running = {row.name for row in table.spec.rows if row.runs}
    for at, cell in enumerate(cells):
        if field != "published" and cell.status == "not run" and cell.row in running:
            entries[at] = Entry("stale" if cell.stale else "not run")
        elif field == "measured":
            entries[at] = grid.with_uncertainty(entries[at], cell, digits)
    return entries
