"""The gate passes on honest records, and fails on each thing that it is there to catch."""

import dataclasses
import json
import shutil

import msgspec
import pytest
from official_layouts import write_official

from amodalbench.files import atomic
from amodalbench.gate import reruns
from amodalbench.plugins.registry import get_method, method_names
from amodalbench.runs import measure
from amodalbench.runs.plan import make_plan
from amodalbench.scoring.protocols import PROTOCOLS
from amodalbench.store.record import Store, write_record
from amodalbench.store.request import Request


@pytest.fixture
def results(tmp_path, monkeypatch, work):
    monkeypatch.setenv("AMODALBENCH_RESULTS", str(tmp_path / "results"))
    return tmp_path / "results"


@pytest.fixture
def committed(cli, results, tmp_path, monkeypatch):
    """Convex on a small set in MOVi-B's layout, published as a `paper` record."""
    monkeypatch.setenv("AMODALBENCH_DATA", str(tmp_path / "data"))
    monkeypatch.setattr("amodalbench.gate.publishing.table_names", lambda: ["eoras-1"])
    monkeypatch.setattr("amodalbench.gate.publishing.judge_all", lambda tier, store: [])
    write_official("movi-b", tmp_path / "data")
    assert cli("reproduce", "eoras-1", "--tier", "paper", "--row", "convex", "--dataset", "movi-b")[0] == 0
    assert cli("publish", "eoras-1")[0] == 0
    assert cli("check", "--only", "records", "--only", "tables")[0] == 0
    return results


def test_records_stay_checkable_without_the_official_data(cli, committed, tmp_path, monkeypatch):
    monkeypatch.setenv("AMODALBENCH_DATA", str(tmp_path / "nothing"))
    status, out, _ = cli("check", "--only", "records", "--only", "tables")
    assert (status, out.splitlines()[0]) == (0, "records: 2 pass, 0 fail, 0 not run")


def test_a_record_edited_by_hand_fails(cli, committed):
    path = next(committed.glob("records/*.json"))
    path.write_text(path.read_text().replace('"mIoU_occ":', '"mIoU_occ":99,"was":', 1))
    status, out, _ = cli("check", "--only", "records")
    assert status == 1
    assert "changed after it was measured" in out


def test_what_a_killed_write_leaves_behind_is_not_a_record(cli, committed):
    path = next(committed.glob("records/*.json"))
    whole = path.read_bytes()
    with atomic(path) as partial:
        partial.write_bytes(whole[:100])
        assert cli("check", "--only", "records")[0] == 0
        partial.write_bytes(whole)


def test_a_table_edited_by_hand_fails(cli, committed):
    path = committed / "tables/eoras-1.paper.md"
    path.write_text(path.read_text("utf-8").replace("not run", "99.99", 1), "utf-8")
    assert cli("check", "--only", "tables")[0] == 1


def test_an_index_that_points_at_another_record_fails(cli, committed):
    first, second = (path.name for path in committed.glob("records/*.json"))
    (path := committed / "index.json").write_text(path.read_text().replace(first, second))
    status, out, _ = cli("check", "--only", "tables")
    assert status == 1 and "index.json" in out


def test_a_stale_record_fails(cli, committed, monkeypatch):
    convex = get_method("convex")
    monkeypatch.setattr(convex, "info", dataclasses.replace(convex.info, version=99))
    status, out, _ = cli("check", "--only", "records")
    assert status == 1
    assert "stale" in out


@pytest.mark.parametrize(("shift", "status"), [(0.4, 0), (-0.6, 1), (0.6, 1)])
def test_a_paper_record_is_held_to_its_tolerance(cli, committed, work, shift, status):
    record = next(
        each for each in Store(shipped=False).of_method("convex") if each.request.protocol == "eoras"
    )
    assert cli("check", "--only", "paper", "--require", "eoras-1/MOVi-B/Convex")[0] == 1  # a part of the set
    record.scores.metrics, record.shortfall = {"mIoU_full": 64.21 + shift, "mIoU_occ": 18.42}, {}
    write_record(record, work / "records")
    assert cli("check", "--only", "paper", "--require", "eoras-1/MOVi-B/Convex")[0] == status


def test_a_cell_without_a_record_never_passes(cli, results):
    assert cli("check", "--only", "paper")[:2] == (0, "paper: 0 pass, 0 fail, 234 not run\n")
    assert cli("check", "--only", "paper", "--require", "eoras-3")[0] == 1
    assert cli("check", "--only", "paper", "--require", "eoras-1/KITTI/Convex")[0] == 2  # unfit as a target


