"""Ways in which a number could pass for another than it is."""

import dataclasses
import json
import shutil

import cv2
import planning
import pytest
import torch

from amodalbench import catalog, scenes
from amodalbench.engine.checkpoint import save_checkpoint
from amodalbench.plugins.registry import get_method

SMOKE = ("--tier", "smoke")
EORAS = ("run", "eoras", "orbit-simple", *SMOKE)


def plan(method="eoras", test="orbit-simple", **fields):
    return planning.plan(method, test, **fields)


@pytest.fixture
def copy(tmp_path):
    """A test split's annotation file, among its images."""
    annotations = scenes.generate("tabletop", "smoke", "test")
    return shutil.copytree(annotations.parent, tmp_path / "copy") / annotations.name


def test_other_images_under_a_known_name_are_another_run(copy):
    first = plan("eoras", "tabletop", train="street", images=str(copy.parent)).key
    image = str(copy.parent / catalog.load(catalog.Source(str(copy))).frames[0].path)
    cv2.imwrite(image, cv2.blur(cv2.imread(image), (9, 9)))
    blurred = plan("eoras", "tabletop", train="street", images=str(copy.parent)).key
    assert blurred not in (first, plan("eoras", "tabletop", train="street").key)


def test_a_lone_file_is_not_passed_off_as_its_val_split(cli, copy):
    status, _, err = cli("run", "vm", copy, "--split", "val", *SMOKE)
    assert status == 2
    assert "single split" in err


def test_one_file_for_both_splits_is_said_and_marked(cli, copy, work):
    train = copy.parent / ".." / "copy" / copy.name
    status, _, err = cli("run", "eoras", copy, "--train", train, *SMOKE)
    assert status == 0
    assert err.index("holds images of the test set") < err.index("train eoras")
    rows = [
        {"name": "Leaky", "method": "eoras", "train": {"official": str(train)}},
        {"name": "Clean", "method": "eoras", "train": {"official": "tabletop"}},
    ]
    table = {"title": "", "task": "completion", "metrics": ["mIoU_full"], "rows": rows}
    (path := copy.with_name("table.yaml")).write_text(
        json.dumps({**table, "columns": [{"official": str(copy)}]})
    )
    out = cli("reproduce", path, *SMOKE)[1]
    assert "Leaky (a)" in out
    assert "Clean (" not in out
    assert "(a) Trained on images that it is tested on." in out


def test_a_file_row_says_what_it_lacks_and_is_scored_per_task(cli, tmp_path):
    (empty := tmp_path / "empty.json").write_text("[]")
    out = cli("table", "demo", *SMOKE, "--row", "Mine", "--add-file", "Mine", "orbit-simple", empty)[1]
    assert "object(s) have no completion" in out
    assert "Convex" not in out
    assert len({plan(predictions=str(empty), task=task).key for task in ("completion", "detection")}) == 2


def test_set_cannot_belie_a_rows_label_and_shows_in_json(cli):
    status, _, err = cli("table", "eoras-3", *SMOKE, "--set", "model.slots=8")
    assert status == 2
    assert "is defined by model.slots" in err
    out = cli("table", "eoras-3", *SMOKE, "--set", "train.steps=1", "--format", "json")[1]
    assert {cell["changes"] for cell in json.loads(out)} == {"train.steps=1"}


def test_the_reports_advice_repeats_the_settings(cli, work):
    words = ("demo", *SMOKE, "--row", "vm", "--set", "post=true-visible")
    cli("reproduce", *words)
    shutil.rmtree(work / "predictions")
    assert "--set 'post=\"true-visible\"'" in cli("report", *words, "--figure", work / "figure.png")[2]
    assert cli("report", *words, "--out", ".")[0] == 2


def test_run_says_what_its_numbers_and_files_are(cli, work, monkeypatch):
    assert "not results" in cli(*EORAS)[2]
    weights, eoras = plan().trainings[0].path, get_method("eoras")
    with monkeypatch.context() as patch:
        patch.setattr(eoras, "info", dataclasses.replace(eoras.info, version=99))
        assert "another version" in cli(*EORAS, "--weights", weights)[2]
    weights.unlink()
    assert "deleted; --fresh" in cli(*EORAS)[2]
    assert cli(*EORAS, "--weights", weights)[0] == 2


def test_real_data_at_the_default_tier_is_said_to_get_a_small_model(cli, copy):
    status, _, err = cli("run", "eoras", copy, "--train", copy, "--set", "train.steps=1")
    assert status == 0
    assert "--tier paper" in err


def test_a_checkpoint_from_before_an_edit_gets_a_message(cli, work):
    path = plan().trainings[0].path.parent / "unfinished/checkpoint.pt"
    save_checkpoint(path, {"model": {"gone": torch.zeros(1)}, "stats": {}})
    status, _, err = cli(*EORAS)
    assert status == 1
    assert "Delete it to restart" in err
