"""A table as papers print it: one grid, datasets side by side, and only the rows and columns with a value.

Published values appear at `paper` alone. There they share their columns with the measured ones.
"""

import textwrap
from collections.abc import Hashable, Iterable, Sequence
from itertools import groupby, zip_longest
from typing import NamedTuple

from amodalbench.report import grid
from amodalbench.report.grid import Entry, Footnotes, Grid, Group, Layout
from amodalbench.tables.references import source_of
from amodalbench.tables.table import Line, Table

TICKS = {True: "✓", False: "×"}
LONGEST_CELL = 30  # characters


class _Shown(NamedTuple):
    """One printed row."""

    lines: list[Line]  # by dataset
    field: str  # measured or published

    @property
    def valued(self) -> list[Line]:
        return [it for it in self.lines if any(getattr(cell, self.field) is not None for cell in it.cells)]

    @property
    def line(self) -> Line:
        return self.valued[0]

    @property
    def inputs(self) -> str:
        if self.field == "published":
            return self.line.row.quoted.inputs if self.line.row.quoted else ""
        # Flow may be true on one dataset and estimated on another.
        parts = zip_longest(*(grid.inputs_of(line.first).split(", ") for line in self.valued))
        return ", ".join(_either(each) for each in parts)

    @property
    def trained_on(self) -> str:
        cells = [line.first for line in self.valued]
        own = (grid.trained_on(it).replace(it.measured_on, "each dataset's training split") for it in cells)
        apart = len({grid.trained_on(it) for it in cells}) > 1
        return _either(own if apart else map(grid.trained_on, cells))

    def rank(self) -> list[float]:
        values = (getattr(line.first, self.field) for line in self.lines)
        return [float("inf") if value is None else -value for value in values]


def side_by_side(table: Table) -> Layout:
    fields = ["published", "measured"] if table.tier == "paper" else ["measured"]
    by_row = [list(lines) for lines in zip(*(block.lines for block in table.blocks), strict=True)]
    shown = [each for field in fields for lines in by_row if (each := _Shown(lines, field)).valued]
    if table.spec.ranked:
        shown.sort(key=_Shown.rank)
        order = list(dict.fromkeys(each.inputs for each in shown))
        shown.sort(key=lambda each: (fields.index(each.field), order.index(each.inputs)))
    footnotes = Footnotes()
    columns = _text_columns(table, shown, footnotes)
    header, entries = list(columns), list(columns.values())
    rivals, within = _rivals(table, shown)
    spans, blocks = [], []
    for at, block in enumerate(table.blocks):
        numbers = _numbers(table, shown, at, rivals, footnotes)
        header, entries = [*header, *numbers], [*entries, *numbers.values()]
        spans += [(block.first.dataset, len(numbers))] * bool(numbers)
        blocks += [block] * bool(numbers)
    rows = zip(shown, rivals, map(list, zip(*entries, strict=True)), strict=True)
    runs = groupby(rows, lambda row: (_heading(table, row[0], shown), row[1]))
    groups = [Group(heading, [row for *_, row in run]) for (heading, _), run in runs]
    for at in range(len(groups) - 1, 0, -1):
        if groups[at].heading == groups[at - 1].heading:
            groups[at] = groups[at]._replace(heading="")
    caption = [*_caption(table._replace(blocks=blocks), shown, columns), *grid.bold_rule(groups, within)]
    notes = grid.table_notes(table, [(line, each.field) for each in shown for line in each.lines])
    notes += [f"{it.first.dataset}: {note}" for it in blocks for note in grid.evaluator_notes(it.lines)[0]]
    return Layout([Grid(caption, header, len(columns), groups, spans)], list(footnotes), notes)


def _either(words: Iterable[str | None]) -> str:
    return " or ".join(dict.fromkeys(filter(None, words)))


def _is_mixed(shown: Sequence[_Shown]) -> bool:
    return len({each.field for each in shown}) > 1


def _heading(table: Table, each: _Shown, shown: Sequence[_Shown]) -> str:
    origin = ["Quoted" if each.field == "published" else "Measured with amodalbench"] * _is_mixed(shown)
    return ". ".join([*origin, *[f"Inputs: {each.inputs}"] * bool(table.spec.ranked and each.inputs)])


def _text_columns(table: Table, shown: Sequence[_Shown], footnotes: Footnotes) -> dict[str, list[Entry]]:
    # Traits describe the published models, so they go once a tier renames a row.
    renamed = any(each.line.row.variant(table.tier).name for each in shown)
    traits = () if renamed or not any(each.line.row.traits for each in shown) else table.spec.traits
    unnamed = (
        all(each.line.row.traits for each in shown) and len({each.line.row.method for each in shown}) == 1
    )
    named = "Method" in traits or not traits or not unnamed
    header = [*["Method"] * (named and "Method" not in traits), *traits]
    columns: dict[str, list[Entry]] = {name: [] for name in header}
    for each in shown:
        line = each.line
        values = {name: it for name in traits if (it := table.spec.trait(line.row, name)) != ""}
        # A paper's row is named by its switches, which have columns here.
        by_switches = len(values) == len(traits) > 0 and line.title
        values.setdefault("Method", by_switches or line.first.label)
        for name, column in columns.items():
            value = values.get(name, "")
            column.append(Entry(TICKS[value] if isinstance(value, bool) else str(value)))
        marked = columns["Method" if named else header[0]]
        marks = footnotes.marks(_row_notes(table, each, shown))
        marked[-1] = marked[-1]._replace(marks=marks, cite=line.reference if named else None)
    measured = [each for each in shown if each.field == "measured"]
    if not _is_mixed(shown):
        if not table.spec.ranked and len({each.inputs for each in shown}) > 1:
            columns["Inputs"] = [Entry(each.inputs) for each in shown]
        if len({each.trained_on for each in measured} - {"nothing"}) > 1:
            columns["Trained on"] = [_shortened(each.trained_on, footnotes) for each in shown]
    return columns


