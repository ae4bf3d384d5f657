"""Tables as Markdown, LaTeX, CSV and JSON. Whatever a name holds, it stays text."""

import csv
import io
import re
from collections.abc import Callable

import msgspec
from tabulate import tabulate

from amodalbench.report.layout import TEXT_COLUMNS, Entry, lay_out
from amodalbench.report.table import Cell, Table, Verdict

_SYMBOLS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ≤≥≈∞"
_SYMBOL_NAMES = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau
    upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega leq geq approx infty"""
LATEX_ESCAPES = str.maketrans(
    {
        **{char: f"\\{char}" for char in "&%$#_{}"},
        # Braced, so that a row starting with one isn't read as an argument of the line break before it.
        **{char: f"{{{char}}}" for char in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        # pdfLaTeX stops at these in UTF-8, and methods are often named with them.
        **{char: rf"$\{name}$" for char, name in zip(_SYMBOLS, _SYMBOL_NAMES.split(), strict=True)},
        "–": "--",
    }
)


def escape_markdown(text: str) -> str:
    # An underscore inside a word is never emphasis, which keeps mIoU_full readable in a terminal.
    return re.sub(r"[\\`*\[\]<>&|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def escape_latex(text: str) -> str:
    return " ".join(text.split()).translate(LATEX_ESCAPES)


def markdown(table: Table) -> str:
    def show(entry: Entry) -> str:
        text = escape_markdown(entry.text)
        return (f"**{text}**" if entry.bold else text) + "".join(f" ({mark})" for mark in entry.marks)

    layout = lay_out(table)
    parts = [f"## {escape_markdown(f'{table.name}: {table.title}')}", table.caveat()]
    for grid in layout.grids:
        align = ["left"] * TEXT_COLUMNS + ["right"] * (len(grid.header) - TEXT_COLUMNS)
        rows, header = [list(map(show, row)) for row in grid.rows], list(map(escape_markdown, grid.header))
        parts += [
            escape_markdown(grid.caption),
            tabulate(rows, header, "pipe", disable_numparse=True, colalign=align),
        ]
    parts.append(
        "\n".join(f"{mark}. {escape_markdown(note)}" for mark, note in enumerate(layout.footnotes, 1))
    )
    return "\n\n".join(filter(None, [*parts, *map(escape_markdown, table.notes)])) + "\n"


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


def latex(table: Table) -> str:
    """One `table` environment per dataset. It needs the booktabs and graphicx packages."""

    def show(entry: Entry) -> str:
        text = escape_latex(entry.text)
        marks = rf"\textsuperscript{{{','.join(map(str, entry.marks))}}}" if entry.marks else ""
        return (rf"\textbf{{{text}}}" if entry.bold else text) + marks

    layout = lay_out(table)
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for grid in layout.grids:
        used = sorted({mark for row in grid.rows for mark in row[0].marks})
        notes = [rf"\textsuperscript{{{mark}}}{escape_latex(layout.footnotes[mark - 1])}" for mark in used]
        lines += [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{escape_latex(f'{table.title}. {grid.caption} {table.caveat()}')}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * TEXT_COLUMNS}{'r' * (len(grid.header) - TEXT_COLUMNS)}}}",
            r"\toprule",
            " & ".join(map(escape_latex, grid.header)) + r" \\",
            r"\midrule",
            *(" & ".join(map(show, row)) + r" \\" for row in grid.rows),
            r"\bottomrule",
            r"\end{tabular}}",
            rf"\par\smallskip{{\footnotesize {' '.join([*notes, *map(escape_latex, table.notes)])}}}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def as_csv(table: Table) -> str:
    """A line per cell."""
    out = io.StringIO()
    columns = [name for name in Cell.__struct_fields__ if name != "interval"]
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow([*columns, "interval_low", "interval_high"])
    for cell in table.cells:
        writer.writerow([*(_inert(getattr(cell, name)) for name in columns), *(cell.interval or ("", ""))])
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
