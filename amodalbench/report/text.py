"""Render tables as Markdown, CSV and JSON, and list every format. Whatever a name holds, it stays text."""

import csv
import io
import re
from collections.abc import Callable, Sequence

import msgspec
from tabulate import tabulate

from amodalbench.report.latex import latex
from amodalbench.report.layout import Entry, Layout, layouts
from amodalbench.tables.cells import Table


def escape_markdown(text: str) -> str:
    # An underscore inside a word is never emphasis, which keeps mIoU_full readable in a terminal.
    return re.sub(r"[\\`*\[\]<>&|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def markdown(table: Table) -> str:
    title = table.heading if table.caption is None else table.caption
    parts = [f"## {escape_markdown(title)}", *map(layout_markdown, layouts(table))]
    if table.with_notes:
        parts.append(escape_markdown(sources(table)))
    return "\n\n".join(filter(None, parts)) + "\n"


def layout_markdown(layout: Layout) -> str:
    caption = " ".join(f"{escape_markdown(it.text).rstrip('.')}." for it in layout.caption[1:])
    notes = [*layout.notes, *(f"({letter}) {note}" for letter, note in layout.footnotes.items())]
    parts = [caption, _pipes(layout), "\n".join(f"- {escape_markdown(note)}" for note in notes)]
    return "\n\n".join(filter(None, parts))


def sources(table: Table) -> str:
    """Name each cited paper, and the methods that come from it."""
    names: dict[str, dict[str, None]] = {}
    for line in table.lines:
        if line.reference:
            names.setdefault(str(line.reference), {})[line.title or line.first.label] = None
    cited = [f"{paper} ({', '.join(its)})" if len(names) > 1 else paper for paper, its in names.items()]
    return f"Sources: {'; '.join(cited)}." if cited else ""


def _pipes(layout: Layout) -> str:
    """Markdown has one line of headings and no spans. That line names the datasets, and the next the rest."""
    size = len(layout.header)
    datasets = [""] * layout.text_columns
    for dataset, span in layout.datasets:
        datasets += [_entry(dataset), *[""] * (span - 1)]
    rows = [list(map(escape_markdown, layout.header))]
    for heading, its in layout.groups:
        if heading:
            rows.append([f"*{escape_markdown(heading)}*", *[""] * (size - 1)])
        rows += [list(map(_entry, row)) for row in its]
    align = ["left" if at < layout.text_columns else "right" for at in range(size)]
    return tabulate(rows, datasets, "pipe", disable_numparse=True, colalign=align)


def _entry(entry: Entry) -> str:
    text = escape_markdown(entry.text)
    if entry.spread:
        text += f" ± {entry.spread}"
    if entry.bold or entry.italic:
        text = f"**{text}**" if entry.bold else f"*{text}*"
    return f"{text} ({', '.join(entry.marks)})" if entry.marks else text


def as_csv(tables: Sequence[Table]) -> str:
    """Write a line for each cell."""
    out, cells = io.StringIO(), [msgspec.structs.asdict(cell) for table in tables for cell in table.cells]
    for cell in cells:
        cell["notes"] = " ".join(cell["notes"])
        cell["interval_low"], cell["interval_high"] = cell.pop("interval") or (None, None)
    lines = [list(cells[0]), *(map(inert, cell.values()) for cell in cells)]
    csv.writer(out, lineterminator="\n").writerows(lines)
    return out.getvalue()


def inert(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


def as_json(tables: Sequence[Table]) -> str:
    cells = [cell for table in tables for cell in table.cells]
    return msgspec.json.format(msgspec.json.encode(cells), indent=1).decode() + "\n"


def as_html(tables: Sequence[Table]) -> str:
    from amodalbench.report.html import tables_page  # Jinja is slow to import

    return tables_page(tables)


FORMATS: dict[str, Callable[[Sequence[Table]], str]] = {
    "md": lambda tables: "\n".join(map(markdown, tables)),
    "latex": lambda tables: "\n".join(map(latex, tables)),
    "csv": as_csv,
    "json": as_json,
    "html": as_html,
}
