"""`--fresh` replaces a run's results, and only once their replacement is whole."""

import json
import shutil
import subprocess
import sys

import planning
import pytest

from amodalbench import scenes
from amodalbench.plugins.registry import get_method
from amodalbench.runs.plan import make_plan
from amodalbench.store.record import Store
from amodalbench.store.request import Request

SMOKE = ("--tier", "smoke")
PCNET = ("run", "pcnet", "tabletop", *SMOKE)


def plan(method="pcnet", test="tabletop", **fields):
    return planning.plan(method, test, **fields)


def results(work):
    folders = ("training", "predictions", "records")
    return {path: path.read_bytes() for name in folders for path in (work / name).rglob("[!.]*.*")}


def test_it_discards_all_that_the_old_weights_made_and_nothing_else(cli, work):
    cli(*PCNET)
    cli(*PCNET, "--seed", 1)
    status, _, err = cli(*PCNET, "--split", "val", "--fresh")
    assert status == 0 and "train pcnet" in err and "cached" not in err
    left = {(each.request.test, each.request.seed) for each in Store(shipped=False).of_method("pcnet")}
    assert left == {("tabletop:val", 0), ("tabletop", 1)}
    assert not plan().prediction.path.exists()
    assert plan(seed=1).prediction.path.exists() and plan().trainings[0].path.exists()


def test_no_other_protocol_keeps_the_old_score(cli, work, monkeypatch):
    def score(method, *words):
        return json.loads(cli("run", method, "tabletop", *SMOKE, "--json", *words)[1])["metrics"]

    before = score("convex", "--protocol", "eoras")
    monkeypatch.setattr(get_method("convex"), "complete", lambda self, track: track.visible_mask)
    score("convex", "--fresh")
    assert score("convex", "--protocol", "eoras") == score("vm", "--protocol", "eoras") != before


@pytest.mark.parametrize("fault", ["moved", "damaged"])
def test_a_failure_leaves_the_old_results(cli, work, tmp_path, fault):
    annotations = scenes.generate("tabletop", "smoke", "test")
    copy = shutil.copytree(annotations.parent, tmp_path / "copy") / annotations.name
    words = ("run", "eoras", copy, "--train", "tabletop", *SMOKE)
    assert cli(*words)[0] == 0
    before, image = results(work), next(copy.parent.rglob("*.png"))
    image.unlink() if fault == "moved" else image.write_bytes(image.read_bytes()[:100])
    status, _, err = cli(*words, "--fresh")
    assert status == 2 and image.name in err
    assert results(work) == before
    assert fault == "damaged" or "train eoras" not in err


def test_a_crash_after_the_training_leaves_the_old_results_and_resumes(cli, work, monkeypatch):
    cli(*PCNET)
    before = results(work)
    with monkeypatch.context() as patch:
        patch.setattr("amodalbench.runs.measure.predict", lambda step: {}["crash"])
        with pytest.raises(KeyError):
            cli(*PCNET, "--fresh")
    assert results(work) == before
    monkeypatch.setattr("amodalbench.runs.training.fit", None)
    assert cli(*PCNET, "--fresh")[0] == 0
    assert not list(work.glob("fresh/*/"))


def test_it_keeps_the_shared_detector_and_redoes_pseudo_labels(tmp_path):
    def redone(method, **overrides):
        request = Request(method=method, test="tabletop", tier="smoke", task="detection", overrides=overrides)
        steps = make_plan(request, root=tmp_path).steps()
        return [str(step).split(" on ")[0] for step in steps if step.path.is_relative_to(tmp_path)]

    assert redone("pcnet") == ["train pcnet", "predict pcnet"]
    assert redone("convex", route="pseudo-labels") == [
        "predict convex",
        "train mask-rcnn",
        "predict mask-rcnn",
    ]


@pytest.mark.slow
def test_two_at_once_both_succeed(cli, work):
    cli(*PCNET)
    command = [sys.executable, "-m", "amodalbench", *PCNET, "--fresh"]
    started = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [each.wait() for each in started] == [0, 0]
    assert "cached" in cli(*PCNET)[2] and plan().prediction.path.exists()
