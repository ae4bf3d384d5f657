import dataclasses

import pytest
from msgspec.structs import replace

from amodalbench.report import claims
from amodalbench.report.html import GLOSSARY
from amodalbench.scoring import TASKS
from amodalbench.scoring.protocols import PROTOCOLS
from amodalbench.store.record import Store
from amodalbench.tables.cells import fill
from amodalbench.tables.published import references
from amodalbench.tables.spec import load_table


@pytest.fixture
def demo(work):
    return fill(load_table("demo"), "mini", Store())


def scored(line, values, trained):
    """The line with these scores by seed, whose resampled scores vary by a tenth of each."""
    record = line.records[0]
    keys = replace(record.keys, train=["key"] * trained)
    scores = (
        replace(record.scores, metrics={"mIoU_occ": it}, replicates={"mIoU_occ": [0.9 * it, 1.1 * it]})
        for it in values
    )
    return dataclasses.replace(line, records=[replace(record, keys=keys, scores=each) for each in scores])


@pytest.mark.parametrize(
    ("first", "second", "finding", "evidence"),
    [
        # Each row spreads over ten points, and only the pairing shows the lead.
        (([52, 57, 62], True), ([50, 55, 60], True), "Beyond noise", "+2.00 ± 0.39 over 3 seeds"),
        (([62, 57, 52], True), ([50, 55, 60], True), "Within noise", "+2.00 ± 24.84 over 3 seeds"),
        (([90], True), ([10], False), "Undecided", "+80.00 with one seed"),
        (([60, 60], True), ([50], False), "Beyond noise", "+10.00 ± 1.96 over 2 seeds"),
        (([60], False), ([50], False), "Beyond noise", "+10.00 ± 1.96 over test items"),
    ],
)
def test_a_lead_is_judged_by_paired_differences(demo, first, second, finding, evidence):
    lead = claims.paired_lead(scored(demo.lines[0], *first), scored(demo.lines[1], *second), "mIoU_occ")
    assert lead.finding[0] == finding
    assert lead.finding[1].startswith(evidence)


@pytest.mark.parametrize(
    ("first", "second", "within", "outcome"),
    [
        ((52, 52.2, 51.9), (50, 50.1, 50), None, "holds"),
        ((50, 50.1, 50), (52, 52.2, 51.9), None, "reversed"),
        ((53, 49, 52), (50, 51, 50), None, "inconclusive"),
        ((90,), (10,), None, "inconclusive"),
        ((50, 50.1, 50), (50.1, 50.1, 50), 1, "holds"),
        ((52, 52.2, 51.9), (50, 50.1, 50), 1, "reversed"),
        ((), (50,), None, "not run"),
    ],
)
def test_claims_are_judged_on_paired_differences(demo, first, second, within, outcome):
    claim = claims.Claim(text="", table="", rows=("a", "b"), metric="mIoU_occ", equal_within=within)
    lines = (scored(demo.lines[0], values, True) for values in (first, second))
    assert claim.outcome(claims.paired_lead(*lines, claim.metric)) == outcome


def test_every_claim_names_rows_of_its_table():
    for claim in claims.claims():
        assert set(claim.rows) <= {row.name for row in load_table(claim.table).rows}


def test_video_and_stills_each_have_one_answer_from_the_widest_comparison_on_real_scenes(work):
    names = ("demo", "unified-completion", "eoras-1", "real-completion")
    tables = [fill(load_table(name), "mini", Store()) for name in names]
    answers = claims.answers(
        filter(None, (claims.standing(it, block) for it in tables for block in it.blocks))
    )
    assert list(answers) == ["Completion in video, by mIoU_occ", "Completion on stills, by mIoU_occ"]
    video, stills = answers.values()
    assert (video[0].table.spec.name, video[0].block.title) == ("unified-completion", "Orbit-Simple")
    assert sorted(it.block.title for it in video) == ["Orbit-Complex", "Orbit-Simple", "Street"]
    assert stills[0].block.first.data == "sample" and stills[-1].block.title == "Tabletop"


def test_rows_with_equal_inputs_have_a_lead_of_their_own(demo):
    among_equals = claims.standing(demo, demo.blocks[0]).among_equals
    assert [(it.first.row.name, it.second.row.name) for it in among_equals] == [("Convex", "VM")]


def test_a_row_that_trained_on_its_test_images_does_not_lead(demo):
    before = claims.standing(demo, demo.blocks[0])
    before.lead.first.first.trained_on_test = True
    assert claims.standing(demo, demo.blocks[0]).lead.first == before.lead.second


def test_every_metric_protocol_and_cited_method_is_defined():
    assert set(GLOSSARY["metrics"]) == {name for task in TASKS.values() for name in task.metrics}
    assert set(GLOSSARY["protocols"]) == set(PROTOCOLS)
    assert set(GLOSSARY["methods"]) >= {name for paper in references().values() for name in paper.methods}
