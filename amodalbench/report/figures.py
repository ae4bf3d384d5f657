"""Draw charts, training curves and the comparison figure. Without pyplot, they need no display."""

import io
import math
import statistics
import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullLocator

from amodalbench.engine.curve import Curve, Series
from amodalbench.report.drawing import Panel
from amodalbench.scoring import TASKS
from amodalbench.store.record import Record
from amodalbench.tables.cells import Line

# These are Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#e69f00", "#333333")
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
GREY = "#555555"
WIDE, NARROW = 11, 4.2  # inches across a page, and across a phone
_LINES = [{"color": colour, "ls": dashes} for dashes in ("-", "--", ":") for colour in COLOURS]
# The gap is in font sizes. As a share of the axes it would change with the layout, and cut off the last line.
_BELOW = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4, "columnspacing": 1}
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def charts(lines: Sequence[Line], title: str, format_: str, narrow: bool = False) -> bytes:
    """Give each line a row, across panels for its score, its score by occlusion level, and two costs.

    The panels stand side by side, or if `narrow`, in rows of two. Added rows have another colour.
    """
    lines = sorted(lines, key=lambda line: -(line.main.measured or 0))
    metric, machines = TASKS[lines[0].records[0].scores.task].main_metric, list(map(_timed_on, lines))
    machine = max(filter(None, machines), key=machines.count, default="")  # times from two don't compare

    def means(value: Callable[[Record], float | None]) -> list[float]:
        return [float(np.array(list(map(value, line.records)), float).mean()) for line in lines]

    def at_level(at: int, record: Record) -> float | None:  # by position, as releases spell the names apart
        return record.scores.breakdown["occlusion"][at].metrics[metric]

    # Each panel has a value for each line, or NaN, which is not drawn.
    main = lines[0].main.metric
    panels = {main: means(lambda record: record.scores.metrics[main])}
    for at, level in enumerate(lines[0].records[0].scores.breakdown.get("occlusion", [])):
        if level.count:
            panels[f"{level.name}\n({level.count:,})"] = means(partial(at_level, at))
    middle = f"After the first panel: {metric} by share hidden (objects).\n" if len(panels) > 1 else ""
    panels["Parameters"] = means(lambda record: record.parameters)
    remarks = [title]  # these go in the picture, which may travel without its page
    if machine:
        seconds = means(lambda record: record.predict_seconds)
        panels["Seconds to predict"] = np.where(np.array(machines) == machine, seconds, np.nan).tolist()
        remarks.append(f"Times are for the whole set, of the rows that ran here on {machine}")
    if any(line.first.route == "modal-detector" for line in lines):
        remarks.append("Costs leave out the shared detector")
    with matplotlib.rc_context({**STYLE, "savefig.bbox": "tight"}):
        figure = _a_row_each(lines, panels, narrow)
        figure.suptitle((".\n" if narrow else ". ").join(remarks), fontsize=9, color=GREY)
        figure.supxlabel(f"{middle}Each panel has its own scale.", fontsize=8, color=GREY)
        return _saved(figure, format_)


def _a_row_each(lines: Sequence[Line], panels: dict[str, list[float]], narrow: bool) -> Figure:
    labels, rows = [textwrap.fill(it.first.label, 22 if narrow else 44) for it in lines], range(len(lines))
    pitch = 0.06 + 0.14 * max(label.count("\n") + 1 for label in labels)  # inches
    ratios = [1.0, 1.0] if narrow else [1.5] + [1.0] * (len(panels) - 1)
    down = math.ceil(len(panels) / len(ratios))
    height = 0.6 + down * (0.6 + pitch * len(rows))
    figure = Figure((NARROW if narrow else WIDE, height), layout="constrained")
    grid = figure.subplots(down, len(ratios), width_ratios=ratios, squeeze=False)
    colours = [COLOURS[1 if line.row.added else 0] for line in lines]
    for spare in grid.flat[len(panels) :]:
        spare.remove()
    for axes, (title, values) in zip(grid.flat, panels.items(), strict=False):
        axes.scatter(values, rows, 25, colours, clip_on=False)
        axes.set_title(title, fontsize=8)
        axes.set(ylim=(len(rows) - 0.5, -0.5), yticks=[])
        axes.hlines(rows, 0, 1, "#e0e0e0", transform=axes.get_yaxis_transform(), lw=0.8, zorder=0)
        axes.margins(x=0.15)
        axes.locator_params(axis="x", nbins=3)
        axes.tick_params(labelsize=8)
        if title in ("Parameters", "Seconds to predict"):
            _scale_cost(axes, [value for value in values if value > 0])
        if title == "Parameters":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    for at, line in enumerate(lines):
        if line.main.interval:
            grid[0, 0].plot(line.main.interval, [at, at], color=colours[at], linewidth=1)
    for axes in grid[:, 0]:
        axes.set_yticks(rows, labels)
    return figure


