import pytest
from msgspec.structs import replace

from amodalbench.report import leaders
from amodalbench.report.definitions import glossary
from amodalbench.scoring.protocols import PROTOCOLS
from amodalbench.store.record import Store
from amodalbench.tables.cells import fill
from amodalbench.tables.references import references
from amodalbench.tables.spec import METRICS, load_table


@pytest.fixture
def demo(work):
    return fill(load_table("demo"), "mini", Store())


def scored(line, values, trained):
    """Records with these scores by seed, whose resampled scores vary by a tenth of each."""
    record = line.records[0]
    keys = replace(record.keys, train=["key"] * trained)
    scores = (
        replace(record.scores, metrics={"mIoU_occ": it}, replicates={"mIoU_occ": [0.9 * it, 1.1 * it]})
        for it in values
    )
    return [replace(record, keys=keys, scores=each) for each in scores]


@pytest.mark.parametrize(
    ("first", "second", "finding", "evidence"),
    [
        # Each row spreads over ten points, and only the pairing shows the lead.
        (([52, 57, 62], True), ([50, 55, 60], True), "Beyond noise", "+2.00 ± 0.39 over 3 seeds"),
        (([62, 57, 52], True), ([50, 55, 60], True), "Within noise", "+2.00 ± 24.84 over 3 seeds"),
        (([90], True), ([10], False), "Undecided", "+80.00 with one seed"),
        (([60, 60], True), ([50], False), "Beyond noise", "+10.00 ± 1.96 over 2 seeds"),
        (([60], False), ([50], False), "Beyond noise", "+10.00 ± 1.96 over test items"),
        (([51, *[40] * 9], True), ([50], False), "Reversed by more seeds", "-8.90"),
    ],
)
def test_a_lead_is_judged_by_paired_differences(demo, first, second, finding, evidence):
    lines = demo.lines[:2]
    lead = leaders.paired_lead(*lines, [scored(lines[0], *first), scored(lines[1], *second)])
    assert lead.finding == finding
    assert lead.evidence.startswith(evidence)


def test_the_opening_takes_the_widest_comparison_of_each_set_and_real_scenes_first(demo):
    wide = leaders.standing(demo, demo.blocks[0], Store())
    narrow = wide._replace(lines=wide.lines[:2])
    photos = replace(wide.lead.first, measured_on="photos", data="sample")
    real = narrow._replace(lead=wide.lead._replace(first=photos))
    assert leaders.opening([narrow, wide, real]) == [real, wide]
    assert [(it.first.row, it.second.row) for it in wide.among_equals] == [("Convex", "VM")]


def test_a_row_that_trained_on_its_test_images_does_not_lead(demo):
    before = leaders.standing(demo, demo.blocks[0], Store())
    before.lines[0].first.trained_on_test = True
    assert leaders.standing(demo, demo.blocks[0], Store()).lead.first == before.lead.second


def test_every_metric_protocol_and_cited_method_is_defined():
    assert set(glossary()["metrics"]) == {name for names in METRICS.values() for name in names}
    assert set(glossary()["protocols"]) == set(PROTOCOLS)
    assert set(glossary()["methods"]) >= {name for paper in references().values() for name in paper.methods}
