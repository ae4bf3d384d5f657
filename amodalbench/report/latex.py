"""Render tables as LaTeX, with their BibTeX. Whatever a name holds, it stays text."""

# ruff: noqa: RUF001 - the tables below are about characters that look like others

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from amodalbench.report.layout import TICKS, Entry, Layout, lay_out
from amodalbench.tables.cells import Table
from amodalbench.tables.published import Reference

# These many characters fit one column of a two-column page.
COLUMN_WIDTH = 70  # of the table, when it is shrunk a little
COLUMN_NOTES = 210  # of notes, in about three lines

# Each of these is a character and the name of its command.
_MATH = """αalpha βbeta γgamma δdelta εvarepsilon ϵepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu νnu ξxi
    πpi ρrho σsigma ςvarsigma τtau υupsilon φvarphi ϕphi χchi ψpsi ωomega ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi
    ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega ≤leq ≥geq ≈approx ≠neq ∞infty ±pm ×times ÷div ·cdot ∘circ ℓell ★star
    ☆star ∗ast →rightarrow ←leftarrow ↔leftrightarrow ↑uparrow ↓downarrow ∇nabla ∂partial ∈in ∪cup ∩cap
    ⊕oplus ⊗otimes ′prime ✓surd ✔surd ✗times"""
_WORDS = """ßss æae ÆAE œoe ŒOE øo ØO łl ŁL ıi §S †dag ‡ddag £pounds ©copyright ®textregistered °textdegree
    •textbullet \\textbackslash ~textasciitilde ^textasciicircum <textless >textgreater |textbar"""
_ESCAPES = {
    **{char: f"\\{char}" for char in "&%$#_"},
    # Braced, so that a row starting with one isn't read as an argument of the line break before it.
    **{char: f"{{{char}}}" for char in "[]*"},
    **{each[0]: f"$\\{each[1:]}$" for each in _MATH.split()},
    **{each[0]: f"\\{each[1:]}{{}}" for each in _WORDS.split()},
    **dict(zip("οΑΒΕΖΗΙΚΜΝΟΡΤΧ", "oABEZHIKMNOPTX", strict=True)),  # these Greek letters look Latin
    **{"–": "--", "—": "---", "−": "$-$", "‐": "-", "‘": "`", "’": "'", "“": "``", "”": "''"},
    **{"«": "``", "»": "''", "⁄": "/"},
    # BibTeX counts braces even after a backslash.
    **{"{": r"\textbraceleft{}", "}": r"\textbraceright{}"},
}
_COMBINING = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327"
_ACCENTS = dict(zip(_COMBINING, "`'^~=u.\"rHvdc", strict=True))
# The positions of the letters in the AMS font wncyr, which every TeX distribution has.
_CYRILLIC = {
    letter: start + offset
    for start, letters in (
        (0, "ЊЉЏЭІЄЂЋњљџэієђћЮЖЙЁѴѲЅЯюжйёѵѳѕя"),
        (65, "АБЦДЕФГХИЈКЛМНОПЧРСТУВЩШЫЗ"),
        (94, "ЬЪ"),
        (97, "абцдефгхијклмнопчрстувщшыз"),
        (126, "ьъ"),
    )
    for offset, letter in enumerate(letters)
}
# A caption is also written to a file, where a new name would be undefined. So the group borrows an old one.
_CYRILLIC_FONT = r"\font\nullfont=wncyr10 at 1em\nullfont"


def latex(table: Table) -> str:
    name = table.spec.name if table.tier == "paper" else f"{table.spec.name}-{table.tier}"
    return as_float(lay_out(table, for_paper=True), label=name, cite=True)


def as_float(layout: Layout, label: str, cite: bool) -> str:
    """Without `cite` it needs no bibliography."""
    caption = " ".join(_text(sentence, cite).removesuffix(".") + "." for sentence in layout.caption)
    notes = list(map(escape_latex, layout.notes))
    notes += [rf"{_marks([letter])}\,{escape_latex(note)}" for letter, note in layout.footnotes.items()]
    too_wordy = len(" ".join([*layout.notes, *layout.footnotes.values()])) > COLUMN_NOTES
    environment = "table*" if too_wordy or max(_widths(layout)) > COLUMN_WIDTH else "table"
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
    of_columns, of_headings = _widths(layout)
    if (lacking := of_headings - of_columns) > 0:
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


def _widths(layout: Layout) -> tuple[float, int]:
    """Estimate the width of all columns and that of the longest group heading, in characters."""
    lengths = [list(map(len, layout.header)), *(list(map(_length, row)) for row in layout.rows)]
    of_headings = max((len(heading) for heading, _ in layout.groups), default=0)
    return sum(1.5 + max(column) for column in zip(*lengths, strict=True)), of_headings


def bibtex(tables: Iterable[Table], existing: str = "") -> str:
    """Return `existing`, followed by the cited entries that it lacks."""
    layouts = (lay_out(table, for_paper=True) for table in tables)
    cited = {it.cite.key: it.cite for each in layouts for it in chain(each.caption, *each.rows) if it.cite}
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


def escape_latex(text: str) -> str:
    """Write ASCII that prints as the text with no package. What TeX's fonts lack prints like [U+4E2D]."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    return re.sub(f"[{''.join(_CYRILLIC)}]+|.", lambda match: _escaped(match[0]), text)


def _escaped(piece: str) -> str:
    """`piece` is a word in Cyrillic, or any other one character."""
    if piece[0] in _CYRILLIC:
        letters = "".join(rf"\char{_CYRILLIC[letter]}{{}}" for letter in piece)
        return f"{{{_CYRILLIC_FONT}{letters}}}"
    if piece in _ESCAPES or (piece.isascii() and piece.isprintable()):
        return _ESCAPES.get(piece, piece)
    simpler = unicodedata.normalize("NFKD", piece)
    if simpler == piece:
        return f"{{[}}U+{ord(piece):04X}{{]}}"
    result = escape_latex("".join(char for char in simpler if not unicodedata.combining(char)))
    accents = [_ACCENTS[char] for char in simpler if char in _ACCENTS]
    if accents and len(result) == 1:  # TeX sets one accent, and only on a plain letter
        return rf"{{\{accents[0]}{{{result}}}}}"
    for tag, command in (("<sub>", "textsubscript"), ("<super>", "textsuperscript")):
        if unicodedata.decomposition(piece).startswith(tag):
            return rf"\{command}{{{result}}}"
    return result
