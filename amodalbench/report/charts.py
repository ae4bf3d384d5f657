"""Chart a table's scores against occlusion level and against two costs, from the records alone."""

import math
import statistics
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from amodalbench.report.definitions import glossary
from amodalbench.report.figures import COLOURS, GREY, NARROW, STYLE, saved
from amodalbench.scoring import TASKS
from amodalbench.store.overrides import flat
from amodalbench.tables.table import Line, Table

MOST_OVERLAID = 7  # more lines than these hide each other, whatever their styles
WIDE = 11  # inches across a page
MARKERS = "osD^vPX*<>p"  # one more than there are colours, so that 110 styles differ
DASHES = ("-", "--", ":", "-.")
COSTS = ("Parameters", "Seconds to predict")
Style = dict[str, Any]


class Styles:
    """Built-in methods have the same style in every report. Variants and plugins take the next free ones."""

    def __init__(self) -> None:
        self.places = {(method, ""): at for at, method in enumerate(glossary()["methods"])}

    def of(self, method: str, variant: str = "") -> Style:
        at = self.places.setdefault((method, variant), len(self.places))
        return {
            "color": COLOURS[at % len(COLOURS)],
            "marker": MARKERS[at % len(MARKERS)],
            "linestyle": DASHES[at // len(COLOURS) % len(DASHES)],
        }

    def of_rows(self, table: Table) -> dict[str, Style]:
        """Return the styles by row name. A method's own goes to the least changed row that bears its name."""
        styles, taken = {}, set()
        for line in sorted(table.blocks[0].lines, key=lambda it: len(flat(it.row.settings(table.tier)))):
            method, label = line.row.method or "", line.first.label
            if method and method not in taken and (not line.row.set or label.startswith(line.title)):
                taken.add(method)
                label = ""
            styles[line.row.name] = self.of(method, label)
        return styles


class _Plotted(NamedTuple):
    line: Line
    style: Style
    costs: tuple[float, float]  # as COSTS names them; NaN is not drawn


def charts(
    lines: Sequence[Line], styles: Sequence[Style], title: str, format_: str, narrow: bool = False
) -> bytes:
    """The panels stand side by side, or if `narrow`, in rows of two."""
    timed_on, timed = _timed_alike(lines)
    rows = []
    for line, style in zip(lines, styles, strict=True):
        seconds = _mean([it.predict_seconds for it in line.records]) if line.row.name in timed else math.nan
        rows.append(_Plotted(line, style, (_mean([it.parameters for it in line.records]), seconds)))
    rows.sort(key=lambda row: -(row.line.main.measured or 0))
    # These go in the picture, which may travel without its page.
    remarks = [title]
    if timed:
        remarks.append(f"Times are for the whole set, on {timed_on}")
    if timed and len(timed) < len(lines):
        remarks.append("Rows timed elsewhere have no time")
    if any(line.first.route == "modal-detector" for line in lines):
        remarks.append("Completion methods' costs leave out their detector")
    # One method's variants score so alike that their lines would be one.
    ablation = len(lines) > 2 and len({line.row.method or line.row.name for line in lines}) == 1
    with matplotlib.rc_context({**STYLE, "lines.markersize": 6, "savefig.bbox": "tight"}):
        figure = (_a_row_each if ablation or len(rows) > MOST_OVERLAID else _overlaid)(rows, narrow)
        figure.suptitle((".\n" if narrow else ". ").join(remarks), fontsize=9, color=GREY)
        return saved(figure, format_)


def _overlaid(rows: Sequence[_Plotted], narrow: bool) -> Figure:
    labels, first = [textwrap.fill(row.line.first.label, 34) for row in rows], rows[0].line
    height = 0.6 + 0.18 * sum(label.count("\n") + 1.4 for label in labels)  # of the legend
    figure = Figure((NARROW, 4.2 + height) if narrow else (WIDE, max(3.1, height)), layout="constrained")
    panels = (
        figure.subplot_mosaic("aa;bc") if narrow else figure.subplot_mosaic("abc", width_ratios=[1.7, 1, 1])
    )
    left, *by_cost = panels.values()
    handles = []
    for line, style, costs in rows:
        # Hollow, so that a marker shows through those above it.
        hollow, cell = {**style, "markerfacecolor": "none", "markeredgewidth": 1.2}, line.main
        handles += left.plot(_by_level(line), **hollow, linewidth=1.3)
        for axes, spent in zip(by_cost, costs, strict=True):
            axes.plot(spent, _mean([cell.measured]), **hollow, clip_on=False)
            if cell.interval:
                axes.plot([spent, spent], cell.interval, color=style["color"], linewidth=1)
    metric, levels = _levels(first)
    left.set_xticks(range(len(levels)), levels, fontsize=8)
    left.set(xlabel="Share hidden (objects)" if levels else "No visible masks, so no levels", ylabel=metric)
    for axes, name in zip(by_cost, COSTS, strict=True):
        axes.set(xlabel=name, ylabel=first.main.metric)
        axes.locator_params(axis="x", nbins=3)
    _scale_costs(by_cost, rows)
    where: Any = "outside lower center" if narrow else "outside left center"
    legend = figure.legend(handles, [""] * len(labels), loc=where, handlelength=3)
    # Named afterwards, or a name with a leading underscore would be dropped.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
    return figure


def _a_row_each(rows: Sequence[_Plotted], narrow: bool) -> Figure:
    labels, first = [textwrap.fill(it.line.first.label, 22 if narrow else 44) for it in rows], rows[0].line
    pitch = 0.06 + 0.14 * max(label.count("\n") + 1 for label in labels)  # inches
    metric, levels = _levels(first)
    titles = [first.main.metric, *levels, *COSTS]
    ratios = [1.0, 1.0] if narrow else [1.5] + [1.0] * (len(titles) - 1)
    down = math.ceil(len(titles) / len(ratios))
    figure = Figure(
        (NARROW if narrow else WIDE, 0.6 + down * (0.6 + pitch * len(rows))), layout="constrained"
    )
    grid = figure.subplots(down, len(ratios), width_ratios=ratios, squeeze=False)
    panels = grid.flat[: len(titles)]
    for spare in grid.flat[len(titles) :]:
        spare.remove()
    for at, (line, style, costs) in enumerate(rows):
        cell = line.main
        for axes, value in zip(panels, [_mean([cell.measured]), *_by_level(line), *costs], strict=True):
            axes.plot(value, at, **style, clip_on=False)
        if cell.interval:
            panels[0].plot(cell.interval, [at, at], color=style["color"], linewidth=1)
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title, fontsize=8)
        axes.set(ylim=(len(rows) - 0.5, -0.5), yticks=[])
        axes.hlines(range(len(rows)), 0, 1, "#e0e0e0", transform=axes.get_yaxis_transform(), lw=0.8, zorder=0)
        axes.margins(x=0.15)
        axes.locator_params(axis="x", nbins=3)
        axes.tick_params(labelsize=8)
    for axes in grid[:, 0]:
        axes.set_yticks(range(len(rows)), labels)
    _scale_costs(panels[-2:], rows)
    middle = f"In the middle: {metric} by share hidden (objects).\n" if levels else ""
    figure.supxlabel(f"{middle}Each panel has its own scale.", fontsize=8, color=GREY)
    return figure


