"""One self-contained page. Jinja escapes every value, and the page's policy lets it load nothing."""

import base64
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from amodalbench.report import text
from amodalbench.report.definitions import definitions, describe_set, glossary
from amodalbench.report.grid import DATA
from amodalbench.report.latex import latex
from amodalbench.report.layout import lay_out
from amodalbench.tables.table import Block, Table

if TYPE_CHECKING:
    from amodalbench.data.pixels import Rgb
    from amodalbench.report.gallery import Panel
    from amodalbench.report.leaders import Standing


class Figures(NamedTuple):
    """Of one table on one dataset."""

    charts: tuple[bytes, bytes] | None = None  # SVG, wide and narrow
    panels: Sequence["Panel"] = ()
    absent: str = ""  # why some or all methods are not in the gallery
    command: str = ""  # that would bring them in
    standing: "Standing | None" = None


class Section(NamedTuple):
    table: Table
    figures: Sequence[Figures] = ()  # by dataset, or none


class CurveFigure(NamedTuple):
    group: str
    title: str
    charts: tuple[bytes, bytes] | None = None  # SVG, wide and narrow
    problem: str = ""  # why there is no picture


def table_page(table: Table) -> str:
    return report_page([Section(table)], table.spec.title, alone=True)


def report_page(
    tables: Sequence[Section],
    title: str,
    opening: Sequence["Standing"] = (),
    curves: Sequence[CurveFigure] = (),
    alone: bool = False,
) -> str:
    """`alone`: the page is one table, and needs no navigation."""
    templates = Environment(
        loader=PackageLoader("amodalbench"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(jpeg=_jpeg, svg=lambda content: _address("image/svg+xml", content))
    page = templates.get_template("page.html.jinja").render(
        title=title,
        alone=alone,
        opening=opening,
        sections=[_section(f"table-{at}", *each) for at, each in enumerate(tables, 1)],
        curves=curves,
        definitions=definitions([each.table for each in tables]),
        glossary=glossary(),
        data=DATA,
    )
    return page + "\n"


def _section(id_: str, table: Table, figures: Sequence[Figures]) -> dict[str, Any]:
    layout = lay_out(table)
    facts = [{"cell": None}] if table.published_only else list(map(_facts, table.blocks))
    parts = zip(facts, layout.grids, figures or [Figures()] * len(facts), strict=True)
    return {
        "id": id_,
        "spec": table.spec,
        "layout": layout,
        "sources": text.sources(table),
        "copies": {"LaTeX": latex(table), "Markdown": text.markdown(table), "CSV": text.as_csv(table)},
        "blocks": [
            {**known, "id": f"{id_}-{at}", "title": table.spec.title, "grid": grid, "figures": shown}
            for at, (known, grid, shown) in enumerate(parts, 1)
        ],
    }


def _facts(block: Block) -> dict[str, Any]:
    records = [line.records for line in block.lines if line.records]
    seeds = max((len(each) for each in records if each[0].keys.train), default=0)
    untrained = "no seeds: nothing is trained here" if records else "not run"
    return {
        "cell": block.first,
        "about": describe_set(block.first),
        "seeds": f"{seeds} seed{'s' * (seeds > 1)}" if seeds else untrained,
        "hardware": "; ".join(sorted({record.hardware for each in records for record in each})),
    }


def _jpeg(pixels: "Rgb") -> str:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "JPEG", quality=80, optimize=True)
    return _address("image/jpeg", content.getvalue())


def _address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
