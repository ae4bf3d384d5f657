"""A table as one LaTeX float, and the BibTeX that it cites. Whatever a name holds, it stays text."""

import re
from collections.abc import Iterable, Iterator
from string import ascii_lowercase

from amodalbench.report.grid import Entry, Grid
from amodalbench.report.side_by_side import side_by_side
from amodalbench.tables.references import Reference
from amodalbench.tables.table import Table

COLUMN_WIDTH = 66  # characters that fit one column of a two-column page, when shrunk a little
_SYMBOLS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ≤≥≈∞±×"
_SYMBOL_NAMES = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau
    upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega
    leq geq approx infty pm times"""
ESCAPES = str.maketrans(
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
        # pdfLaTeX stops at these in UTF-8, and methods are often named with them.
        **{char: rf"$\{name}$" for char, name in zip(_SYMBOLS, _SYMBOL_NAMES.split(), strict=True)},
        "–": "--",
        "✓": r"\checkmark{}",
    }
)
# BibTeX counts braces even after a backslash.
BIBTEX_ESCAPES = {**ESCAPES, ord("{"): r"\textbraceleft{}", ord("}"): r"\textbraceright{}"}


def escape_latex(text: str) -> str:
    return " ".join(text.split()).translate(ESCAPES)


def latex(table: Table) -> str:
    layout = side_by_side(table)
    (grid,) = layout.grids
    caption = [escape_latex(table.spec.title), *map(_text, grid.caption)]
    notes = list(map(escape_latex, layout.notes))
    notes += [rf"{_marks([at])}\,{escape_latex(note)}" for at, note in enumerate(layout.footnotes, 1)]
    body = list(_tabular(grid))
    float_ = "table*" if max(_width(grid), _heading_width(grid)) > COLUMN_WIDTH else "table"
    name = table.spec.name + f"-{table.tier}" * (table.tier != "paper")
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}. The option --bibtex FILE writes the entries that it cites.",
        rf"\begin{{{float_}}}[t]",
        r"\centering",
        rf"\caption{{{' '.join(each.removesuffix('.') + '.' for each in caption)}}}",
        rf"\label{{tab:{re.sub('[^A-Za-z0-9]+', '-', name)}}}",
        r"\smallskip\small\setlength{\tabcolsep}{4pt}",
        *[r"\providecommand{\checkmark}{$\surd$}"] * any(r"\checkmark" in line for line in body),
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        *body,
        *[rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {' '.join(notes)}}}"] * bool(notes),
        rf"\end{{{float_}}}",
    ]
    return "\n".join(lines) + "\n"


def _tabular(grid: Grid) -> Iterator[str]:
    columns = list(zip(*(row for group in grid.groups for row in group.rows), strict=True))
    ticks = [any(entry.text in ("✓", "×") for entry in column) for column in columns] or [False]
    align = "".join("c" if tick else "l" for tick in ticks[: grid.text_columns])
    yield rf"\begin{{tabular}}{{{align}{'c' * (len(grid.header) - grid.text_columns)}}}"
    yield r"\toprule"
    spans = [rf"\multicolumn{{{size}}}{{c}}{{{escape_latex(name)}}}" for name, size in grid.spans]
    yield " & ".join([""] * grid.text_columns + spans) + r" \\"
    last = grid.text_columns
    for _, size in grid.spans:
        yield rf"\cmidrule(lr){{{last + 1}-{(last := last + size)}}}"
    metrics = map(_metric, grid.header[grid.text_columns :])
    names = list(map(escape_latex, grid.header[: grid.text_columns]))
    # LaTeX would give all the room that a long heading needs to the last column.
    if (lacking := _heading_width(grid) - _width(grid)) > 0:
        first = max(len(entry.text) + 4 * bool(entry.cite) for entry in columns[0])
        names[0] = rf"\makebox[{(first + lacking) / 2:.1f}em][l]{{{names[0]}}}"
    yield " & ".join([*names, *metrics]) + r" \\"
    for group in grid.groups:
        yield r"\midrule"
        if group.heading:
            yield rf"\multicolumn{{{len(grid.header)}}}{{l}}{{\emph{{{escape_latex(group.heading)}}}}} \\"
        for row in group.rows:
            numbers = map(_number, row[grid.text_columns :], columns[grid.text_columns :])
            yield " & ".join([*map(_text, row[: grid.text_columns]), *numbers]) + r" \\"
    yield r"\bottomrule"
    yield r"\end{tabular}}"


def _text(entry: Entry) -> str:
    return (
        escape_latex(entry.text)
        + (rf"~\cite{{{entry.cite.key}}}" if entry.cite else "")
        + _marks(entry.marks)
    )


def _number(entry: Entry, column: tuple[Entry, ...]) -> str:
    """Padded to the column's widest, so that the decimal points of centred numbers line up."""
    text = escape_latex(entry.text)
    text = rf"\textbf{{{text}}}" if entry.bold else rf"\textit{{{text}}}" if entry.italic else text
    if entry.text != "–" and (short := max(len(other.text) for other in column) - len(entry.text)):
        text = rf"\phantom{{{'0' * short}}}{text}"
    if spread := entry.spread or next((other.spread for other in column if other.spread), ""):
        shown = rf"\scriptsize$\pm${spread}"
        text += f"{{{shown}}}" if entry.spread else rf"\phantom{{{shown}}}"
    widest = max((other.marks for other in column), key=len)
    room = rf"\phantom{{{_marks(widest[1:])}}}" if widest[1:] else ""  # one mark fits between columns
    return text + (rf"\rlap{{{_marks(entry.marks)}}}" if entry.marks else "") + room


