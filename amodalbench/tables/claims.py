"""The papers' claims, judged from paired differences. They are findings, and never fail the gate."""

from typing import Literal

import msgspec
import numpy as np
from scipy import stats

from amodalbench.files import configs_dir, read_yaml
from amodalbench.settings import Section
from amodalbench.store.record import Record, Store
from amodalbench.store.request import Tier
from amodalbench.tables.lookup import find_records
from amodalbench.tables.spec import load_table
from amodalbench.tables.table import Verdict


class Claim(Section, frozen=True, kw_only=True):
    text: str
    table: str
    rows: tuple[str, str]  # the first is claimed to score higher
    metric: str
    equal_within: float | None = None  # if set, the claim is that they differ by less than this
    mini_variant: str = ""  # how the rows differ from the authors' below the `paper` tier


def claims() -> list[Claim]:
    return msgspec.convert(read_yaml(configs_dir() / "claims.yaml")["claims"], list[Claim])


def judge_all(tier: Tier, store: Store) -> list[Verdict]:
    verdicts = []
    for claim in claims():
        if claim.mini_variant and tier != "paper":
            claim = msgspec.structs.replace(claim, text=f"{claim.text} ({claim.mini_variant})")
        spec = load_table(claim.table)
        rows = {row.name: row for row in spec.rows}
        for column in spec.columns:
            requests = (spec.request(rows[name], column, tier, 0, spec.protocol(tier)) for name in claim.rows)
            first, second = (
                find_records(request, store, use_index=True).records if request else []
                for request in requests
            )
            verdicts.append(judge(claim, column.dataset(tier), first, second))
    return verdicts


def judge(claim: Claim, dataset: str, first: list[Record], second: list[Record]) -> Verdict:
    seeds = min(len(first), len(second))
    sides = [[record.scores for record in records[:seeds]] for records in (first, second)]
    if not seeds or not all(claim.metric in scores.replicates for side in sides for scores in side):
        return Verdict(claim.text, dataset, claim.metric, "not run")
    values = np.array([[scores.metrics[claim.metric] for scores in side] for side in sides], float)
    replicates = np.array([[scores.replicates[claim.metric] for scores in side] for side in sides], float)
    by_seed, by_sample = values[0] - values[1], (replicates[0] - replicates[1]).mean(axis=0)
    difference = float(by_seed.mean())
    if seeds == 1:
        return Verdict(claim.text, dataset, claim.metric, "inconclusive", seeds, difference)
    # Student's t over seeds, since there are few; the normal quantile over test items, since there are many.
    over_seeds = stats.t.ppf(0.975, seeds - 1) * by_seed.std(ddof=1) / np.sqrt(seeds)
    margin = float(np.hypot(over_seeds, stats.norm.ppf(0.975) * np.nanstd(by_sample)))
    return Verdict(
        claim.text, dataset, claim.metric, _outcome(claim, difference, margin), seeds, difference, margin
    )


def _outcome(claim: Claim, difference: float, margin: float) -> Literal["holds", "reversed", "inconclusive"]:
    lead = difference if claim.equal_within is None else claim.equal_within - abs(difference)
    return "holds" if lead > margin else "reversed" if lead < -margin else "inconclusive"