def _scale_costs(panels: Iterable[Axes], rows: Sequence[_Plotted]) -> None:
    """One large model would press all the others against zero, so a wide range is logarithmic."""
    for at, (axes, name) in enumerate(zip(panels, COSTS, strict=True)):
        spent = [row.costs[at] for row in rows if row.costs[at] > 0]
        if spent and max(spent) > 10 * statistics.median(spent):
            first = 10 ** math.floor(math.log10(min(spent)))
            axes.set_xscale("symlog", linthresh=first)  # a rule has no parameters
            axes.set_xlim(-0.3 * first, 2 * max(spent))
            axes.set_xticks(
                [0, *(it for step in (1, 1e2, 1e4, 1e6) if (it := first * step) <= 2 * max(spent))]
            )
            axes.xaxis.set_major_formatter("{x:g}")  # the default is written in math text
        if name == "Parameters":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _levels(line: Line) -> tuple[str, list[str]]:
    """Return the metric that is broken down, and each level's name with its number of objects."""
    scores = line.records[0].scores
    names = [
        f"{level.name}\n({level.count:,})" for level in scores.breakdown.get("occlusion", []) if level.count
    ]
    return TASKS[scores.task].main_metric, names


def _by_level(line: Line) -> list[float]:
    metric, by_seed = _levels(line)[0], [it.scores.breakdown.get("occlusion", []) for it in line.records]
    levels = (level for level in zip(*by_seed, strict=True) if level[0].count)
    return [_mean([group.metrics[metric] for group in level]) for level in levels]


def _mean(values: Sequence[float | None]) -> float:
    """The result is NaN, which is not drawn, unless every seed has a value."""
    return statistics.fmean(math.nan if value is None else value for value in values)


def _timed_alike(lines: Sequence[Line]) -> tuple[str, set[str]]:
    """Return the machine that timed the most rows, and those rows. Times from two machines don't compare."""
    by_machine: dict[str, set[str]] = {}
    for line in lines:
        machines = {record.hardware for record in line.records}
        if len(machines) == 1 and line.records[0].predict_seconds is not None:
            origin = "shipped" if line.first.shipped else "run here"
            by_machine.setdefault(f"{machines.pop()} ({origin})", set()).add(line.row.name)
    return max(by_machine.items(), key=lambda item: len(item[1]), default=("", set()))
