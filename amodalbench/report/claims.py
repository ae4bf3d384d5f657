"""Judge the papers' claims, and who leads a table, by paired differences. Neither ever fails the gate."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace
from scipy import stats
from tabulate import tabulate

from amodalbench.files import configs_dir, read_yaml
from amodalbench.report.rows import PrintedRow, file_notes
from amodalbench.report.text import escape_markdown
from amodalbench.settings import Section
from amodalbench.store.record import Store
from amodalbench.store.request import Tier
from amodalbench.tables.cells import Block, Line, Table, fill
from amodalbench.tables.spec import load_table

REAL_FIRST = ("official", "sample", "own", "altered", "pasted", "generated")


class Lead(NamedTuple):
    """The first row's score less the second's, on the very records that their table shows."""

    first: Line
    second: Line
    seeds: int = 0
    difference: float | None = None
    margin: float | None = None  # half the width of the 95% interval

    def __str__(self) -> str:
        text = "–" if self.difference is None else f"{self.difference:+.2f}"
        return text if self.margin is None else f"{text} ± {self.margin:.2f}"

    @property
    def finding(self) -> tuple[str, str]:
        """Say whether the lead is real, and on what evidence."""
        if self.difference is None:
            return "Not tested", "the records hold no resampled scores"
        if self.margin is None:
            return "Undecided", f"{self} with one seed; the test needs two"
        over = f"{self.seeds} seeds and the test items" if self.seeds > 1 else "test items alone"
        return "Beyond noise" if self.difference > self.margin else "Within noise", f"{self} over {over}"


def paired_lead(first: Line, second: Line, metric: str) -> Lead:
    # What is not trained scores the same under every seed, so its one record is paired with each.
    sides = [[it.scores for it in line.records[: None if line.trained else 1]] for line in (first, second)]
    if not all(sides) or not all(metric in scores.replicates for side in sides for scores in side):
        return Lead(first, second)
    values = [np.array([scores.metrics[metric] for scores in side], float) for side in sides]
    replicates = [np.array([scores.replicates[metric] for scores in side], float) for side in sides]
    by_seed, by_sample = values[0] - values[1], (replicates[0] - replicates[1]).mean(axis=0)
    seeds, difference = len(by_seed), float(by_seed.mean())
    if seeds == 1 and (first.trained or second.trained):
        return Lead(first, second, seeds, difference)
    # Student's t over seeds, since there are few; the normal quantile over test items, since there are many.
    over_seeds = stats.t.ppf(0.975, seeds - 1) * stats.sem(by_seed) if seeds > 1 else 0
    over_items = stats.norm.ppf(0.975) * np.nanstd(by_sample)
    return Lead(first, second, seeds, difference, float(np.hypot(over_seeds, over_items)))


class Claim(Section, frozen=True, kw_only=True):
    text: str
    table: str
    rows: tuple[str, str]  # the first is claimed to score higher
    metric: str
    equal_within: float | None = None  # if set, the claim is that they differ by less than this
    mini_variant: str = ""  # how the rows differ from the authors' below the `paper` tier

    def outcome(self, lead: Lead) -> str:
        if lead.difference is None or lead.margin is None:
            return "inconclusive" if lead.seeds else "not run"
        gap = lead.difference if self.equal_within is None else self.equal_within - abs(lead.difference)
        return "holds" if gap > lead.margin else "reversed" if gap < -lead.margin else "inconclusive"


def claims() -> list[Claim]:
    return msgspec.convert(read_yaml(configs_dir() / "claims.yaml")["claims"], list[Claim])


def judge_all(tier: Tier, store: Store) -> list[tuple[Claim, Lead]]:
    """A claim is a table of two rows, so it takes its records and seeds as any table does."""
    judged = []
    for claim in claims():
        spec = load_table(claim.table)
        rows = {row.name: row for row in spec.rows}
        for block in fill(replace(spec, rows=[rows[name] for name in claim.rows]), tier, store).blocks:
            judged.append((claim, paired_lead(block.lines[0], block.lines[1], claim.metric)))
    return judged


def claims_markdown(judged: Iterable[tuple[Claim, Lead]], tier: Tier) -> str:
    header, rows = ["Claim", "Measured on", "Metric", "Difference", "Seeds", "Finding"], []
    for claim, lead in judged:
        variant = f" ({claim.mini_variant})" if claim.mini_variant and tier != "paper" else ""
        seeds = str(lead.seeds)
        for line in (lead.first, lead.second):
            if line.records and not line.first.shipped:
                replaced = f", in place of {line.found.replaced} shipped" if line.found.replaced else ""
                seeds += f"; {line.first.label} was run here{replaced}"
        row = [claim.text + variant, lead.first.first.measured_on, claim.metric, str(lead), seeds]
        rows.append([*map(escape_markdown, row), claim.outcome(lead)])
    intro = (
        "Paired differences, with a 95% margin over the test items and the seeds that both rows have. "
        "One seed shows no spread between trainings, so it is always inconclusive."
    )
    grid = tabulate(rows, header, "pipe", disable_numparse=True)
    return f"## The papers' claims at tier {tier}\n\n{intro}\n\n{grid}\n"


class Standing(NamedTuple):
    """The ranking of one table's rows on one dataset."""

    table: Table
    block: Block
    methods: int  # the number that compete
    lead: Lead
    among_equals: list[Lead]  # one for each set of inputs that several rows share, unless all do

    @property
    def question(self) -> str:
        """Name the contest. Detectors see one frame at a time, so only completion has one for video."""
        contest, leader = self.table.spec.task.capitalize(), self.lead.first
        if self.table.spec.task == "completion":
            contest += " in video" if "videos" in leader.records[0].scores.counts else " on stills"
        return f"{contest}, by {leader.main.metric}"

    @property
    def notes(self) -> list[str]:
        """The table file's notes about the leader."""
        row = PrintedRow([self.lead.first], measured=True)
        return [it.text for it in file_notes(self.table, row, self.lead.first) if it.rows]


def standing(table: Table, block: Block) -> Standing | None:
    """A row that trained on its test images does not compete."""
    fair = (line for line in block.lines if line.main.measured is not None and not line.first.trained_on_test)
    lines = sorted(fair, key=lambda line: -(line.main.measured or 0))
    if len(lines) < 2:
        return None
    groups: dict[str, list[Line]] = {}
    for line in lines:
        if not line.row.predictions:  # the inputs behind a file are not known
            groups.setdefault(line.first.inputs, []).append(line)
    metric = lines[0].main.metric
    among_equals = [paired_lead(it[0], it[1], metric) for it in groups.values() if 1 < len(it) < len(lines)]
    methods = {line.row.method or line.row.name for line in lines}
    return Standing(table, block, len(methods), paired_lead(lines[0], lines[1], metric), among_equals)


def answers(standings: Iterable[Standing]) -> dict[str, list[Standing]]:
    """Return one standing for each question and dataset. The first of a question is its answer.

    Real scenes come first, then the comparison of more methods, and then the set with more objects.
    """

    def weight(each: Standing) -> tuple[int, int, int]:
        objects = each.lead.first.records[0].scores.counts["objects"]
        return REAL_FIRST.index(each.block.first.data), -each.methods, -objects

    found: dict[str, dict[str, Standing]] = {}
    for each in sorted(standings, key=weight):
        found.setdefault(each.question, {}).setdefault(each.block.first.measured_on, each)
    return {question: list(found[question].values()) for question in sorted(found)}
