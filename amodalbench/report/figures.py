"""Charts, and the comparison figure. They use no pyplot, so they need no display and keep no state."""

import io
import statistics
import textwrap
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, NullLocator

from amodalbench.engine.curve import Curve, Series
from amodalbench.records.record import Record
from amodalbench.report.gallery import Panel
from amodalbench.tables.table import Line

FORMATS = ("pdf", "png", "svg")
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a `$` in a name is a dollar sign
    "text.usetex": False,
    "font.size": 9,
    "pdf.fonttype": 42,  # publishers refuse matplotlib's default Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "amodalbench",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
    "axes.axisbelow": True,
    "axes.titlesize": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
}
# Okabe and Ito's colours, which colour-blind readers can tell apart. With the markers, 56 distinct pairs.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#333333")
MARKERS = "osD^vPX*"
GREY = "#555555"
_OTHER_LINES = [(colour, dashes) for dashes in ("--", ":") for colour in reversed(COLOURS)]
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def charts(lines: Sequence[Line], title: str, format_: str) -> bytes:
    """Score against occlusion level, and against two costs, from the records alone."""
    metrics = [cell.metric for cell in lines[0].cells]
    at = metrics.index("mIoU_occ") if "mIoU_occ" in metrics else 0
    styles: list[dict[str, Any]] = [
        {"color": colour, "marker": marker, "markersize": 5}
        for _, colour, marker in zip(lines, cycle(COLOURS), cycle(MARKERS))
    ]
    columns = min(len(lines), 5)
    with matplotlib.rc_context(STYLE):
        figure = Figure((10, 3.1 + 0.2 * -(-len(lines) // columns)), layout="constrained")
        left, middle, right = figure.subplots(1, 3, width_ratios=[1.5, 1, 1])
        _by_occlusion(left, lines, styles)
        _by_cost(middle, lines, styles, at, lambda record: record.parameters)
        middle.set_xlabel("Parameters")
        middle.xaxis.set_major_formatter(EngFormatter(sep=""))
        _by_cost(right, lines, styles, at, lambda record: record.predict_seconds)
        right.set_xlabel("Seconds to predict the test set")
        figure.suptitle(". ".join([title, *_warnings(lines)]), fontsize=9, color="#555555")
        # Labels are given apart from the lines, or one with a leading underscore would be dropped.
        handles, labels = [Line2D([], [], **style) for style in styles], [each.first.label for each in lines]
        legend = figure.legend(
            handles, [""] * len(labels), loc="outside lower center", ncols=columns, frameon=False
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(label)
        return _saved(figure, format_)


def _warnings(lines: Sequence[Line]) -> Iterator[str]:
    """They go in the picture, which may travel without its page."""
    records = [record for each in lines for record in each.records]
    if any(record.route == "modal-detector" for record in records):
        yield "Completion methods' costs leave out their detector"
    if len({record.hardware for record in records}) > 1:
        yield "Times are from different hardware"


def _by_occlusion(axes: Axes, lines: Sequence[Line], styles: Sequence[dict[str, Any]]) -> None:
    scores = lines[0].records[0].scores
    metric = "AP" if scores.task == "detection" else "mIoU_full"
    levels = scores.breakdown.get("occlusion", [])
    for line, style in zip(lines, styles, strict=True):
        by_seed = [record.scores.breakdown.get("occlusion", []) for record in line.records]
        values = [_mean([group.metrics[metric] for group in level]) for level in zip(*by_seed, strict=True)]
        axes.plot(values, **style, linewidth=1.3)
    axes.set_xticks(range(len(levels)), [f"{level.name}\n({level.count:,})" for level in levels], fontsize=8)
    axes.set(xlabel="Share hidden (objects)" if levels else "No visible masks, so no levels", ylabel=metric)


def _by_cost(
    axes: Axes,
    lines: Sequence[Line],
    styles: Sequence[dict[str, Any]],
    at: int,
    cost: Callable[[Record], float | None],
) -> None:
    for line, style in zip(lines, styles, strict=True):
        cell, spent = line.cells[at], _mean([cost(record) for record in line.records])
        if cell.measured is not None:
            axes.plot(spent, cell.measured, **style, clip_on=False)
            if cell.interval:
                axes.plot([spent, spent], cell.interval, color=style["color"], linewidth=1)
    axes.set_ylabel(lines[0].cells[at].metric)
    axes.locator_params(axis="x", nbins=5)


def _mean(values: Sequence[float | None]) -> float:
    """NaN, which is not drawn, unless every seed has a value."""
    return statistics.fmean(float("nan") if value is None else value for value in values)


def curves(curve: Curve, method: str, format_: str) -> bytes:
    """One training's losses, rate, speed and validation scores, by step."""
    colour = COLOURS[0]
    parts = curve.losses if len(curve.losses) > 1 else {}  # a single one is the total
    panels: dict[str, dict[str, Series]] = {
        "Loss": {"total" if parts else next(iter(curve.losses), "total"): curve.loss, **parts},
        "Learning rate": {"": curve.rate},
        "Seconds a step": {"in all": curve.step_seconds, "waiting for data": curve.data_seconds},
        "Validation, percent": curve.validation,
    }
    with matplotlib.rc_context(STYLE):
        figure = Figure((10, 2.5 + 0.17 * max(map(len, panels.values())) / 2), layout="constrained")
        row = figure.subplots(1, 4, sharex=True, width_ratios=[1.6, 1, 1, 1])
        for axes, (title, named) in zip(row, panels.items(), strict=True):
            drawn = []
            for series, (shade, dashes) in zip(named.values(), cycle([(colour, "-"), *_OTHER_LINES])):
                marker = "o" if named is curve.validation or len(series) == 1 else ""
                points = np.reshape(series, (-1, 2)).T
                drawn += axes.plot(*points, color=shade, linestyle=dashes, marker=marker, ms=3, lw=1.2)
            axes.set(title=title, xlabel="Step")
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.locator_params(nbins=4)
            if any(named):
                below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.27), "columnspacing": 1}
                legend = axes.legend(drawn, [""] * len(drawn), ncols=1 + (len(drawn) > 2), **below)
                # Named afterwards, or a name with a leading underscore would be dropped.
                for text, name in zip(legend.get_texts(), named, strict=True):
                    text.set_text(name)
        if min((value for series in panels["Loss"].values() for _, value in series), default=0) > 0:
            row[0].set_yscale("log")
            row[0].yaxis.set_major_formatter("{x:g}")  # the default is written in math text
            row[0].yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            row[0].yaxis.set_minor_locator(NullLocator())
        row[0].set_xlim(left=0)
        row[2].set_ylim(bottom=0)
        if not curve.validation:
            row[3].set_yticks([])
            row[3].text(0.5, 0.5, "None logged", ha="center", color=GREY, transform=row[3].transAxes)
        return _saved(figure, format_)


def comparison(panel: Panel, title: str, format_: str) -> bytes:
    """A row per object and a column per method."""
    columns, rows = len(panel.rows), len(panel.objects)
    heads = [textwrap.fill(label, 15) for label, _ in panel.rows]
    top, bottom = 0.12 + 0.16 * max(head.count("\n") + 1 for head in heads), 0.25  # inches
    width, height = 1.2 * columns, 1.2 * rows + top + bottom
    with matplotlib.rc_context(STYLE):
        figure = Figure((width, height))
        spacing = {"left": 0.004, "right": 0.996, "wspace": 0.03, "hspace": 0.03}
        grid = figure.subplots(
            rows,
            columns,
            squeeze=False,
            gridspec_kw={**spacing, "bottom": bottom / height, "top": 1 - top / height},
        )
        plate = {"facecolor": "black", "alpha": 0.6, "linewidth": 0, "pad": 1.5}
        for column, head, (_, tiles) in zip(grid.T, heads, panel.rows, strict=True):
            column[0].set_title(head, fontsize=9, pad=4)
            for axes, tile in zip(column, tiles, strict=True):
                axes.imshow(tile.pixels, interpolation="none" if format_ != "png" else "antialiased")
                axes.set_axis_off()
                where = {"transform": axes.transAxes, "va": "bottom", "clip_on": True}
                axes.text(0.04, 0.04, tile.caption, color="white", fontsize=7, bbox=plate, **where)
        footer = f"{title}. Striped: beyond the visible mask."
        figure.text(0.5, 0.07 / height, footer, ha="center", fontsize=7, color="#555555", wrap=True)
        return _saved(figure, format_)


def _saved(figure: Figure, format_: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=format_, dpi=140, metadata=_UNDATED.get(format_))
    return content.getvalue()
