"""Find who leads on a dataset, and judge the lead by the paired test that judges the papers' claims."""

from collections.abc import Iterable
from typing import NamedTuple

from amodalbench.tables.claims import Claim, judge, paired_records
from amodalbench.tables.table import Block, Line, Table

REAL_FIRST = ("official", "sample", "own", "altered", "pasted", "generated")


class Lead(NamedTuple):
    first: Line
    second: Line
    finding: str
    evidence: str


class Standing(NamedTuple):
    """The ranking of one table's rows on one dataset."""

    table: Table
    block: Block
    lines: list[Line]  # those that compete, from the best
    lead: Lead
    among_equals: list[Lead]  # one for each set of inputs that several rows share, unless all do

    @property
    def question(self) -> str:
        """Name the contest. Detectors see one frame at a time, so only completion has one for video."""
        contest, leader = self.table.spec.task.capitalize(), self.lines[0]
        if self.table.spec.task == "completion":
            contest += " in video" if "videos" in leader.records[0].scores.counts else " on stills"
        return f"{contest}, by {leader.main.metric}"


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
    among_equals = [paired_lead(*group[:2]) for group in groups.values() if 1 < len(group) < len(lines)]
    return Standing(table, block, lines, paired_lead(*lines[:2]), among_equals)


def paired_lead(first: Line, second: Line) -> Lead:
    """Compare two rows on the very records that their table shows."""
    claim = Claim(text="", table="", rows=(first.row.name, second.row.name), metric=first.main.metric)
    verdict = judge(claim, first.main.measured_on, *paired_records(first, second))
    if verdict.difference is None:
        return Lead(first, second, "Not tested", "the records hold no resampled scores")
    if verdict.margin is None:
        return Lead(
            first, second, "Undecided", f"{verdict.difference:+.2f} with one seed; the test needs two"
        )
    over = "test items; neither is trained here"
    if first.trained or second.trained:
        over = f"{verdict.seeds} seeds and the test items"
    finding = "Beyond noise" if verdict.outcome == "holds" else "Within noise"
    return Lead(first, second, finding, f"{verdict.difference:+.2f} ± {verdict.margin:.2f} over {over}")


def answers(standings: Iterable[Standing]) -> dict[str, list[Standing]]:
    """Return one standing for each question and dataset. The first of a question is its answer.

    Real scenes come first, then the comparison of more methods, and then the set with more objects.
    """

    def weight(each: Standing) -> tuple[int, int, int]:
        methods = {line.row.method or line.row.name for line in each.lines}
        objects = each.lines[0].records[0].scores.counts["objects"]
        return REAL_FIRST.index(each.block.first.data), -len(methods), -objects

    found: dict[str, dict[str, Standing]] = {}
    for each in sorted(standings, key=weight):
        found.setdefault(each.question, {}).setdefault(each.block.first.measured_on, each)
    return {question: list(found[question].values()) for question in sorted(found)}
