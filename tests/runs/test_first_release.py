"""What the first release stored still opens, and still spares its runs."""

import json
import shutil

import pytest

from amodalbench import scenes
from amodalbench.predict.predictor import find_model
from amodalbench.runs import steps
from amodalbench.runs.migration import rekey
from amodalbench.store.record import Store, read_record

pytestmark = pytest.mark.slow

RUNS = {
    "network": "eoras orbit-simple",
    "test-time setting": "pcnet tabletop --set model.amodal_threshold=0.4",
    "head with a prior": "vrsp-net tabletop",
    "modal detector": "convex tabletop --task detection",
    "pseudo-labels": "pcnet tabletop --task detection --set route=pseudo-labels",
    "own files": "eoras OWN/test/annotations.json --train OWN/train/annotations.json",
}


@pytest.fixture(scope="module")
def stored(first_release, tmp_path_factory):
    """A work folder that the first release filled, and the words of each run."""
    folder = tmp_path_factory.mktemp("stored")
    for split in ("train", "test"):
        shutil.copytree(scenes.generate("orbit-simple", "smoke", split).parent, folder / "own" / split)
    runs = {
        name: ["run", *(word.replace("OWN", str(folder / "own")) for word in text.split()), "--tier", "smoke"]
        for name, text in RUNS.items()
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AMODALBENCH_WORK", str(folder / "work"))
        first_release(f"from amodalbench.cli.main import main; assert not any(map(main, {[*runs.values()]}))")
    return folder / "work", runs


@pytest.fixture
def runs(stored, work):
    shutil.copytree(stored[0], work)
    return stored[1]


def metrics(output):
    return json.loads(output)["metrics"]


def old_metrics(stored):
    return [read_record(path).scores.metrics for path in (stored[0] / "records").glob("*.json")]


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_is_spared_and_so_is_its_training(cli, runs, stored, name):
    status, out, err = cli(*runs[name], "--json")
    assert status == 0 and "This result is cached" in err and "deleted" not in err
    assert metrics(out) in old_metrics(stored)
    if name != "own files":
        status, _, err = cli(*runs[name], "--split", "val")
        assert status == 0 and "item/s" in err and "step/s" not in err


@pytest.mark.parametrize("name", ["network", "head with a prior"])
def test_stored_weights_predict_what_they_did(cli, runs, stored, name):
    scores = metrics(cli(*runs[name], "--json")[1])
    paths = (stored[0] / "training").glob(f"{runs[name][1]}-*/weights.safetensors")
    found = [metrics(cli(*runs[name], "--json", "--weights", path)[1]) for path in paths]
    assert pytest.approx(scores, abs=0.05) in found


def test_stored_work_does_not_come_back_after_an_edit(cli, runs, monkeypatch):
    assert "This result is cached" in cli(*runs["network"])[2]
    monkeypatch.setattr(steps, "code_digest", lambda method: "edited")
    for name in ("network", "own files"):
        assert "step/s" in cli(*runs[name])[2]


def test_a_results_folder_is_given_new_keys_and_keeps_its_scores(stored, tmp_path, work, monkeypatch):
    folder = shutil.copytree(stored[0] / "records", tmp_path / "results" / "records")
    monkeypatch.setenv("AMODALBENCH_RESULTS", str(folder.parent))
    before = {str(each.request): each.scores for each in map(read_record, folder.iterdir())}
    assert len(list(rekey(folder, []))) == len(RUNS)
    after = list(map(read_record, folder.iterdir()))
    assert {str(each.request): each.scores for each in after} == before
    assert all(each.steps and Store(own=False).find(each.request, each.keys.score) for each in after)


def test_load_finds_stored_weights_by_their_training_set(runs, stored, work):
    path = find_model("eoras", train="orbit-simple", tier="smoke")[1]
    old = (stored[0] / "training").glob("eoras-*/weights.safetensors")
    assert path.is_relative_to(work) and path.read_bytes() in [each.read_bytes() for each in old]
