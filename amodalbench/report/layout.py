"""Lay a table out for reading: one grid with the datasets side by side. Nothing here is escaped yet.

Markdown, LaTeX and HTML all render this layout.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby, product
from string import ascii_lowercase

from amodalbench.report.rows import PrintedRow, all_small, file_notes, notes_on, printed_rows
from amodalbench.tables.cells import Block, Table, besides_rgb, published_table
from amodalbench.tables.published import Reference, source_of
from amodalbench.tables.spec import Row

TICKS = {True: "✓", False: "×"}
DATA = {
    "generated": "generated scenes",
    "pasted": "photos with pasted occlusions",
    "sample": "samples of real data",
    "official": "official data",
    "own": "own data",
    "altered": "data that differs from the official set",
}


@dataclass
class Entry:
    """A cell, a heading or a sentence of the caption."""

    text: str
    spread: str = ""  # the standard deviation over seeds
    interval: tuple[float, float] | None = None
    bold: bool = False
    italic: bool = False
    marks: list[str] = field(default_factory=list)  # the letters of its footnotes
    cite: Reference | None = None
    names: Row | None = None  # the row whose name this is


@dataclass
class Layout:
    caption: list[Entry]  # whole sentences, without their full stops; the first is the title
    datasets: list[tuple[Entry, int]]  # each heading, and how many columns it spans
    header: list[str]
    text_columns: int  # these come first, and numbers follow
    groups: list[tuple[str, list[list[Entry]]]]  # runs of rows, each under a heading that may be empty
    notes: list[str] = field(default_factory=list)
    footnotes: dict[str, str] = field(default_factory=dict)  # by letter

    @property
    def rows(self) -> list[list[Entry]]:
        return [row for _, rows in self.groups for row in rows]


def layouts(table: Table) -> list[Layout]:
    """Lay out all that a screen shows: the table, and then the values that don't compare with it."""
    found = [lay_out(table)]
    if table.standard and any(line.records for line in table.standard.lines):
        found.append(lay_out(table.standard._replace(with_notes=False), for_paper=True))
    if table.tier != "paper" and any(cell.published is not None for cell in table.cells):
        found.append(lay_out(published_table(table.spec)._replace(with_notes=table.with_notes)))
        found[-1].caption.append(Entry("These values do not compare with those above"))
    return found


def lay_out(table: Table, for_paper: bool = False) -> Layout:
    """`for_paper` leaves out the rows and columns that have no value."""
    rows = printed_rows(table, with_empty=not for_paper)
    text = _text_columns(table, rows)
    rivals, bold_rule = _rivals(table, rows)
    by_dataset = (_number_columns(table, rows, at, rivals, for_paper) for at in range(len(table.blocks)))
    numbers = {at: its for at, its in enumerate(by_dataset) if its}  # by the dataset's position, then metric
    columns = [*text.items(), *(column for its in numbers.values() for column in its.items())]
    entries = [list(row) for row in zip(*(column for _, column in columns), strict=True)]
    caption = [Entry(table.spec.title), *_caption(table, rows, text)]
    if any(entry.bold for row in entries for entry in row):
        if any(entry.italic for row in entries for entry in row):
            bold_rule += ", and italics the best for equal inputs"
        caption.append(Entry(bold_rule))
    layout = Layout(
        caption=caption if table.caption is None else [Entry(table.caption.removesuffix("."))],
        datasets=[(Entry(table.blocks[at].title), len(its)) for at, its in numbers.items()],
        header=[name for name, _ in columns],
        text_columns=len(text),
        groups=list(_groups(table, rows, rivals, entries)),
    )
    if table.with_notes:
        _add_notes(layout, table, rows, list(numbers))
    return layout


def _groups(
    table: Table, rows: Sequence[PrintedRow], rivals: list[Hashable], entries: list[list[Entry]]
) -> Iterator[tuple[str, list[list[Entry]]]]:
    """A rule parts rows that don't compete, and the added rows from the rest."""

    def place(at: int) -> tuple[str, Hashable, bool]:
        row, words = rows[at], []
        if any(each.measured != row.measured for each in rows):
            words.append("Measured with amodalbench" if row.measured else "Quoted")
        if table.spec.ranked:
            words.append(f"Inputs: {row.inputs or 'not known'}")
        return ". ".join(words), rivals[at], row.measured and row.row.added

    previous = ""
    for (heading, *_), run in groupby(range(len(rows)), place):
        yield "" if heading == previous else heading, [entries[at] for at in run]
        previous = heading


