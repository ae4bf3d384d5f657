"""`run --dry-run`, and the devices that a run will take."""

import json
import shutil

import pytest
import torch

from amodalbench import scenes
from amodalbench.engine import devices
from amodalbench.gate import reruns, smoke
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
    assert smoke.summarise("pcnet").losses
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
