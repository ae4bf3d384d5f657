"""What earlier releases stored still opens whole, and can still be used.

Each folder here is named after the commit that wrote it, and its files must never be written again. That
commit wrote the two annotation files, ran `RUN`, ran it with seed 1 until the second step, and stored the
summaries of `vm`. 60db384 also wrote an index of one record.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch

import amodalbench
from amodalbench.api import load_truth
from amodalbench.engine.curve import read_curve
from amodalbench.gate import smoke
from amodalbench.runs.plan import make_plan
from amodalbench.runs.weights import read_state
from amodalbench.store.record import read_record
from amodalbench.store.request import Request
from amodalbench.tables.index import read_index

FIRST, SECOND = "bbd2923", "60db384"
RUN = {"train": "train.json", "tier": "smoke", "set": {"model.widths": [2, 2], "train.steps": 4}}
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
    assert record.scores.replicates == written["scores"]["replicates"]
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


def test_the_checkpoint_resumes_to_the_weights_of_an_unbroken_training(stored):
    checkpoint = one(stored, "work/training/*/unfinished/checkpoint.pt")
    weights = make_plan(Request(**stored_record(stored)["request"], seed=1)).trainings[0].path
    if stored.name == FIRST:  # its folder has another name now, so the user moves the checkpoint
        shutil.copytree(checkpoint.parent, weights.with_name("unfinished"))
    watched = {**RUN, "set": {**RUN["set"], "train.log_every": 1}}
    amodalbench.run("pcnet", "test.json", seed=1, keep_weights=True, **watched)
    resumed = read_state(weights)
    assert [step for step, _ in read_curve(weights).loss] == [3, 4]
    amodalbench.run("pcnet", "test.json", seed=1, fresh=True, **RUN)
    torch.testing.assert_close(resumed, read_state(weights), rtol=1e-3, atol=1e-3)


@only_second
def test_a_checkpoint_serves_as_weights(stored):
    checkpoint = one(stored, "work/training/*/unfinished/checkpoint.pt")
    assert amodalbench.run("pcnet", "test.json", tier="smoke", weights=checkpoint).trained_on == "train.json"


@only_second
def test_the_files_beside_the_weights_and_predictions_still_serve(stored, monkeypatch):
    written, before = stored_record(stored), stored_metrics(stored)
    monkeypatch.setattr(
        "amodalbench.runs.steps.code_digest", lambda method: written["steps"][0]["covers"]["code"]
    )
    assert amodalbench.run("pcnet", "test.json", **RUN).cached
    one(stored, "work/records/*.json").unlink()
    record = amodalbench.run("pcnet", "test.json", **RUN)
    assert record.scores.metrics == before
    assert (record.inputs, record.predict_seconds) == (written["inputs"], written["predict_seconds"])
    monkeypatch.setattr("amodalbench.runs.steps.code_digest", lambda method: "edited")
    kept = amodalbench.run("pcnet", "test.json", keep_weights=True, **RUN)
    assert kept.stages[0].seconds == written["stages"][0]["seconds"]


def test_a_fresh_run_passes_over_the_old_work_folder(stored):
    before = stored_metrics(stored)
    assert amodalbench.run("pcnet", "test.json", fresh=True, **RUN).scores.metrics == before


def test_the_smoke_summaries_open_and_publishing_brings_them_up_to_date(stored):
    written = json.loads((stored / "results/smoke.json").read_text())
    assert smoke.stored_summaries().methods["vm"].metrics == written["methods"]["vm"]["metrics"]
    assert smoke.stored_summaries().protocols.keys() == written["protocols"].keys()
    smoke.store_summaries(["vm"])
    assert next(smoke.check_smoke(["vm"])).outcome == "pass"


@only_second
def test_the_index_names_its_record(stored):
    (entry,) = read_index().values()
    assert read_record(stored / "results/records" / entry.records[0]).request.method == "vm"
