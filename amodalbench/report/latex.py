"""Render a table as one LaTeX float, and write the BibTeX entries that it cites."""

import re
from collections.abc import Iterable, Iterator, Sequence

from amodalbench.report.latex_text import escape_latex
from amodalbench.report.layout import TICKS, Entry, Layout, lay_out
from amodalbench.tables.published import Reference
from amodalbench.tables.table import Table

# These many characters fit one column of a two-column page.
COLUMN_WIDTH = 70  # of the table, when it is shrunk a little
COLUMN_NOTES = 210  # of notes, in about three lines


def latex(table: Table) -> str:
    name = table.spec.name if table.tier == "paper" else f"{table.spec.name}-{table.tier}"
    return as_float(lay_out(table, for_paper=True), label=name, cite=True)


def as_float(layout: Layout, label: str, cite: bool) -> str:
    """Without `cite` it needs no bibliography."""
    caption = " ".join(_text(sentence, cite).removesuffix(".") + "." for sentence in layout.caption)
    notes = list(map(escape_latex, layout.notes))
    notes += [rf"{_marks([letter])}\,{escape_latex(note)}" for letter, note in layout.footnotes.items()]
    too_wide = max(_width(layout), _heading_width(layout)) > COLUMN_WIDTH
    too_wordy = len(" ".join([*layout.notes, *layout.footnotes.values()])) > COLUMN_NOTES
    environment = "table*" if too_wide or too_wordy else "table"
    needs = r"% Needs \usepackage{booktabs,graphicx}."
    lines = [
        f"{needs} The option --bibtex FILE writes the entries that it cites." if cite else needs,
        rf"\begin{{{environment}}}[t]",
        r"\centering",
        rf"\caption{{{caption}}}",
        rf"\label{{tab:{re.sub('[^A-Za-z0-9]+', '-', label)}}}",
        r"\smallskip\small\setlength{\tabcolsep}{4pt}\providecommand{\checkmark}{$\surd$}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        *_tabular(layout, cite),
    ]
    if notes:
        lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize\raggedright {' '.join(notes)}}}")
    return "\n".join([*lines, rf"\end{{{environment}}}"]) + "\n"


def _tabular(layout: Layout, cite: bool) -> Iterator[str]:
    texts, size = layout.text_columns, len(layout.header)
    columns = [[row[at] for row in layout.rows] for at in range(size)]
    ticks = [any(entry.text in TICKS.values() for entry in column) for column in columns]
    align = "".join("l" if at < texts and not ticks[at] else "c" for at in range(size))
    yield rf"\begin{{tabular}}{{{align}}}"
    yield r"\toprule"
    spans = [rf"\multicolumn{{{span}}}{{c}}{{{_text(heading)}}}" for heading, span in layout.datasets]
    yield " & ".join([""] * texts + spans) + r" \\"
    last = texts
    for _, span in layout.datasets:
        yield rf"\cmidrule(lr){{{last + 1}-{last + span}}}"
        last += span
    names = list(map(escape_latex, layout.header[:texts]))
    # LaTeX would give all the room that a long heading needs to the last column.
    if (lacking := _heading_width(layout) - _width(layout)) > 0:
        names[0] = rf"\makebox[{(max(map(_length, columns[0])) + lacking) / 2:.1f}em][l]{{{names[0]}}}"
    yield " & ".join([*names, *map(_metric, layout.header[texts:])]) + r" \\"
    for heading, rows in layout.groups:
        yield r"\midrule"
        if heading:
            yield rf"\multicolumn{{{size}}}{{l}}{{\emph{{{escape_latex(heading)}}}}} \\"
        for row in rows:
            numbers = map(_number, row[texts:], columns[texts:])
            yield " & ".join([*(_text(entry, cite) for entry in row[:texts]), *numbers]) + r" \\"
    yield r"\bottomrule"
    yield r"\end{tabular}}"


def _text(entry: Entry, cite: bool = False) -> str:
    text = r"\checkmark{}" if entry.text == TICKS[True] else escape_latex(entry.text)
    if cite and entry.cite:
        text += rf"~\cite{{{entry.cite.key}}}"
    if entry.marks and entry.text in TICKS.values():  # the ticks of a column stay in line
        return rf"{text}\rlap{{{_marks(entry.marks)}}}"
    return text + _marks(entry.marks)


def _number(entry: Entry, column: Sequence[Entry]) -> str:
    """Pad it to the column's widest, so that the decimal points of centred numbers line up."""
    text = escape_latex(entry.text)
    if entry.bold or entry.italic:
        text = rf"\textbf{{{text}}}" if entry.bold else rf"\textit{{{text}}}"
    if entry.text[0].isdigit():
        if short := max(len(it.text) for it in column if it.text[0].isdigit()) - len(entry.text):
            text = rf"\phantom{{{'0' * short}}}{text}"
        if entry.spread:
            text += rf"{{\scriptsize$\pm${entry.spread}}}"
        elif spread := max((other.spread for other in column), key=len):
            text += rf"\phantom{{\scriptsize$\pm${spread}}}"
    if entry.marks:
        text += rf"\rlap{{{_marks(entry.marks)}}}"
    if extra := max((other.marks[1:] for other in column), key=len):  # one mark fits between columns
        text += rf"\phantom{{{_marks(extra)}}}"
    return text


def _marks(letters: Sequence[str]) -> str:
    return rf"\textsuperscript{{{','.join(letters)}}}" if letters else ""


def _metric(name: str) -> str:
    parts = re.fullmatch(r"(AP|AR|mIoU)_?([a-z0-9]+)", name)
    return rf"{parts[1]}$_\mathrm{{{parts[2]}}}$" if parts else escape_latex(name.replace("_", " "))


def _length(entry: Entry) -> int:
    return len(entry.text) + len(entry.spread) + len(entry.marks) + (4 if entry.cite else 0)


def _width(layout: Layout) -> float:
    """Estimate the table's width in characters."""
    lengths = [list(map(len, layout.header)), *(list(map(_length, row)) for row in layout.rows)]
    return sum(1.5 + max(column) for column in zip(*lengths, strict=True))


def _heading_width(layout: Layout) -> int:
    return max((len(heading) for heading, _ in layout.groups), default=0)


def bibtex(tables: Iterable[Table], existing: str = "") -> str:
    """Return `existing`, followed by the cited entries that it lacks."""
    cited = {each.key: each for table in tables for each in lay_out(table, for_paper=True).references}
    new = cited.keys() - set(re.findall(r"@\w+\s*[{(]\s*([^,\s]+)", existing))
    return "\n".join(filter(None, [existing, *(_bibtex_entry(cited[key]) for key in sorted(new))]))


def _bibtex_entry(reference: Reference) -> str:
    fields = {
        "author": " and ".join(reference.authors),
        "key": "" if reference.authors else reference.key,  # BibTeX sorts by this instead
        "title": reference.title.rstrip("."),
        "booktitle": reference.conference,
        "howpublished": reference.found_at,
        "year": str(reference.year or ""),
    }
    escaped = {name: escape_latex(text) for name, text in fields.items() if text}
    escaped["title"] = f"{{{escaped['title']}}}"  # the braces keep its capitals
    body = "".join(f"  {name} = {{{text}}},\n" for name, text in escaped.items())
    return f"@{'inproceedings' if reference.conference else 'misc'}{{{reference.key},\n{body}}}\n"