def _text_columns(table: Table, rows: Sequence[PrintedRow]) -> dict[str, list[Entry]]:
    spec = table.spec
    # Traits describe the published models, so they go once a tier renames a row.
    renamed = table.tier != "paper" and any(it.row.generated.name for it in rows)
    traits = spec.traits if any(it.row.traits for it in rows) and not renamed else ()
    # The rows of an ablation are told apart by their traits alone.
    ablation = traits and all(it.row.traits for it in rows) and len({it.row.method for it in rows}) == 1
    header = traits if ablation or "Method" in traits else ("Method", *traits)
    columns: dict[str, list[Entry]] = {name: [] for name in header}
    for each in rows:
        line = each.known[0]
        values = {name: value for name in traits if (value := spec.trait(each.row, name)) != ""}
        has_every_trait = traits and len(values) == len(traits)
        values.setdefault("Method", line.title if has_every_trait and line.title else line.first.label)
        for name, column in columns.items():
            value = values.get(name, "")
            column.append(Entry(TICKS[value] if isinstance(value, bool) else str(value)))
        if "Method" in columns:
            columns["Method"][-1].cite, columns["Method"][-1].names = line.reference, each.row
    # What all rows have in common is left to the caption.
    if not spec.ranked and len({each.inputs for each in rows} - {""}) > 1:
        columns["Inputs"] = [Entry(each.inputs) for each in rows]
    if len({each.trained_on for each in rows} - {"", "nothing"}) > 1:
        columns["Trained on"] = [Entry(each.trained_on) for each in rows]
    return columns


def _rivals(table: Table, rows: Sequence[PrintedRow]) -> tuple[list[Hashable], str]:
    """Return each row's group for bold, which is None if it competes with nobody, and the rule in words."""
    spec, rule = table.spec, "Bold is the best"
    groups: list[Hashable] = [each.inputs if spec.ranked else "" for each in rows]
    if spec.bold_within and not spec.ranked:
        traits = (spec.trait(each.row, spec.bold_within) for each in rows)
        groups = [None if trait == "" else trait for trait in traits]
        if len(set(groups)) > 1:
            rule += f" for each {spec.bold_within.lower()}"
    for at, each in enumerate(rows):
        if not each.measured and each.row.quoted and each.row.quoted.protocol != table.protocol:
            groups[at], rule = None, f"Bold is the best under the {table.protocol} protocol"
    return groups, rule


def _number_columns(
    table: Table, rows: Sequence[PrintedRow], dataset: int, rivals: list[Hashable], for_paper: bool
) -> dict[str, list[Entry]]:
    # Some papers print one decimal, and a second would claim a precision that they lack.
    quoted = [cell.published for it in rows if not it.measured for cell in it.lines[dataset].cells]
    digits = 1 if any(quoted) and all(value == round(value, 1) for value in quoted if value) else 2
    columns = {}
    for at, metric in enumerate(table.spec.metrics):
        cells = [each.lines[dataset].cells[at] for each in rows]
        values = [each.value(cell) for each, cell in zip(rows, cells, strict=True)]
        if all(value is None for value in values) and (for_paper or table.published_only):
            continue
        columns[metric] = _best_in_bold(values, rivals, table.spec.ranked, digits)
        for each, cell, entry in zip(rows, cells, columns[metric], strict=True):
            if not each.measured:
                continue
            entry.interval = cell.interval
            if cell.seed_spread is not None:
                entry.spread = f"{cell.seed_spread:.{digits}f}"
            if not each.lines[dataset].records and not for_paper:
                entry.text = "stale" if cell.stale else "not run"
    return columns


def _best_in_bold(
    values: Sequence[float | None], groups: Sequence[Hashable], ranked: bool, digits: int
) -> list[Entry]:
    """In a ranked table bold is the best of all rows, and a group's own best is in italics."""
    entries = [Entry("–" if value is None else f"{value:.{digits}f}") for value in values]
    known = {at: round(it, digits) for at, it in enumerate(values) if it is not None}
    racing = {at: value for at, value in known.items() if groups[at] is not None}
    for at, value in racing.items():
        in_group = [other for place, other in racing.items() if groups[place] == groups[at]]
        leads_group = len(in_group) > 1 and value == max(in_group)
        entries[at].bold = len(racing) > 1 and value == max(racing.values()) if ranked else leads_group
        entries[at].italic = leads_group and not entries[at].bold
    return entries


