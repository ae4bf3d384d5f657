"""Draw training curves and the comparison figure. Without pyplot they need no display and keep no state."""

import io
import textwrap
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullLocator

from amodalbench.engine.curve import Curve, Series
from amodalbench.report.gallery import Panel

# Most are Okabe and Ito's or Tol's, which colour-blind readers can tell apart.
COLOURS = (
    *("#333333", "#e69f00", "#009e73", "#cc79a7", "#56b4e9"),
    *("#999933", "#d55e00", "#0072b2", "#882255", "#7a5fd0"),
)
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
NARROW = 4.2  # inches across a phone
_OTHER_LINES = [(colour, dashes) for dashes in ("--", ":") for colour in reversed(COLOURS)]
# The gap is in font sizes. As a share of the axes it would change with the layout, and cut off the last line.
_BELOW = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4, "columnspacing": 1}
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def curves(curve: Curve, colour: str, narrow: bool = False) -> bytes:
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
        if narrow:
            row = figure.subplots(4, sharex=True, height_ratios=[1.6, 1, 1, 1])
        else:
            row = figure.subplots(1, 4, sharex=True, width_ratios=[1.6, 1, 1, 1])
        for axes, (title, named) in zip(row, panels.items(), strict=True):
            drawn = []
            for series, (shade, dashes) in zip(named.values(), cycle([(colour, "-"), *_OTHER_LINES])):
                marker = "o" if named is curve.validation or len(series) == 1 else ""
                points = np.reshape(series, (-1, 2)).T
                drawn += axes.plot(*points, color=shade, linestyle=dashes, marker=marker, ms=3, lw=1.2)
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
        return saved(figure, "svg")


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
        figure.text(0.5, 0.07 / height, "\n".join(footer), ha="center", fontsize=7, color=GREY)
        return saved(figure, format_)


def saved(figure: Figure, format_: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=format_, dpi=140, metadata=_UNDATED.get(format_))
    return content.getvalue()
