"""Judge the papers' claims by paired differences. They are findings, and never fail the gate."""

from typing import Literal

import msgspec
import numpy as np
from msgspec.structs import replace
from scipy import stats

from amodalbench.files import configs_dir, read_yaml
from amodalbench.settings import Section
from amodalbench.store.record import Record, Store
from amodalbench.store.request import Tier
from amodalbench.tables.cells import fill
from amodalbench.tables.spec import load_table
from amodalbench.tables.table import Line

Outcome = Literal["holds", "reversed", "inconclusive", "not run"]


class Claim(Section, frozen=True, kw_only=True):
    text: str
    table: str
    rows: tuple[str, str]  # the first is claimed to score higher
    metric: str
    equal_within: float | None = None  # if set, the claim is that they differ by less than this
    mini_variant: str = ""  # how the rows differ from the authors' below the `paper` tier


class Verdict(msgspec.Struct):
    """The finding on one claim and one dataset."""

    claim: str
    dataset: str
    metric: str
    outcome: Outcome
    seeds: int = 0
    difference: float | None = None
    margin: float | None = None  # half the width of the 95% interval
    lines: list[Line] = []  # the two rows


def claims() -> list[Claim]:
    return msgspec.convert(read_yaml(configs_dir() / "claims.yaml")["claims"], list[Claim])


def judge_all(tier: Tier, store: Store) -> list[Verdict]:
    """A claim is a table of two rows, so it takes its records and seeds as any table does."""
    verdicts = []
    for claim in claims():
        if claim.mini_variant and tier != "paper":
            claim = replace(claim, text=f"{claim.text} ({claim.mini_variant})")
        spec = load_table(claim.table)
        rows = {row.name: row for row in spec.rows}
        for block in fill(replace(spec, rows=[rows[name] for name in claim.rows]), tier, store).blocks:
            verdict = judge(claim, block.first.measured_on, *paired_records(*block.lines))
            verdicts.append(replace(verdict, lines=block.lines))
    return verdicts


def paired_records(first: Line, second: Line) -> list[list[Record]]:
    """What is not trained scores the same under every seed, so its one record stands for all.

    Two such rows count as two equal seeds, which leaves the margin to the test items alone.
    """
    seeds = max((len(line.records) for line in (first, second) if line.trained), default=2)
    return [line.records if line.trained else line.records * seeds for line in (first, second)]


def judge(claim: Claim, dataset: str, first: list[Record], second: list[Record]) -> Verdict:
    """`first` and `second` hold the records of the same seeds."""
    sides = [[record.scores for record in records] for records in (first, second)]
    if not all(sides) or not all(claim.metric in scores.replicates for side in sides for scores in side):
        return Verdict(claim.text, dataset, claim.metric, "not run")
    values = np.array([[scores.metrics[claim.metric] for scores in side] for side in sides], float)
    replicates = np.array([[scores.replicates[claim.metric] for scores in side] for side in sides], float)
    by_seed, by_sample = values[0] - values[1], (replicates[0] - replicates[1]).mean(axis=0)
    seeds, difference = len(first), float(by_seed.mean())
    if seeds == 1:
        return Verdict(claim.text, dataset, claim.metric, "inconclusive", seeds, difference)
    # Student's t over seeds, since there are few; the normal quantile over test items, since there are many.
    over_seeds = stats.t.ppf(0.975, seeds - 1) * by_seed.std(ddof=1) / np.sqrt(seeds)
    margin = float(np.hypot(over_seeds, stats.norm.ppf(0.975) * np.nanstd(by_sample)))
    lead = difference if claim.equal_within is None else claim.equal_within - abs(difference)
    outcome: Outcome = "holds" if lead > margin else "reversed" if lead < -margin else "inconclusive"
    return Verdict(claim.text, dataset, claim.metric, outcome, seeds, difference, margin)