def _add_notes(layout: Layout, table: Table, rows: Sequence[PrintedRow], shown: list[int]) -> None:
    """Say each note once, and mark the widest part that it holds for: table, dataset, row or cell.

    `shown` has the positions of the table's datasets that the layout has.
    """
    places: dict[str, set[tuple[int, int]]] = {}  # by note: the layout's positions of row and dataset
    valued = set()
    for (row, each), (dataset, block) in product(enumerate(rows), enumerate(shown)):
        line = each.lines[block]
        if each.valued_cells(line):
            valued.add((row, dataset))
        for note in notes_on(table, each, line):
            places.setdefault(note, set()).add((row, dataset))
        layout.notes += [it.text for it in file_notes(table, each, line) if not (it.rows or it.datasets)]
    names = layout.header.index("Method") if "Method" in layout.header else 0
    first_columns = list(accumulate((span for _, span in layout.datasets), initial=layout.text_columns))
    for note, where in places.items():
        if where == valued:
            layout.notes.append(note)
            continue
        rounds, place = divmod(len(layout.footnotes), 26)
        layout.footnotes[letter := ascii_lowercase[place] * (1 + rounds)] = note
        datasets = {dataset for _, dataset in where}
        if where == {(row, dataset) for row, dataset in valued if dataset in datasets}:
            for dataset in datasets:
                layout.datasets[dataset][0].marks.append(letter)
            continue
        for row in {row for row, _ in where}:
            noted, filled = ({it for at, it in cells if at == row} for cells in (where, valued))
            whole_row = noted == filled or len(noted) == len(shown)
            for column in [names] if whole_row else [first_columns[dataset] for dataset in noted]:
                layout.rows[row][column].marks.append(letter)
    withheld = [cell.note for cell in table.cells if cell.published_on and cell.published is None]
    layout.notes = list(dict.fromkeys(filter(None, [*layout.notes, *withheld])))


def _caption(table: Table, rows: Sequence[PrintedRow], columns: dict[str, list[Entry]]) -> Iterator[Entry]:
    spec, mixed = table.spec, len({each.measured for each in rows}) > 1
    if spec.quotes and any(not each.measured and not each.row.quoted for each in rows):
        name, paper = source_of(spec.quotes)
        yield Entry(f"{'Quoted rows are' if mixed else 'Quoted'} from {name} of {paper.who}", cite=paper)
    elif rows and "Method" not in columns and (own := rows[0].known[0].reference):
        yield Entry(f"The method is that of {own.who or own}", cite=own)
    if table.published_only:
        return
    blocks = [block for block in table.blocks if any(line.records for line in block.lines)]
    if not blocks:
        yield Entry("No row has been run")
        return
    lines = [line for block in blocks for line in block.lines if line.records]
    origin = "Results shipped" if all(line.first.shipped for line in lines) else "Measured"
    data = _by_dataset({block.title: DATA[block.first.data] for block in blocks})
    yield Entry(f"{origin} with amodalbench, on {data} under the {blocks[0].first.protocol} protocol")
    if table.tier == "smoke" and table.tier_matters:
        yield Entry("The smoke tier only proves the wiring. These numbers are not results")
    elif all_small(lines):
        yield Entry("The networks are the small ones of its mini tier")
    if seeds := _seeds(blocks):
        yield Entry(seeds)
    measured = [each for each in rows if each.measured]
    whose = " of the measured rows" if mixed else ""
    if "Trained on" not in columns:
        for text in {each.trained_on for each in measured} - {"", "nothing"}:
            yield Entry(f"Training data{whose}: {text}")
    listed = "Inputs" in columns or spec.ranked
    sources = {source for line in lines for source in besides_rgb(line.inputs).values()}
    if "true" in sources:
        given = "" if listed else f" ({measured[0].inputs})"
        unless = " unless named otherwise" if sources & {"estimated", "predicted"} else ""
        yield Entry(f"Inputs{whose}{given} are from the ground truth{unless}")
    elif not listed and measured[0].inputs != "not stated":
        yield Entry(f"Inputs{whose}: {measured[0].inputs}")


def _seeds(blocks: Sequence[Block]) -> str:
    trained = [(block.title, line) for block in blocks for line in block.lines if line.trained]
    counts = {title: len(line.records) for title, line in trained}
    several = "mean ± standard deviation over {} seeds"
    text = _by_dataset({it: several.format(n) if n > 1 else "one seed" for it, n in counts.items()})
    if more := [len(it.found.records) for _, it in trained if len(it.found.records) > len(it.records)]:
        text += f", of up to {max(more)} that were run"
    return text[:1].upper() + text[1:]


def _by_dataset(words: dict[str, str]) -> str:
    """Say it once if all datasets agree, and otherwise name the datasets of each wording."""
    datasets = {text: [name for name, its in words.items() if its == text] for text in words.values()}
    if len(datasets) == 1:
        return next(iter(datasets))
    return " and ".join(f"{text} ({', '.join(names)})" for text, names in datasets.items())
