"""What earlier releases stored still opens whole, and can still be used.

Each folder here is named after the commit that wrote it, and its files must never be written again. That
commit wrote the two annotation files, ran a tiny PCNet on them, interrupted a second seed after two steps,
and stored the summaries of `vm`. 60db384 also wrote an index of one record.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch

import amodalbench
from amodalbench.api import load_truth
from amodalbench.engine.curve import read_curve
from amodalbench.gate import reruns
from amodalbench.runs.measure import run
from amodalbench.runs.plan import make_plan
from amodalbench.runs.weights import read_state
from amodalbench.store.record import read_record
from amodalbench.store.request import Request
from amodalbench.tables.lookup import read_index

FIRST, SECOND = "bbd2923", "60db384"
only_second = pytest.mark.parametrize("stored", [SECOND], indirect=True)


@pytest.fixture(params=[FIRST, SECOND])
def stored(request, tmp_path, monkeypatch):
    """Work in a copy of one release's folder."""
    folder = shutil.copytree(Path(__file__).with_name(request.param), tmp_path / request.param)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("AMODALBENCH_WORK", str(folder / "work"))
    monkeypatch.setenv("AMODALBENCH_RESULTS", str(folder / "results"))
    return folder


def one(folder, pattern):
    (path,) = folder.glob(pattern)
    return path


def stored_record(folder):
    return json.loads(one(folder, "work/records/*.json").read_text())


def stored_metrics(folder):
    return pytest.approx(stored_record(folder)["scores"]["metrics"])


def test_the_annotations_open_with_every_mask(stored):
    written = json.loads((stored / "train.json").read_text())["instances"]
    read = load_truth("train.json").instances
    assert [(it.amodal, it.visible) for it in read] == [(it["amodal"], it["visible"]) for it in written]


def test_the_record_opens_and_is_listed(stored):
    record, written = read_record(one(stored, "work/records/*.json")), stored_record(stored)
    assert record.settings == written["settings"]
    # Its two images gave an interval that was too narrow. Student's t spreads each replicate 9.17 times.
    score, replicates = record.scores.metrics["mIoU_full"], written["scores"]["replicates"]["mIoU_full"]
    widened = [score + 9.168 * (each - score) for each in replicates]
    assert record.scores.replicates["mIoU_full"] == pytest.approx(widened, abs=0.02)
    (row,) = amodalbench.records(shipped=False).to_dict("records")
    assert {name: row[name] for name in record.scores.metrics} == stored_metrics(stored)
    assert ("release 0.1.0" in row["stale"]) == (stored.name == FIRST)


def test_the_predictions_score_what_they_did(stored):
    scores = amodalbench.evaluate("test.json", one(stored, "work/predictions/*.json"))
    assert scores.metrics == stored_metrics(stored)


def test_the_weights_spare_the_training_and_score_what_they_did(stored):
    before, weights = stored_metrics(stored), one(stored, "work/training/*/weights.safetensors")
    record = amodalbench.run("pcnet", "test.json", tier="smoke", weights=weights)
    assert record.scores.metrics == before and not record.stages


def todays_plan(folder, **settings):
    """Keys move whenever a method is edited, so a test puts stored files where today's keys look for them."""
    asked = stored_record(folder)["request"]
    return make_plan(Request(**{**asked, "overrides": asked["overrides"] | settings}))


def test_the_checkpoint_resumes_at_its_step_with_its_weights(stored):
    checkpoint = one(stored, "work/training/*/unfinished/checkpoint.pt")
    plan = todays_plan(stored, **{"train.lr": 0, "train.log_every": 1})
    weights, saved = plan.trainings[0].path, read_state(checkpoint)
    shutil.copytree(checkpoint.parents[1], weights.parent)
    run(plan.request)
    assert [step for step, _ in read_curve(weights).loss] == [3, 4]
    learnt = {name: tensor for name, tensor in read_state(weights).items() if name.endswith("weight")}
    torch.testing.assert_close(learnt, {name: saved[name] for name in learnt})


@only_second
def test_a_checkpoint_serves_as_weights(stored):
    checkpoint = one(stored, "work/training/*/unfinished/checkpoint.pt")
    assert amodalbench.run("pcnet", "test.json", tier="smoke", weights=checkpoint).trained_on == "train.json"


@only_second
def test_weights_without_digests_are_marked_by_the_name_of_their_training_set(stored):
    weights = one(stored, "work/training/*/weights.safetensors")
    assert amodalbench.run("pcnet", "train.json", tier="smoke", weights=weights).trained_on_test
    assert not amodalbench.run("pcnet", "test.json", tier="smoke", weights=weights).trained_on_test


def test_the_files_beside_the_weights_and_predictions_still_serve(stored):
    written, before, plan = stored_record(stored), stored_metrics(stored), todays_plan(stored)
    one(stored, "work/training/*/weights.safetensors").parent.rename(plan.trainings[0].path.parent)
    for suffix in (".json", ".facts"):
        one(stored, f"work/predictions/*{suffix}").rename(plan.prediction.path.with_suffix(suffix))
    one(stored, "work/records/*.json").unlink()
    record = run(plan.request)
    assert record.scores.metrics == before and record.stages[0].seconds == written["stages"][0]["seconds"]
    assert (record.inputs, record.predict_seconds) == (written["inputs"], written["predict_seconds"])


def test_a_fresh_run_leaves_other_work_of_an_earlier_release_alone(stored):
    before = {path: path.read_bytes() for path in stored.glob("work/**/*.*")}
    amodalbench.run("vm", "test.json", fresh=True)
    assert {path: path.read_bytes() for path in before} == before


def test_the_smoke_summaries_open_and_publishing_brings_them_up_to_date(stored):
    written = json.loads((stored / "results/smoke.json").read_text())
    assert reruns.stored_summaries().methods["vm"].metrics == written["methods"]["vm"]["metrics"]
    assert reruns.stored_summaries().protocols.keys() == written["protocols"].keys()
    reruns.store_summaries(["vm"])
    assert next(reruns.check_smoke(["vm"])).outcome == "pass"


@only_second
def test_the_index_names_its_record(stored):
    (entry,) = read_index().values()
    assert read_record(stored / "results/records" / entry.records[0]).request.method == "vm"
