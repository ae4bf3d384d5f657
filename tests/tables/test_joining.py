"""An outsider's row joins a table on the data that the outsider has, and the rest says why it is not run."""

import csv
import json

import pytest
import torch
from official_layouts import write_official
from reference import weights
from stand_in_weights import REFERENCE, stand_in_checkpoint

from amodalbench.data.made_up import write_awkward
from amodalbench.plugins import MethodInfo
from amodalbench.plugins.registry import METHODS, get_method


@pytest.fixture
def data(work, tmp_path, monkeypatch):
    monkeypatch.setenv("AMODALBENCH_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def photo_rule(monkeypatch):
    info = MethodInfo(name="mine", title="Mine", version=1, citation="-", inputs={"rgb", "visible_mask"})
    monkeypatch.setitem(METHODS.module_dict, "mine", type("Mine", (get_method("vm"),), {"info": info}))


def cells(cli, *words):
    status, out, err = cli(*words, "--format", "json")
    assert status == 0, err
    return json.loads(out)


@pytest.mark.parametrize("named", [True, False])
def test_a_method_that_reads_photos_is_not_run_on_a_set_without_them(cli, data, tmp_path, photo_rule, named):
    truth = write_awkward(tmp_path / "own", video=False)
    for photo in (tmp_path / "own").rglob("*.png"):
        photo.unlink()
    spec = {"title": "T", "task": "completion", "metrics": ["mIoU_full"]}
    spec["columns"] = [{"official": "ycb-v-masks" if named else str(truth)}]
    (path := tmp_path / "table.yaml").write_text(json.dumps(spec))
    for command in ("reproduce", "table"):
        (cell,) = cells(cli, command, path, "--add", "mine")
        assert (cell["status"], cell["notes"]) == ("not run", ["Needs photos, which the set lacks."])


def test_on_an_official_set_the_rivals_run_again_unless_their_training_data_is_absent(cli, data, photo_rule):
    write_official("lm-o", data)
    words = ("reproduce", "real-completion", "--dataset", "lm-o", "--metric", "mIoU_occ")
    rivals = ("--row", "Convex", "--row", "PCNet")
    shown = {cell["row"]: cell for cell in cells(cli, *words, *rivals, "--add", "mine")}
    assert shown["mine"]["measured"] == 0 and shown["Convex"]["measured"] > 0
    assert not any(cell["shipped"] for cell in shown.values())
    assert shown["PCNet"]["status"] == "not run" and shown["PCNet"]["notes"] == [
        "Its training data is not here."
    ]
    # What was asked for by name is never passed over.
    assert cli(*words, *rivals)[0] == cli(*words, "--row", "Convex", "--add", "aisformer")[0] == 2


def test_released_checkpoints_name_the_download_that_they_lack(cli, data):
    words = ("reproduce", "released-checkpoints", "--tier", "paper")
    shown = cells(cli, *words)
    assert {cell["dataset"] for cell in shown} == {"MOVi-B", "MOVi-D", "KITTI", "KINS"}
    assert all(cell["published"] and cell["measured"] is None for cell in shown)
    assert {cell["notes"][0] for cell in shown} == {
        "First run: amodalbench data download released-checkpoints"
    }
    (data / "checkpoints").mkdir(parents=True)
    (data / "checkpoints/aisformer-kins.pth").touch()
    assert "First run: amodalbench data download kins" in cli(*words)[1]


@pytest.mark.slow
def test_released_checkpoints_are_scored_without_training(cli, data, work):
    (data / "checkpoints").mkdir(parents=True)
    eoras = {f"module.{key}": value for key, value in stand_in_checkpoint("eoras_keys.tsv").items()}
    torch.save({"model": eoras, "epoch": 50}, data / "checkpoints/eoras-kitti.pth")
    detector = {}
    for keys, prefix in (("detector", ""), ("head", "roi_heads.mask_head.mask_head_model.")):
        with (REFERENCE / f"aisformer_{keys}_keys.tsv").open() as file:
            for row in csv.DictReader(file, delimiter="\t"):
                shape = [int(side) for side in row["shape"].split("x")]
                detector[prefix + row["key"]] = torch.from_numpy(weights.detector_weight(row["key"], shape))
    torch.save({"model": detector}, data / "checkpoints/aisformer-kins.pth")
    for name in ("kitti", "kins"):
        write_official(name, data)
    shown = cells(cli, "reproduce", "released-checkpoints", "--tier", "paper")
    scored = {(it["measured_on"], it["status"], it["protocol"]) for it in shown if it["measured"] is not None}
    assert scored == {("altered kitti", "rescored", "eoras"), ("altered kins", "rescored", "aisformer")}
    assert not (work / "training").exists()
