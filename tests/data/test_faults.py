"""Files that once gave a wrong number and exit status 0."""

import json
import shutil
from pathlib import Path

import pytest
from official_layouts import write_official

import amodalbench
from amodalbench import catalog
from amodalbench.catalog import Source
from amodalbench.errors import BadInput

FAULTS = Path(__file__).parents[1] / "reference/faults"
SQUARE = [[10, 10, 30, 10, 30, 30, 10, 30]]


def edited(name, folder, change):
    content = json.loads((FAULTS / name).read_text())
    change(content)
    shutil.copy(FAULTS / "photo.png", folder)
    (folder / name).write_text(json.dumps(content))
    return folder / name


def run_vm(cli, path):
    status, out, err = cli("run", "vm", path, "--json")
    assert status == 0, err
    found = json.loads(out)
    return found.get("scores", found)


def test_a_brush_mask_is_an_object_and_a_crowd_is_counted(cli, tmp_path):
    scores = run_vm(cli, FAULTS / "brush-as-crowd.json")
    assert (scores["metrics"]["mIoU_full"], scores["counts"]["objects"]) == (75, 2)
    scores = run_vm(
        cli, edited("brush-as-crowd.json", tmp_path, lambda it: it["annotations"][1].pop("attributes"))
    )
    assert (scores["counts"]["objects"], sum(scores["unscored"].values())) == (1, 1)


def test_unusable_masks_are_errors_and_a_hidden_object_is_counted(cli, tmp_path):
    status, _, err = cli("run", "vm", FAULTS / "unusable-masks.json")
    assert status == 2 and "annotations[1] (id 2, image 1), segmentation: the mask is empty" in err
    assert "annotations[2] (id 3, image 1), segmentation: the coordinates lie between 0 and 1" in err
    assert cli("data", "check", FAULTS / "unusable-masks.json")[0] == 1
    mended = edited("unusable-masks.json", tmp_path, lambda it: it.update(annotations=it["annotations"][::3]))
    status, out, _ = cli("run", "vm", mended)
    assert status == 0 and "not scored: fully hidden 1" in out


def test_swapped_masks_are_refused(cli, tmp_path):
    (empty := tmp_path / "found.json").write_text("[]")
    for words in (
        ("run", "vm", FAULTS / "swapped-masks.json"),
        ("evaluate", FAULTS / "swapped-masks.json", empty),
    ):
        status, _, err = cli(*words)
        assert status == 2 and "swapped" in err


def test_class_names_ignore_case_and_outer_spaces(tmp_path):
    def respell(content):
        content["categories"].append({"id": 7, "name": " CAFE\u0301 "})
        content["categories"][0]["name"] = "café"
        content["annotations"][1] = {**content["annotations"][0], "id": 2, "category_id": 7}

    path = edited("brush-as-crowd.json", tmp_path, respell)
    assert catalog.load(Source(str(path))).categories == {1: "café"}
    found = [{"image_id": 1, "category_id": id_, "score": 1, "segmentation": SQUARE} for id_ in (1, 7)]
    assert amodalbench.evaluate(path, found).metrics["AP"] == 100


def test_a_copied_annotation_is_counted(tmp_path):
    path = edited("brush-as-crowd.json", tmp_path, lambda it: it["annotations"].append(it["annotations"][0]))
    scores = amodalbench.evaluate(path, [], task="completion")
    assert scores.counts["objects"] == 2
    assert any(note.startswith("1 annotation(s) are left out") for note in scores.notes)


def test_backslashes_in_a_file_name(cli, tmp_path):
    path = edited(
        "brush-as-crowd.json", tmp_path, lambda it: it["images"][0].update(file_name="images\\1.png")
    )
    (tmp_path / "images").mkdir()
    (tmp_path / "photo.png").rename(tmp_path / "images/1.png")
    assert cli("data", "check", path)[0] == 0


def test_an_excerpt_never_passes_for_the_official_split(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("AMODALBENCH_DATA", str(tmp_path))
    write_official("cocoa-cls", tmp_path)
    (empty := tmp_path / "found.json").write_text("[]")
    for words in (
        ("run", "vm", "cocoa-cls"),
        ("evaluate", "cocoa-cls", empty),
        ("data", "check", "cocoa-cls:test"),
    ):
        named = [line for line in cli(*words)[1].splitlines() if "cocoa-cls" in line]
        assert named and all("4 of its 1,223 images" in line for line in named)


def test_kins_may_have_either_count(tmp_path, monkeypatch):
    monkeypatch.setenv("AMODALBENCH_DATA", str(tmp_path))
    write_official("kins-2020", tmp_path)
    content = json.loads((path := tmp_path / "KINS/update_train_2020.json").read_text())
    content["images"] += [{**content["images"][0], "id": 1000 + n} for n in range(7475 - 4)]
    path.write_text(json.dumps(content))
    assert catalog.count_mismatch(Source("kins-2020", "train")) == ""


def test_detectron2_records(tmp_path):
    (tmp_path / "photos").mkdir()
    shutil.copy(FAULTS / "photo.png", tmp_path / "photos")
    objects = json.loads((FAULTS / "unusable-masks.json").read_text())["annotations"]
    objects = [
        {key: each[key] for key in ("category_id", "segmentation", "visible_mask")} for each in objects
    ]
    record = {"file_name": "D:\\sets\\photos\\photo.png", "height": 100, "width": 100, "image_id": "a"}
    (tmp_path / "good.json").write_text(json.dumps([{**record, "annotations": objects[:1]}]))
    assert catalog.load(Source(str(tmp_path / "good.json"))).frames[0].path == "photos/photo.png"
    scores = amodalbench.evaluate(
        tmp_path / "good.json", [{"image_id": "a", "region": 1, "segmentation": SQUARE}]
    )
    assert scores.metrics == {"mIoU_full": 100, "mIoU_occ": 100}
    (tmp_path / "bad.json").write_text(json.dumps([{**record, "annotations": objects}]))
    with pytest.raises(BadInput, match=r"record \[0\] \(image 'a'\), annotations\[1\], segmentation"):
        catalog.load(Source(str(tmp_path / "bad.json")))
