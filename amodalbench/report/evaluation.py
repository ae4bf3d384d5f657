"""Arrange scores and comparisons as tables, which the terminal and the `--report` page both show."""

from collections.abc import Sequence
from typing import NamedTuple

from amodalbench.scoring.scores import Comparison, Diagnosis, Difference, Scores, by_reason

WORDS = {
    "missed_visible": "missed visible pixels",
    "missed_hidden": "missed hidden pixels",
    "extra_rim": "extra pixels on the rim",
    "extra_on_neighbours": "extra pixels on neighbours",
    "extra_on_background": "extra pixels on background",
    "whole_rim": "(the rim, missed or extra)",
    "finding": "finding: missed, false or misranked objects",
    "completing": "completing: missed hidden parts",
    "outlining": "outlining: other wrong pixels",
    "grown_whole_objects": "whole objects grown beyond the rim",
    "mIoU_occ_labelled_occluder": "mIoU_occ behind labelled objects",
    "mIoU_occ_unlabelled_occluder": "mIoU_occ behind anything else",
    "flicker": "flicker, beyond the truth's change",
}
_COSTS = {
    "completion": "Each is the gain from mending that kind alone. The rim is within 2 pixels of the outline.",
    "detection": "They sum to 100 - AP. An object is found at IoU 0.5, with or without its hidden part.",
}


class TextTable(NamedTuple):
    """The first column names the rows, and the others hold numbers."""

    header: list[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""


def _heading(result: Scores | Comparison) -> str:
    return f"{result.task.capitalize()}, protocol {result.protocol} (version {result.protocol_version})"


def counted(scores: Scores) -> list[str]:
    counts = [f"{name} {count:,}" for name, count in scores.counts.items() if name not in scores.metrics]
    return [_heading(scores), ", ".join(counts), *not_scored(scores.unscored)]


def compared(result: Comparison, first: str, second: str) -> list[str]:
    return [_heading(result), f"first:  {first}", f"second: {second}", *not_scored(result.unscored)]


def not_scored(counts: dict[str, int]) -> list[str]:
    return [f"not scored: {by_reason(counts)}"] if counts else []


def score_tables(scores: Scores) -> list[TextTable]:
    columns = {"metric": list(scores.metrics), "percent": [number(it) for it in scores.metrics.values()]}
    if scores.intervals:
        columns["95% interval"] = [span(scores.intervals.get(name)) for name in scores.metrics]
    if scores.metrics.keys() <= scores.counts.keys():
        counts = "objects or pairs" if "order_accuracy" in scores.metrics else "objects"
        columns[counts] = [f"{scores.counts[name]:,}" for name in scores.metrics]
    tables = [TextTable(list(columns), list(zip(*columns.values(), strict=True)))]
    if scores.diagnosis:
        tables += _diagnosis_tables(scores, scores.diagnosis)
    for kind, groups in scores.breakdown.items():
        rows = [[it.name, f"{it.count:,}", *map(number, it.metrics.values())] for it in groups if it.count]
        if rows:
            tables.append(TextTable([kind, "objects", *groups[0].metrics], rows))
    return tables


def _diagnosis_tables(scores: Scores, diagnosis: Diagnosis) -> list[TextTable]:
    title = "points lost to" if scores.protocol == "standard" else "points lost, under standard, to"
    metrics = next(iter(diagnosis.costs.values()))
    costs = [[WORDS[kind], *map(number, lost.values())] for kind, lost in diagnosis.costs.items()]
    tables = [TextTable([title, *metrics], costs, _COSTS[scores.task])]
    counts = diagnosis.counts
    if rows := [[WORDS[name], number(it), f"{counts[name]:,}"] for name, it in diagnosis.measures.items()]:
        tables.append(TextTable(["measure", "percent", "objects"], rows))
    return tables


def comparison_tables(result: Comparison) -> list[TextTable]:
    def sides(each: Difference) -> list[str]:
        return [number(each.first), number(each.second), number(each.difference, "+")]

    def chance(p_value: float | None) -> str:
        return "< 0.01" if p_value and p_value < 0.01 else number(p_value)

    metrics = result.metrics.items()
    rows = [[name, *sides(it), span(it.interval, "+"), chance(it.p_value)] for name, it in metrics]
    caption = "The intervals and p-values cover the choice of test data, not of training seed."
    tables = [TextTable(["metric", "first", "second", "first - second", "95% interval", "p"], rows, caption)]
    for kind, groups in result.breakdown.items():
        if filled := [group for group in groups if group.count]:
            header = [it for name in filled[0].metrics for it in (f"{name}: first", "second", "difference")]
            rows = [
                [it.name, f"{it.count:,}", *(cell for each in it.metrics.values() for cell in sides(each))]
                for it in filled
            ]
            tables.append(TextTable([kind, "objects", *header], rows))
    return tables


def number(value: float | None, sign: str = "") -> str:
    return "-" if value is None else f"{value:{sign}z.2f}"


def span(bounds: tuple[float, float] | None, sign: str = "") -> str:
    return "-" if bounds is None else " to ".join(number(bound, sign) for bound in bounds)
