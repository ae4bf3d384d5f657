"""Render one self-contained page. Jinja escapes every value, and the page's policy lets it load nothing."""

import base64
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from amodalbench.report import text
from amodalbench.report.definitions import anchor_of, define_set, definitions, glossary
from amodalbench.report.latex import as_float
from amodalbench.report.layout import DATA, layouts
from amodalbench.report.rows import PrintedRow, file_notes
from amodalbench.tables.table import Block, Table

if TYPE_CHECKING:
    from amodalbench.data.pixels import Rgb
    from amodalbench.report.gallery import Panel
    from amodalbench.report.leaders import Standing

Drawn = tuple[bytes, bytes]  # two SVG files of one figure, wide and narrow


class BlockFigures(NamedTuple):
    """What a report shows of one table on one dataset, besides the numbers."""

    block: Block
    standing: "Standing | None"
    charts: Drawn | None = None
    panels: Sequence["Panel"] = ()
    pictured: Sequence[str] = ()  # the labels of the rows in the panels
    absent: str = ""  # why some or all rows are not in the gallery
    command: str = ""  # the command that would bring them in


class CurveFigure(NamedTuple):
    group: str
    title: str
    charts: Drawn | None = None
    problem: str = ""  # why there is no picture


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


def tables_page(tables: Sequence[Table]) -> str:
    return report_page([(table, []) for table in tables], tables[0].heading if len(tables) == 1 else "Tables")


def report_page(
    tables: Sequence[tuple[Table, Sequence[BlockFigures]]],
    title: str,
    answers: dict[str, list["Standing"]] | None = None,
    curves: Sequence[CurveFigure] = (),
) -> str:
    sections = [_section(f"table-{at}", *each) for at, each in enumerate(tables, 1)]
    return render(
        "page.html.jinja",
        title=title,
        answers=answers or {},
        sections=sections,
        parts=[part for section in sections for part in section["parts"]],
        curves=curves,
        definitions=definitions([table for table, _ in tables]),
        glossary=glossary(),
        data=DATA,
        anchor_of=anchor_of,
        define_set=define_set,
        notes_on_leader=_notes_on_leader,
    )


def _section(id_: str, table: Table, figures: Sequence[BlockFigures]) -> dict[str, Any]:
    grids = []
    for at, layout in enumerate(layouts(table), 1):
        label = table.spec.name if at == 1 else f"{table.spec.name}-{at}"
        copies = {"LaTeX": as_float(layout, label, cite=False), "Markdown": text.layout_markdown(layout)}
        grids.append((layout, {**copies, "CSV": text.as_csv([table])} if at == 1 else copies))
    parts = [{"id": f"{id_}-{at}", "table": table, **it._asdict()} for at, it in enumerate(figures, 1)]
    return {"id": id_, "table": table, "grids": grids, "parts": parts, "sources": text.sources(table)}


def _notes_on_leader(standing: "Standing") -> list[str]:
    leader = standing.lines[0]
    return [it.text for it in file_notes(standing.table, PrintedRow([leader], "measured"), leader) if it.rows]


def _jpeg(pixels: "Rgb") -> str:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "JPEG", quality=80, optimize=True)
    return _data_url("image/jpeg", content.getvalue())


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
