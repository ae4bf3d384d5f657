"""Tables as Markdown, CSV and JSON. Whatever a name holds, it stays text."""

import csv
import io
import re
from collections.abc import Callable
from itertools import zip_longest

import msgspec
from tabulate import tabulate

from amodalbench.report.grid import Entry, Grid
from amodalbench.report.latex import latex
from amodalbench.report.layout import lay_out
from amodalbench.tables.table import Table, Verdict


def escape_markdown(text: str) -> str:
    # An underscore inside a word is never emphasis, which keeps mIoU_full readable in a terminal.
    return re.sub(r"[\\`*\[\]<>&|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def markdown(table: Table) -> str:
    layout = lay_out(table)
    parts = [f"## {escape_markdown(f'{table.spec.name}: {table.spec.title}')}", layout.caveat]
    for grid in layout.grids:
        parts += [" ".join(f"{escape_markdown(it.text).rstrip('.')}." for it in grid.caption), _pipes(grid)]
    parts.append("\n".join(f"{at}. {escape_markdown(note)}" for at, note in enumerate(layout.footnotes, 1)))
    parts += map(escape_markdown, [*layout.notes, sources(table)])
    return "\n\n".join(filter(None, parts)) + "\n"


def sources(table: Table) -> str:
    """Each cited paper, and the methods that come from it."""
    names: dict[str, dict[str, None]] = {}
    for line in table.lines:
        if line.reference:
            names.setdefault(str(line.reference), {})[line.title or line.first.label] = None
    cited = [paper + f" ({', '.join(its)})" * (len(names) > 1) for paper, its in names.items()]
    return f"Sources: {'; '.join(cited)}." if cited else ""


def _pipes(grid: Grid) -> str:
    def show(entry: Entry) -> str:
        text = escape_markdown(entry.text) + f" ± {entry.spread}" * bool(entry.spread)
        stars = "**" if entry.bold else "*" * entry.italic
        return f"{stars}{text}{stars}" + "".join(f" ({mark})" for mark in entry.marks)

    datasets = [""] * grid.text_columns + [name for name, size in grid.spans for _ in range(size)]
    header = [escape_markdown(" ".join(words)) for words in zip_longest(datasets, grid.header, fillvalue="")]
    rows = []
    for group in grid.groups:
        rows += [[f"*{escape_markdown(group.heading)}*"] + [""] * (len(header) - 1)] * bool(group.heading)
        rows += [list(map(show, row)) for row in group.rows]
    align = ["left"] * grid.text_columns + ["right"] * (len(header) - grid.text_columns)
    return tabulate(rows, header, "pipe", disable_numparse=True, colalign=align)


def claims_markdown(verdicts: list[Verdict], tier: str) -> str:
    def difference(verdict: Verdict) -> str:
        if verdict.difference is None:
            return "–"
        return f"{verdict.difference:+.2f}" + (
            f" ± {verdict.margin:.2f}" if verdict.margin is not None else ""
        )

    rows = [
        [
            escape_markdown(each.claim),
            each.dataset,
            each.metric,
            difference(each),
            str(each.seeds),
            each.outcome,
        ]
        for each in verdicts
    ]
    header = ["Claim", "Measured on", "Metric", "Difference", "Seeds", "Finding"]
    intro = (
        "Paired differences, with a 95% margin over seeds and test items. "
        "One seed shows no spread between trainings, so it is always inconclusive."
    )
    grid = tabulate(rows, header, "pipe", disable_numparse=True)
    return f"## The papers' claims at tier {tier}\n\n{intro}\n\n{grid}\n"


def as_csv(table: Table) -> str:
    """A line per cell."""
    out, cells = io.StringIO(), [cell.flat() for cell in table.cells]
    lines = [list(cells[0]), *(map(_inert, cell.values()) for cell in cells)]
    csv.writer(out, lineterminator="\n").writerows(lines)
    return out.getvalue()


def _inert(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    return (
        f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
    )


def as_json(table: Table) -> str:
    return msgspec.json.format(msgspec.json.encode(table.cells), indent=1).decode() + "\n"


def as_html(table: Table) -> str:
    from amodalbench.report.html import table_page  # Jinja is slow to import

    return table_page(table)


FORMATS: dict[str, Callable[[Table], str]] = {
    "md": markdown,
    "latex": latex,
    "csv": as_csv,
    "json": as_json,
    "html": as_html,
}