def _shortened(trained_on: str, footnotes: Footnotes) -> Entry:
    """One long cell would shrink the type of the whole table."""
    if len(trained_on) <= LONGEST_CELL:
        return Entry(trained_on)
    short = textwrap.shorten(trained_on, LONGEST_CELL - 10, placeholder=" ...")
    return Entry(short, marks=footnotes.marks([f"Trained on {trained_on}."]))


def _row_notes(table: Table, each: _Shown, shown: Sequence[_Shown]) -> list[str]:
    mixed = _is_mixed(shown)
    given = [f"Inputs: {each.inputs}."] * bool(mixed and each.inputs and not table.spec.ranked)
    if each.field == "published":
        return [note for line in each.valued for note in grid.quoted_notes(line)] + given
    notes = [" ".join([*given, f"Trained on: {each.trained_on}."])] * mixed
    return notes + [note for line in each.valued for note in grid.measured_notes(line, table.lines)]


def _rivals(table: Table, shown: Sequence[_Shown]) -> tuple[list[Hashable | None], str]:
    """Each row's group for bold, and the caption's words for it."""
    spec, words = table.spec, ""
    groups: list[Hashable | None] = [each.inputs * spec.ranked for each in shown]
    if spec.bold_within and not spec.ranked:
        traits = (spec.trait(each.line.row, spec.bold_within) for each in shown)
        groups = [None if trait == "" else trait for trait in traits]
        words = f" among rows of equal {spec.bold_within.lower()}" * (len(set(groups)) > 1)
    for at, each in enumerate(shown):
        if (
            each.field == "published"
            and (quoted := each.line.row.quoted)
            and quoted.protocol != table.protocol
        ):
            groups[at], words = None, words or f" under the {table.protocol} protocol"
    return groups, words


def _numbers(
    table: Table, shown: Sequence[_Shown], block: int, rivals: list[Hashable | None], footnotes: Footnotes
) -> dict[str, list[Entry]]:
    columns: dict[str, list[Entry]] = {}
    own = grid.evaluator_notes(table.blocks[block].lines)[1]
    for at, metric in enumerate(table.spec.metrics):
        cells = [each.lines[block].cells[at] for each in shown]
        values = [getattr(cell, each.field) for cell, each in zip(cells, shown, strict=True)]
        if all(value is None for value in values):
            continue
        digits = grid.decimals(cells) if table.tier == "paper" else 2
        entries = grid.numbers(values, rivals, table.spec.ranked, digits)
        for row, (cell, each) in enumerate(zip(cells, shown, strict=True)):
            if each.field == "measured":
                marks = () if columns else footnotes.marks(own[each.lines[block].row.name])
                entries[row] = grid.with_uncertainty(entries[row], cell, digits)._replace(marks=marks)
        columns[metric] = entries
    return columns


def _caption(table: Table, shown: Sequence[_Shown], columns: dict[str, list[Entry]]) -> list[Entry]:
    spec, sentences = table.spec, []
    if spec.quotes and any(each.field == "published" and not each.line.row.quoted for each in shown):
        words, paper = source_of(spec.quotes)
        sentences.append(
            Entry(f"{'Quoted rows are' if _is_mixed(shown) else 'Quoted'} from {words}", cite=paper)
        )
    elif shown and "Method" not in columns and (own := shown[0].line.reference):
        sentences.append(Entry(f"The method is that of {own.who or own}", cite=own))
    measured = [each for each in shown if each.field == "measured"]
    if not measured:
        return sentences if shown else [Entry("No row has been run")]
    lines = [line for each in measured for line in each.valued]
    state = "Results shipped" if all(line.first.shipped for line in lines) else "Measured"
    if _is_mixed(shown):
        state = "The others were " + state.split()[-1].lower()
    elif len({line.first.shipped for line in lines}) > 1:
        state = "Results"
    blocks = [block for block in table.blocks if any(line.records for line in block.lines)]
    data = _per_dataset({block.first.dataset: grid.DATA[block.first.data] for block in blocks})
    trainings = {block.first.dataset: words for block in blocks if (words := grid.seeds_of(block.lines))}
    seeds = f"; {_per_dataset(trainings)}" if trainings else ""
    sentences.append(Entry(f"{state} with amodalbench on {data}, under its {table.protocol} protocol{seeds}"))
    if table.tier == "smoke":
        sentences.append(Entry("The smoke tier only proves the wiring. These numbers are not results"))
    sentences += [Entry("The networks are the small ones of its mini tier")] * grid.all_small(lines)
    if not _is_mixed(shown):
        trained = {each.trained_on for each in measured} - {"nothing"}
        sentences += [Entry(f"Training data: {it}") for it in trained if "Trained on" not in columns]
        sentences += [Entry(f"Inputs: {measured[0].inputs}")] * ("Inputs" not in columns and not spec.ranked)
    return sentences


def _per_dataset(words: dict[str, str]) -> str:
    """Once if all datasets agree."""
    names = {text: [name for name, its in words.items() if its == text] for text in words.values()}
    return " and ".join(text + f" ({', '.join(its)})" * (len(names) > 1) for text, its in names.items())