def test_a_damaged_or_stale_record_cannot_turn_a_cell_into_not_run(cli, committed, work, monkeypatch):
    (damaged := work / f"records/convex-{'0' * 16}.json").write_text("{")
    status, out, _ = cli("check", "--only", "paper")
    assert status == 1 and "is not a whole record" in out
    damaged.unlink()
    convex = get_method("convex")
    monkeypatch.setattr(convex, "info", dataclasses.replace(convex.info, version=99))
    status, out, _ = cli("check", "--only", "paper")
    assert status == 1 and "stale" in out
    assert str(work / "records") in out and str(committed / "records") in out


def test_an_incomplete_dataset_fails_only_the_cells_with_a_record(cli, committed, tmp_path, monkeypatch):
    monkeypatch.setenv("AMODALBENCH_DATA", str(tmp_path / "half"))
    for split in ("train", "test"):
        (tmp_path / "half/movib_bev" / split).mkdir(parents=True)
    status, out, _ = cli("check", "--only", "paper")
    assert (status, out.splitlines()[-1]) == (1, "paper: 0 pass, 2 fail, 232 not run")
    assert "eoras-1/MOVi-B/Convex/mIoU_occ: can't check" in out


def test_an_empty_results_folder_fails(cli, results):
    status, out, _ = cli("check", "--only", "records")
    assert status == 1 and "holds nothing to check" in out


def test_every_method_and_protocol_has_a_committed_summary():
    stored = reruns.stored_summaries()
    for field, makers in reruns.subjects(method_names()).items():
        assert getattr(stored, field).keys() == makers.keys()


def outcomes(method):
    return [next(reruns.check_smoke([method])).outcome]


def failing(*methods):
    return [finding.subject for finding in reruns.check_smoke(list(methods)) if finding.outcome != "pass"]


def test_a_changed_protocol_fails_until_it_has_a_new_version(results, monkeypatch):
    reruns.store_summaries([])
    scores = [tuple(each.metrics.values()) for each in reruns.stored_summaries().protocols.values()]
    assert len(set(scores)) == len(scores) == 8
    assert failing() == []
    monkeypatch.setattr("amodalbench.scoring.detection.OCCLUDED_PERCENT", 16)
    monkeypatch.setitem(PROTOCOLS, "savos", dataclasses.replace(PROTOCOLS["savos"], mean_within="track"))
    reruns.store_summaries([])
    assert failing() == ["protocol standard for detection at smoke", "protocol savos for completion at smoke"]
    monkeypatch.setitem(PROTOCOLS, "savos", dataclasses.replace(PROTOCOLS["savos"], version=2))
    reruns.store_summaries([])
    assert failing() == ["protocol standard for detection at smoke"]


@pytest.mark.parametrize("changed", ["infer", "loss"])
def test_a_network_that_scores_alike_and_computes_otherwise_fails(results, monkeypatch, changed):
    eoras = get_method("eoras")
    reruns.store_summaries(["eoras"])
    infer, loss = eoras.infer, eoras.loss
    if changed == "infer":
        monkeypatch.setattr(eoras, "infer", lambda *args: {k: v.mT for k, v in infer(*args).items()})
    else:
        monkeypatch.setattr(
            eoras, "loss", lambda it, clip, t: loss(it, clip, {**t, "amodal": t["amodal"].mT})
        )
    assert failing("eoras") == ["eoras at smoke"]


def test_a_network_may_return_more_than_masks(results, monkeypatch):
    eoras = get_method("eoras")
    reruns.store_summaries(["eoras"])
    infer = eoras.infer
    monkeypatch.setattr(eoras, "infer", lambda *args: {**infer(*args), "stages": [1, 2]})
    assert outcomes("eoras") == ["pass"]


def test_a_head_may_return_more_than_masks(results, monkeypatch):
    head = get_method("mask-rcnn")
    reruns.store_summaries(["mask-rcnn"])
    forward = head.forward
    monkeypatch.setattr(head, "forward", lambda it, x, labels: {**forward(it, x, labels), "iou": labels})
    assert failing("mask-rcnn") == []


def test_a_method_that_crashes_fails_alone(results, monkeypatch):
    reruns.store_summaries(["convex", "vm"])
    monkeypatch.setattr(get_method("convex"), "complete", lambda *args: {}["typo"])
    crashed, *others = reruns.check_smoke(["convex", "vm"])
    assert crashed.outcome == "FAIL" and "KeyError: 'typo'" in crashed.detail
    assert [finding.outcome for finding in others] == ["pass"] * 9


