"""One self-contained page. Jinja escapes every value, and the page's policy lets it load nothing."""

import base64
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from amodalbench.report.layout import lay_out
from amodalbench.report.text import sources
from amodalbench.tables.table import Table

if TYPE_CHECKING:
    from amodalbench.data.pixels import Rgb
    from amodalbench.report.gallery import Panel


class Figures(NamedTuple):
    """Of one table on one dataset."""

    charts: bytes | None = None  # SVG
    panels: Sequence["Panel"] = ()
    absent: str = ""  # why some or all methods are not in the gallery
    command: str = ""  # that would bring them in


class Section(NamedTuple):
    table: Table
    figures: Sequence[Figures] = ()  # by dataset, or none


class CurveFigure(NamedTuple):
    group: str
    title: str
    svg: bytes = b""
    problem: str = ""  # why there is no picture


def table_page(table: Table) -> str:
    return report_page([Section(table)], f"{table.spec.name}: {table.spec.title}")


def report_page(tables: Sequence[Section], title: str, curves: Sequence[CurveFigure] = ()) -> str:
    templates = Environment(
        loader=PackageLoader("amodalbench"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(jpeg=_jpeg, svg=lambda content: _address("image/svg+xml", content))
    sections = [_section(table, figures) for table, figures in tables]
    page = templates.get_template("page.html.jinja")
    return page.render(title=title, sections=sections, curves=curves) + "\n"


def _section(table: Table, figures: Sequence[Figures]) -> dict[str, Any]:
    layout = lay_out(table)
    names = [""] if table.published_only else [block.first.measured_on for block in table.blocks]
    parts = zip(names, layout.grids, figures or [Figures()] * len(names), strict=True)
    blocks = [{"dataset": name, "grid": grid, "figures": shown} for name, grid, shown in parts]
    return {"table": table.spec, "layout": layout, "blocks": blocks, "sources": sources(table)}


def _jpeg(pixels: "Rgb") -> str:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "JPEG", quality=80, optimize=True)
    return _address("image/jpeg", content.getvalue())


def _address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
