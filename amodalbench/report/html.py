"""Render the self-contained pages: of tables, and of the failures that `evaluate` and `compare` report.

Jinja escapes every value, and a page's policy lets it load nothing.
"""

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
from amodalbench.data.pixels import Rgb, encode_image, read_rgb
from amodalbench.errors import BadInput
from amodalbench.files import key_of, read_yaml
from amodalbench.masks import rle
from amodalbench.report import evaluation as words
from amodalbench.report import text
from amodalbench.report.drawing import Shape, overlay, window_about
from amodalbench.report.latex import as_float
from amodalbench.report.layout import DATA, layouts
from amodalbench.scoring import TASKS, Comparison, Evaluation, Scores
from amodalbench.scoring.diagnosis import RIM, visible_masks, wrong_pixels
from amodalbench.store.request import flat
from amodalbench.tables.cells import Line, Table, dataset_title
from amodalbench.tables.published import references
from amodalbench.tables.spec import Row

GLOSSARY = read_yaml(Path(__file__).with_name("definitions.yaml"))
SHOWN, TILE = 12, 256  # objects, and the longer side of a picture
# These are Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = {
    "missed_visible": (86, 180, 233),
    "missed_hidden": (0, 94, 200),
    "extra_rim": (240, 228, 66),
    "extra_on_neighbours": (213, 94, 0),
    "extra_on_background": (204, 121, 167),
}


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
    return _data_url("image/jpeg", encode_image(pixels, ".jpg", cv2.IMWRITE_JPEG_QUALITY, 80))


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
        source = "amodalbench's scene generator"
        words = f"The generated set {name}: {scenes.DESCRIPTIONS[name]}."
        return GlossaryEntry(dataset_title(name), words, source)
    if not (card := cards().get(name)):
        return GlossaryEntry(name, "Own data.")
    sources = [card.labelled_by, *(download.url for download in card.downloads[:1])]
    return GlossaryEntry(card.title, f"The set {name}: {card.description}.", "; ".join(filter(None, sources)))


def evaluation_page(evaluation: Evaluation, scores: Scores) -> bytes:
    table, main = evaluation.objects, TASKS[evaluation.task].main_metric
    worst = [at for at in np.lexsort((-table["size"], table["iou_full"])) if table["iou_full"][at] < 100]
    verdict = ""
    if scores.diagnosis:
        lost = {words.WORDS[kind].strip("()"): it[main] or 0 for kind, it in scores.diagnosis.costs.items()}
        if lost[kind := max(lost, key=lost.__getitem__)] > 0:
            verdict = f"The largest loss, {lost[kind]:.1f} points of {main}, is to {kind}."
    rule = "These have the lowest IoU. Among equals, the larger comes first."
    gallery = "Worst objects", rule, [_failure({"": evaluation}, at) for at in worst[:SHOWN]]
    title, tables = f"{evaluation.name} on {evaluation.truth.name}", words.score_tables(scores)
    return _page(title, words.counted(scores), scores.notes, verdict, tables=tables, galleries=[gallery])


def comparison_page(first: Evaluation, second: Evaluation, result: Comparison) -> bytes:
    gain = first.objects["iou_full"] - second.objects["iou_full"]
    sides, galleries = {"First: ": first, "Second: ": second}, []
    for name, lead in (("first", gain), ("second", -gain)):
        rows = [at for at in np.argsort(-lead, kind="stable")[: SHOWN // 2] if lead[at] > 0]
        rule = f"The {name} has the higher IoU on {(lead > 0).sum():,} of {len(lead):,} objects."
        galleries.append((f"Where the {name} leads most", rule, [_failure(sides, at) for at in rows]))
    title, lines = f"Two predictions on {first.truth.name}", words.compared(result, first.name, second.name)
    return _page(title, lines, result.notes, tables=words.comparison_tables(result), galleries=galleries)


def _page(title: str, lines: list[str], notes: list[str], verdict: str = "", **parts: object) -> bytes:
    parts["legend"] = {words.WORDS[kind]: colour for kind, colour in COLOURS.items()}
    page = render("failures.html.jinja", title=title, lines=lines, notes=notes, verdict=verdict, **parts)
    return page.encode(errors="backslashreplace")


def _failure(sides: dict[str, Evaluation], at: int) -> tuple[str, str, list[tuple[Rgb, str]]]:
    """Return a row's title, address and captioned pictures: its true mask, and then each side's errors."""
    first = next(iter(sides.values()))
    truth, instance, table = first.truth, first.objects["instance"][at], first.objects
    frame, masks = truth.frames[instance.frame], [side.objects["mask"][at] for side in sides.values()]
    x0, y0, x1, y1 = window_about(rle.box(rle.union([instance.amodal, *masks])), frame.height, frame.width)
    window = np.s_[y0:y1, x0:x1]
    shown = rle.union(visible_masks(truth.by_frame[instance.frame]) or [instance.amodal])
    true_masks = instance.amodal, instance.visible or instance.amodal, shown
    amodal, visible, objects = (rle.decode(mask)[window].copy() for mask in true_masks)
    near = cv2.dilate(amodal.view(np.uint8), np.ones((2 * RIM + 1, 2 * RIM + 1), np.uint8)) > 0
    try:
        photo = np.ascontiguousarray(read_rgb(truth, frame)[window])
    except BadInput:  # scoring needs no photos, so the visible masks stand in for one
        photo = np.dstack([np.where(objects, 120, 50).astype(np.uint8)] * 3)
    drawn = overlay(photo, [Shape(amodal, visible, (0, 230, 160))], TILE)
    tiles = [(drawn, "Truth, striped where hidden")]
    for (label, side), mask in zip(sides.items(), masks, strict=True):
        predicted, iou = rle.decode(mask)[window], side.objects["iou_full"][at]
        wrong = wrong_pixels(predicted, amodal, visible, objects, near)
        canvas = np.repeat(0.35 * photo.mean(axis=2, keepdims=True), 3, axis=2).astype(np.uint8)
        canvas[predicted & amodal] = 225
        for kind, pixels in wrong.items():
            canvas[pixels] = COLOURS[kind]
        cause = f"mainly {words.WORDS[max(wrong, key=lambda kind: wrong[kind].sum())]}"
        if iou == 100:
            cause = "exact"
        elif not predicted.any():
            cause = "no detection of its class finds it" if "score" in table else "nothing was predicted"
        sharp = cv2.INTER_NEAREST if max(canvas.shape) < TILE else cv2.INTER_AREA
        tile = cv2.resize(canvas, drawn.shape[1::-1], interpolation=sharp)
        tiles.append((tile, f"{label}IoU {iou:.0f}: {cause}"))
    hidden = "" if instance.visible is None else f", {table['hidden_share'][at]:.0%} hidden"
    return f"{table['class'][at]}{hidden}", f"{frame.path} ({truth.describe(instance)})", tiles