def _marks(marks: Iterable[int]) -> str:
    """Letters, since a number would pass for a citation or a power."""
    letters = [ascii_lowercase[(mark - 1) % 26] * (1 + (mark - 1) // 26) for mark in marks]
    return rf"\textsuperscript{{{','.join(letters)}}}" if letters else ""


def _metric(name: str) -> str:
    parts = re.fullmatch(r"(AP|AR|mIoU)_?([a-z0-9]+)", name)
    return rf"{parts[1]}$_\mathrm{{{parts[2]}}}$" if parts else escape_latex(name)


def _width(grid: Grid) -> float:
    """Roughly, in characters."""
    rows = [row for group in grid.groups for row in group.rows]
    sizes = [
        [len(it.text) + len(it.spread) + 4 * bool(it.cite) + len(it.marks) for it in row] for row in rows
    ]
    return sum(1.5 + max(column) for column in zip(map(len, grid.header), *sizes, strict=True))


def _heading_width(grid: Grid) -> int:
    return max((len(group.heading) for group in grid.groups), default=0)


def bibtex(tables: Iterable[Table], existing: str = "") -> str:
    """`existing`, followed by the cited entries that it lacks."""
    cited = {each.key: each for table in tables for each in side_by_side(table).references()}
    new = cited.keys() - set(re.findall(r"@\w+\s*[{(]\s*([^,\s]+)", existing))
    return "\n".join(filter(None, [existing, *(_bibtex_entry(cited[key]) for key in sorted(new))]))


def _bibtex_entry(reference: Reference) -> str:
    fields = {
        "author": " and ".join(reference.authors),
        "key": "" if reference.authors else reference.key,  # what BibTeX sorts by instead
        "title": reference.title.rstrip("."),
        "booktitle": reference.conference,
        "howpublished": reference.found_at,
        "year": str(reference.year or ""),
    }
    escaped = {
        name: " ".join(text.split()).translate(BIBTEX_ESCAPES) for name, text in fields.items() if text
    }
    escaped["title"] = f"{{{escaped['title']}}}"  # keeps its capitals
    body = "".join(f"  {name} = {{{text}}},\n" for name, text in escaped.items())
    return f"@{'inproceedings' if reference.conference else 'misc'}{{{reference.key},\n{body}}}\n"