def test_a_summary_of_a_method_that_is_not_installed_fails(results, monkeypatch):
    reruns.store_summaries(["convex", "vm"])
    monkeypatch.setattr(reruns, "method_names", lambda: ["vm"])
    assert failing("vm") == ["convex at smoke"]


def test_a_changed_scoring_rule_fails(results, monkeypatch):
    reruns.store_summaries(["convex"])
    assert outcomes("convex") == ["pass"]
    evaluate = measure.scoring.evaluate

    def by_another_rule(truth, path, protocol, **options):
        return evaluate(truth, path, "eoras", **options)

    monkeypatch.setattr(measure.scoring, "evaluate", by_another_rule)
    assert outcomes("convex") == ["FAIL"]


def test_a_broken_loss_fails_and_cannot_be_stored_without_a_new_version(results, monkeypatch):
    eoras = get_method("eoras")
    reruns.store_summaries(["eoras"])
    assert outcomes("eoras") == ["pass"]
    loss = eoras.loss
    monkeypatch.setattr(eoras, "loss", lambda *args: dict([next(iter(loss(*args).items()))]))
    reruns.store_summaries(["eoras"])
    assert outcomes("eoras") == ["FAIL"]


@pytest.mark.parametrize("changed", ["masks", "scores"])
def test_a_head_that_trains_alike_and_predicts_otherwise_fails(results, monkeypatch, changed):
    head = get_method("mask-rcnn")
    reruns.store_summaries(["mask-rcnn"])
    assert outcomes("mask-rcnn") == ["pass"]
    forward = head.forward

    def transposed_in_prediction(self, *args):
        return {name: each if self.training else each.mT for name, each in forward(self, *args).items()}

    if changed == "masks":
        monkeypatch.setattr(head, "forward", transposed_in_prediction)
    else:
        monkeypatch.setattr(head, "rescore", lambda self, features, labels, scores: scores**2)
    reruns.store_summaries(["mask-rcnn"])
    finding = next(reruns.check_smoke(["mask-rcnn"]))
    assert finding.outcome == "FAIL"
    assert "output went from" in finding.detail and "losses" not in finding.detail


def test_a_summary_stored_without_outputs_passes_and_gains_them(results):
    reruns.store_summaries(["pcnet"])
    stored = json.loads((path := results / "smoke.json").read_text())
    outputs = stored["methods"]["pcnet"].pop("outputs")
    path.write_text(json.dumps(stored))
    assert outcomes("pcnet") == ["pass"]
    reruns.store_summaries(["pcnet"])
    assert reruns.stored_summaries().methods["pcnet"].outputs == outputs


def test_retraining_is_held_to_the_spread_of_the_seeds(results, work):
    request = Request(method="eoras", test="orbit-simple", tier="smoke")
    assert [finding.outcome for finding in reruns.check_retrained(request)] == ["FAIL"]
    plans = (make_plan(msgspec.structs.replace(request, seed=seed)) for seed in range(3))
    records = [measure.measure(plan, Store()) for plan in plans]
    for shift, outcome in ((0, "pass"), (5000, "FAIL")):
        for record in records:
            record.scores.metrics["mIoU_full"] += shift
            write_record(record, results / "records")
        assert next(reruns.check_retrained(request)).outcome == outcome


def test_a_seed_that_follows_committed_ones_is_published(cli, results, work, monkeypatch):
    monkeypatch.setattr("amodalbench.gate.publishing.RESULT_TIERS", ("smoke",))
    monkeypatch.setattr("amodalbench.gate.publishing.rendered", dict)
    for seed in (0, 1):
        assert cli("run", "eoras", "orbit-simple", "--tier", "smoke", "--seed", seed)[0] == 0
        assert cli("publish", "demo")[0] == 0
        shutil.rmtree(work / "records")
    assert sorted(record.request.seed for record in Store().of_method("eoras")) == [0, 1]


@pytest.mark.parametrize(
    ("method", "moved", "fails"), [("silhouette", 0.1, False), ("silhouette", 0.6, True), ("vm", 0.1, True)]
)
def test_a_pretrained_network_may_round_otherwise_and_a_rule_may_not(method, moved, fails):
    now = reruns.summarise(method)
    stored = reruns.Summary(now.key, [], {name: value + moved for name, value in now.metrics.items()})
    assert bool(list(stored.changes(now))) == fails
