"""Render one self-contained page. Jinja escapes every value, and the page's policy lets it load nothing."""

import base64
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from amodalbench import scenes
from amodalbench.catalog import Source, known
from amodalbench.data.cards import cards
from amodalbench.files import key_of, read_yaml
from amodalbench.report import text
from amodalbench.report.latex import as_float
from amodalbench.report.layout import DATA, layouts
from amodalbench.store.request import flat
from amodalbench.tables.cells import Line, Table
from amodalbench.tables.published import references
from amodalbench.tables.spec import Row

GLOSSARY = read_yaml(Path(__file__).with_name("definitions.yaml"))


class GlossaryEntry(NamedTuple):
    term: str
    text: str
    source: str = ""
    anchor: str = ""  # the id by which the page links to it


def render(template: str, **values: Any) -> str:
    """Render one of the package's HTML templates. The filters `jpeg` and `svg` embed pictures."""
    templates = Environment(
        loader=PackageLoader("amodalbench"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(jpeg=_jpeg, svg=lambda content: _data_url("image/svg+xml", content))
    return templates.get_template(template).render(values) + "\n"


def tables_page(tables: Sequence[Table], title: str = "", **report: Any) -> str:
    """`report` holds what a report adds to its tables: `answers`, `parts` and `curves`."""
    return render(
        "page.html.jinja",
        title=title or (tables[0].heading if len(tables) == 1 else "Tables"),
        sections=[_section(f"table-{at}", table) for at, table in enumerate(tables, 1)],
        definitions=_definitions(tables),
        glossary=GLOSSARY,
        data=DATA,
        anchor_of=_anchor_of,
        define_set=_define_set,
        **{"answers": {}, "parts": [], "curves": [], **report},
    )


def _section(id_: str, table: Table) -> dict[str, Any]:
    grids = []
    for at, layout in enumerate(layouts(table), 1):
        label = table.spec.name if at == 1 else f"{table.spec.name}-{at}"
        copies = {"LaTeX": as_float(layout, label, cite=False), "Markdown": text.layout_markdown(layout)}
        grids.append((layout, {**copies, "CSV": text.as_csv([table])} if at == 1 else copies))
    return {"id": id_, "table": table, "grids": grids, "sources": text.sources(table)}


def _jpeg(pixels: np.ndarray) -> str:
    _, content = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 80])
    return _data_url("image/jpeg", content.tobytes())


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _definitions(tables: Sequence[Table]) -> dict[str, list[GlossaryEntry]]:
    """Return the definitions by heading. Only what the tables use is defined."""
    cells = [cell for table in tables for cell in table.cells]
    protocols = {it for cell in cells for it in (cell.protocol, cell.published_protocol, "standard")}
    lines = [line for table in tables for line in table.lines if line.row.method]
    # Each method comes before its variants.
    lines.sort(key=lambda it: ((it.title or it.row.name).lower(), bool(it.row.set or it.row.about)))
    return {
        "Results": _used("results", GLOSSARY["results"]),
        "Tasks": _used("tasks", {table.spec.task for table in tables}),
        "Tier": _used("tiers", {table.tier for table in tables if table.tier_matters}),
        "Metrics": _used("metrics", {cell.metric for cell in cells}),
        "Protocols": _used("protocols", protocols),
        "Inputs": _used("inputs", GLOSSARY["inputs"]),
        "Sets": list(dict.fromkeys(_define_set(name) for table in tables for name in _sets(table))),
        "Methods": list({_anchor_of(line.row): _method(line) for line in lines}.values()),
    }


def _anchor_of(row: Row) -> str:
    """Rows that run one method with the same settings share a definition."""
    return f"define-{key_of(row.method, str(sorted(flat(row.set).items())), row.about)}"


def _used(kind: str, terms: Collection[str | None]) -> list[GlossaryEntry]:
    return [_entry(term, entry) for term, entry in GLOSSARY[kind].items() if term in terms]


def _entry(term: str, entry: str | list[str]) -> GlossaryEntry:
    words, source = (entry, "") if isinstance(entry, str) else entry
    source = references()[source].in_full if source in references() else source
    return GlossaryEntry(term, words, source, "define-shipped" if term == "shipped" else "")


def _method(line: Line) -> GlossaryEntry:
    row, title = line.row, line.title or line.row.name
    method = _entry(title, GLOSSARY["methods"].get(row.method or "", "A plugin."))
    sentences = [method.text]
    if row.set:
        settings = ", ".join(f"{key}={value}" for key, value in flat(row.set).items())
        sentences = [f"{title} with {settings}.", f"{title}: {method.text}"]
    if line.first.reconstruction:
        sentences.append("It was rebuilt without its authors' code.")
    term = line.first.label if row.set or row.about else title
    source = line.reference.in_full if line.reference else method.source
    return GlossaryEntry(term, " ".join([row.about, *sentences]).strip(), source, _anchor_of(row))


def _sets(table: Table) -> Iterator[str]:
    """Name those that are tested on, those that published values are about, and those trained on."""
    for block in table.blocks:
        yield block.column.dataset(table.tier)
        if any(cell.published is not None for line in block.lines for cell in line.cells):
            yield block.column.official
    trained_on = {name for line in table.lines for name in line.first.trained_on.split(" + ")}
    yield from (name for name in known() if name in trained_on)


def _define_set(dataset: str) -> GlossaryEntry:
    name = Source.parse(dataset).name
    if name in scenes.NAMES:
        return GlossaryEntry(
            name, f"Generated: {scenes.DESCRIPTIONS[name]}.", "amodalbench's scene generator"
        )
    if not (card := cards().get(name)):
        return GlossaryEntry(name, "Own data.")
    sources = [card.labelled_by, *(download.url for download in card.downloads[:1])]
    return GlossaryEntry(card.title, f"The set {name}: {card.description}.", "; ".join(filter(None, sources)))