def _scale_cost(axes: Axes, costs: list[float]) -> None:
    """One large model would press all the others against zero, so a wide range is logarithmic."""
    if costs and max(costs) > 10 * statistics.median(costs):
        first, last = 10 ** math.floor(math.log10(min(costs))), 2 * max(costs)
        axes.set_xscale("symlog", linthresh=first)  # a rule has no parameters
        axes.set_xlim(-0.3 * first, last)
        axes.set_xticks([first * step for step in (0, 1, 1e2, 1e4, 1e6) if first * step <= last])
        axes.xaxis.set_major_formatter("{x:g}")  # the default is written in math text


def _timed_on(line: Line) -> str:
    """Name the one machine here that timed a line, if any. Shipped times are from many, and busy ones."""
    machines = {record.hardware for record in line.records}
    timed = not line.first.shipped and line.records[0].predict_seconds is not None
    return machines.pop() if timed and len(machines) == 1 else ""


def curves(curve: Curve, narrow: bool = False) -> bytes:
    """Draw a training's losses, rate, speed and validation scores by step, as SVG. `narrow` stacks them."""
    parts = curve.losses if len(curve.losses) > 1 else {}  # a single one is the total
    panels: dict[str, dict[str, Series]] = {
        "Loss": {"total" if parts else next(iter(curve.losses), "total"): curve.loss, **parts},
        "Learning rate": {"": curve.rate},
        "Seconds a step": {"in all": curve.step_seconds, "waiting for data": curve.data_seconds},
        "Validation, percent": curve.validation,
    }
    with matplotlib.rc_context(STYLE):
        height = 2.5 + 0.17 * max(map(len, panels.values())) / 2
        figure = Figure((NARROW, height + 6.5) if narrow else (10, height), layout="constrained")
        ratios: dict[str, Any] = {"height_ratios" if narrow else "width_ratios": [1.6, 1, 1, 1]}
        row = figure.subplots(*(4, 1) if narrow else (1, 4), sharex=True, **ratios)
        for axes, (title, named) in zip(row, panels.items(), strict=True):
            drawn = []
            for series, style in zip(named.values(), cycle(_LINES)):
                marker = "o" if named is curve.validation or len(series) == 1 else ""
                drawn += axes.plot(*np.reshape(series, (-1, 2)).T, **style, marker=marker, ms=3, lw=1.2)
            axes.set(title=title, xlabel="Step")
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.tick_params(labelbottom=True)
            axes.locator_params(nbins=4)
            if any(named):
                legend = axes.legend(drawn, [""] * len(drawn), ncols=2 if len(drawn) > 2 else 1, **_BELOW)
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
        return _saved(figure, "svg")


def comparison(panel: Panel, title: str, format_: str) -> bytes:
    """Draw a row for each object and a column for each method."""
    columns, rows = len(panel.rows), len(panel.objects)
    heads = [textwrap.fill(label, 15) for label, _ in panel.rows]
    # Matplotlib's own wrapping would read a `$` in the title as the start of a formula.
    footer = textwrap.wrap(f"{title}. Striped: beyond the visible mask.", 20 * columns)
    top = 0.12 + 0.16 * max(head.count("\n") + 1 for head in heads)  # in inches, as the next three are
    bottom = 0.13 + 0.12 * len(footer)
    width, height = 1.2 * columns, 1.2 * rows + top + bottom
    with matplotlib.rc_context(STYLE):
        figure = Figure((width, height))
        grid = figure.subplots(rows, columns, squeeze=False)
        figure.subplots_adjust(0.004, bottom / height, 0.996, 1 - top / height, wspace=0.03, hspace=0.03)
        plate = {"facecolor": "black", "alpha": 0.6, "linewidth": 0, "pad": 1.5}
        for column, head, (_, tiles) in zip(grid.T, heads, panel.rows, strict=True):
            column[0].set_title(head, fontsize=9, pad=4)
            for axes, tile in zip(column, tiles, strict=True):
                axes.imshow(tile.pixels, interpolation="none" if format_ != "png" else "antialiased")
                axes.set_axis_off()
                where = {"transform": axes.transAxes, "va": "bottom", "clip_on": True}
                axes.text(0.04, 0.04, tile.caption, color="white", fontsize=7, bbox=plate, **where)
        figure.text(0.5, 0.07 / height, "\n".join(footer), ha="center", fontsize=7, color=GREY)
        return _saved(figure, format_)


def _saved(figure: Figure, format_: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=format_, dpi=140, metadata=_UNDATED.get(format_))
    return content.getvalue()
