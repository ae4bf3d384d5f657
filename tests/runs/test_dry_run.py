"""`run --dry-run`, and the devices that a run will take."""

import json
import re
import shutil

import pytest
import torch

from amodalbench import scenes
from amodalbench.data.made_up import look_of
from amodalbench.engine import devices
from amodalbench.gate import reruns
from amodalbench.plugins import CompletionNetwork, MethodInfo
from amodalbench.runs.dry_run import estimate
from amodalbench.runs.resolve import resolve
from amodalbench.store.request import Request

SMOKE = ("run", "pcnet", "tabletop", "--tier", "smoke")


def test_it_prints_the_settings_as_set_takes_them_and_needs_no_download(cli, work):
    status, out, _ = cli("run", "pcnet", "movi-b", "--tier", "paper", "--dry-run", "--set", "train.lr=0.5")
    lines = out.splitlines()
    assert status == 0 and lines[0].startswith("device: ") and "not downloaded: movi-b:train" in lines
    assert {"train pcnet on movi-b:train (to do)", "  train.lr=0.5", "  train.device_batch=32"} <= set(lines)
    assert "prior." not in out and out.count("crop.size=") == 1 and not work.exists()
    again = [word for line in lines if line.startswith("  ") for word in ("--set", line.strip())]
    assert cli("run", "pcnet", "movi-b", "--tier", "paper", "--dry-run", *again)[1] == out


def test_it_times_only_what_is_missing_and_keeps_nothing(cli, work):
    words = (*SMOKE, "--dry-run", "--time-steps", 2)
    assert "hours (7,200 steps of" in cli(*words, "--set", "train.steps=7200")[1]
    timing = json.loads(cli(*words, "--set", "train.steps=7200", "--json")[1])["steps"][0]["timing"]
    assert timing["hours"] == pytest.approx(2 * timing["step_seconds"]) and timing["peak_bytes"] > 2**26
    assert not (work / "training").exists()
    assert "device: " in cli(*SMOKE)[2]
    assert [(it["to_do"], it["timing"]) for it in json.loads(cli(*words, "--json")[1])["steps"]] == [
        (False, None)
    ] * 2
    assert cli(*SMOKE, "--time-steps", 2)[0] == 2


@pytest.mark.parametrize("more", [(), ("--dry-run", "--time-steps", 1)], ids=["run", "timing"])
def test_paper_on_a_cpu_is_refused_unless_asked_for(cli, work, monkeypatch, more):
    monkeypatch.delenv(devices.VARIABLE)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    own = scenes.generate("tabletop", "smoke", "test")
    words = ("run", "pcnet", own, "--train", own, "--tier", "paper", *more)
    status, _, err = cli(*words)
    assert status == 2 and "--device cpu" in err
    small = ("train.steps=1", "train.batch_size=1", "crop.size=32", "crop.mask_size=32")
    assert cli(*words, "--device", "cpu", *(word for it in small for word in ("--set", it)))[0] == 0


def test_the_gate_stays_on_the_cpu_of_a_machine_with_a_gpu(monkeypatch):
    monkeypatch.setenv(devices.VARIABLE, "cuda:99")  # any use of it fails
    assert reruns.summarise("pcnet").losses
    assert "thread(s)" in reruns._rerun(Request(method="vm", test="tabletop", tier="smoke")).hardware


def test_a_run_that_its_record_spares_has_nothing_to_do(cli, work):
    cli(*SMOKE)
    for folder in ("training", "predictions"):
        shutil.rmtree(work / folder)
    assert [it["to_do"] for it in json.loads(cli(*SMOKE, "--dry-run", "--json")[1])["steps"]] == [False] * 2


def test_a_pretrained_network_at_paper_is_refused_on_a_cpu_and_a_rule_is_not(cli, work, monkeypatch):
    monkeypatch.delenv(devices.VARIABLE)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    own = scenes.generate("tabletop", "smoke", "test")
    status, _, err = cli("run", "silhouette", own, "--tier", "paper")
    assert status == 2 and "--device cpu" in err
    assert cli("run", "vm", own, "--tier", "paper")[0] == 0


def test_a_paper_table_lists_its_costs_and_downloads_without_the_data(cli, work, tmp_path, monkeypatch):
    monkeypatch.setenv("AMODALBENCH_DATA", str(tmp_path / "nothing"))
    rows = [{"name": "PCNet", "method": "pcnet", "set": {"model.widths": [8, 8], "train.steps": 500}}]
    rows.append({"name": "By epochs", "method": "pcnet", "set": {"model.widths": [8, 8], "train.epochs": 2}})
    rows[1]["set"]["train.batch_size"] = 32
    columns = [{"official": "kins"}, {"official": "d2sa"}]
    table = {"title": "", "task": "completion", "metrics": ["mIoU_full"], "rows": rows, "columns": columns}
    (path := tmp_path / "table.yaml").write_text(json.dumps(table))
    status, out, _ = cli("reproduce", path, "--tier", "paper", "--dry-run")
    assert status == 0 and not work.exists() and not (tmp_path / "nothing").exists()
    trainings = [line.split() for line in out.splitlines() if line.startswith("pcnet ")]
    assert sorted(words[-4] for words in trainings) == ["5,957", "500", "500", "817"]  # by the cards' objects
    assert all(float(number) > 0 for words in trainings for number in words[-3:])
    assert re.search(r"to download \([\d.]+ GB\): amodalbench data download d2sa", out)


class OneLayer(CompletionNetwork):
    info = MethodInfo(name="one", title="", version=1, citation="", inputs={"visible_mask", "visible_box"})

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Conv2d(1, 1, 5, padding=2, bias=False)

    def forward(self, clip):
        return {"amodal": self.layer(clip["visible_mask"].flatten(0, 1)).transpose(0, 1)}


def test_the_operations_of_one_convolution_are_as_counted_by_hand():
    settings = {"crop": {"size": 32, "mask_size": 32, "frames": 12}, "train.batch_size": 4}
    cost = estimate(resolve(OneLayer, "completion", "paper", "", settings), look_of("movi-b"))
    assert cost.operations == 3 * 4 * 12 * 32 * 32 * 2 * 25
    assert cost.weights == 25 * 4 * 4 and cost.activations >= 4 * 12 * 32 * 32 * 4
