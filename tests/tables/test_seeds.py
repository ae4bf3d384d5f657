"""Tables, claims and leaders take the same seeds, and a run here never mixes with the shipped ones."""

import pytest
from msgspec.structs import replace

from amodalbench.report.claims import claims, claims_markdown, judge_all, standing
from amodalbench.report.text import markdown
from amodalbench.store.record import Store, write_record
from amodalbench.tables.cells import fill
from amodalbench.tables.lookup import find_records
from amodalbench.tables.spec import load_table


@pytest.fixture
def spec(work, monkeypatch):
    """BiLSTM and EoRaS on one set. Plans take the shipped records' keys, so that no edit stales them."""
    whole = load_table("eoras-1")
    spec = replace(whole, rows=whole.rows[-2:], columns=whole.columns[:1])
    shipped = {it.method: find_records(it, Store(), use_index=True).records for it in spec.requests("mini")}

    def current_record(plan, store):
        records = shipped[plan.request.method][plan.request.seed :]
        keys = {record.keys.score for record in records[:1]}
        return next((it for it in store.of_method(plan.request.method) if it.keys.score in keys), None)

    monkeypatch.setattr("amodalbench.runs.cache.current_record", current_record)
    claim = next(it for it in claims() if it.table == "eoras-1")
    monkeypatch.setattr("amodalbench.report.claims.claims", lambda: [claim])
    monkeypatch.setattr("amodalbench.report.claims.load_table", lambda name: spec)
    return spec


def run_here(spec, work, seed):
    """Store EoRaS's shipped record of that seed in the work folder, nine points lower."""
    record = fill(spec, "mini", Store(own=False)).lines[1].records[seed]
    metrics = {name: value - 9 for name, value in record.scores.metrics.items()}
    write_record(replace(record, scores=replace(record.scores, metrics=metrics)), work / "records")
    return metrics["mIoU_occ"]


def test_a_run_here_replaces_the_shipped_seeds_everywhere_and_says_so(spec, work):
    shipped = len(fill(spec, "mini", Store()).lines[1].found.records)
    own = run_here(spec, work, seed=0)
    table = fill(spec, "mini", Store())
    bilstm, eoras = (line.main for line in table.lines)
    assert (eoras.measured, eoras.seeds, eoras.shipped, bilstm.seeds) == (own, 1, False, 1)
    assert f"in place of its {shipped} shipped seeds" in markdown(table)
    assert "One seed, of up to" in markdown(table)
    ((claim, verdict),) = judge_all("mini", Store())
    assert (verdict.seeds, verdict.difference) == (1, pytest.approx(own - bilstm.measured))
    assert f"EoRaS was run here, in place of {shipped} shipped" in claims_markdown([(claim, verdict)], "mini")
    lead = standing(table, table.blocks[0]).lead
    assert lead.first.row.name == "BiLSTM" and str(lead).startswith(f"+{bilstm.measured - own:.2f}")


def test_a_later_seed_alone_joins_no_shipped_mean(spec, work):
    before = fill(spec, "mini", Store()).lines[1].main
    run_here(spec, work, seed=1)
    after = fill(spec, "mini", Store()).lines[1].main
    assert (after.measured, after.seeds, after.shipped) == (before.measured, before.seeds, True)
