"""`make test-gpu`'s own logic, on the CPU."""

import json
from importlib import import_module
from pathlib import Path

import pytest

from amodalbench.runs.resolve import resolve
from amodalbench_methods.pcnet import PCNet


@pytest.fixture
def gpu(monkeypatch, work):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    work.mkdir()
    return import_module("gpu")


def test_without_a_gpu_it_says_so_and_fails(gpu, work, capsys):
    assert gpu.main([]) == 1
    assert "No CUDA GPU" in capsys.readouterr().err and not list(work.iterdir())


def test_a_failed_check_stops_no_other_and_fails_the_whole(gpu, work, monkeypatch):
    def report(*checks):
        monkeypatch.setattr(gpu, "PARTS", {"part": lambda: iter(checks)})
        return gpu.main(["--out", str(work / "gpu.json")]), json.loads((work / "gpu.json").read_text())

    monkeypatch.setattr(gpu.devices, "on_cuda", lambda: True)
    monkeypatch.setattr(gpu, "hardware", lambda: "a GPU")
    fine = ("fine", lambda: {"ok": True})
    status, found = report(("broken", lambda: 1 / 0), fine)
    assert (status, found["ok"], found["part"]["fine"]["ok"]) == (1, False, True)
    assert "ZeroDivisionError" in found["part"]["broken"]["error"]
    assert (report(fine)[0], report()[0]) == (0, 1)
    monkeypatch.setattr(gpu, "MOST_SECONDS", 0)
    assert report(fine)[0] == 1


@pytest.mark.slow
def test_each_kind_of_check_runs(gpu, monkeypatch):
    ((_, finish),) = gpu.gate("--no-such-option")
    assert dict(gpu.methods())["pcnet, completion, mixed"]()["ok"]
    adapter = resolve(PCNet, "completion", "smoke", "", {"train.batch_size": 8, "train.device_batch": 2})
    case = gpu.Case(adapter, gpu.Look(64, 64, 2, 1), ["a row"])
    assert gpu.peak_memory(case)["peak_gib"] > 0.1
    monkeypatch.setattr(gpu, "many_scenes", lambda look: 2)
    assert 0 < gpu.data_wait(case, steps=2)["share"] < 1

    def step_seconds(device, batched, mixed, repeats):
        return 1 if mixed else 2 if batched else 2.5

    monkeypatch.setattr("paper_rows.table_names", lambda: ["aisformer-1", "eoras-1"])
    monkeypatch.setattr(gpu.eoras_speed, "training_step_seconds", step_seconds)
    slow = dict(gpu.speed())["EoRaS against frame by frame"]()
    assert (slow["ok"], slow["times_in_fp32"], slow["times_in_mixed"]) == (False, 1.25, 2.5)
    assert any("eoras for eoras-1" in name for name, _ in gpu.memory())
    gate = finish()
    assert not gate["ok"] and "--no-such-option" in gate["output"][-1]
