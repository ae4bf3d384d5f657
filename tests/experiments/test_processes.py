"""Runs that are killed, that race each other, or that are spread over processes."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace

import pytest

from amodalbench import catalog
from amodalbench.data.native import write_native
from amodalbench.experiments.plan import make_plan
from amodalbench.experiments.records import Store

pytestmark = pytest.mark.slow

SWEEP = """
title: Two trainings and a rule
task: completion
metrics: [mIoU_full, mIoU_occ]
columns: [{official: orbit-simple}]
rows:
  - {name: Convex, method: convex}
  - {name: EoRaS, method: eoras, set: {train.steps: 40}}
  - {name: VRSP-Net, method: vrsp-net, set: {train.steps: 40, prior.steps: 40}}
"""
# Imports first and then says so, or every kill would land in an import. Checkpoints at nearly every step.
VICTIM = """
import sys
from amodalbench.cli import main, reproduce
from amodalbench.engine import training
import torch._dynamo, trimesh
training.CHECKPOINT_SECONDS, training.CHECKPOINT_SHARE = 0, 1
print("ready", flush=True)
sys.exit(main.main(sys.argv[1:]))
"""
# What appears on disk as each phase begins, in order.
PHASES = [
    "datasets/generated/*",
    "datasets/generated/**/*.png",
    "work/predictions/.convex*.parts",
    "work/predictions/convex*.json",
    "work/training/eoras*/unfinished",
    "work/training/eoras*/unfinished/checkpoint.pt",
    "work/predictions/.eoras*.parts",
    "work/training/vrsp-net-prior*/unfinished/checkpoint.pt",
    "work/training/vrsp-net-????????????????/unfinished/checkpoint.pt",
    "work/predictions/vrsp*.json",
]


@pytest.fixture
def sweep(tmp_path):
    (tmp_path / "sweep.yaml").write_text(SWEEP)
    return ["reproduce", str(tmp_path / "sweep.yaml"), "--tier", "smoke", "--format", "json"]


def results(work):
    records = (json.loads(path.read_text()) for path in sorted(work.glob("records/*.json")))
    return [
        (each["predictions_sha256"], each["scores"], [it["loss"] for it in each["stages"]])
        for each in records
    ]


def test_a_sweep_killed_ten_times_ends_as_an_unbroken_one(cli, work, sweep, tmp_path):
    assert cli(*sweep)[0] == 0
    root, chance = tmp_path / "killed", random.Random(0)
    env = {**os.environ, "AMODALBENCH_WORK": str(root / "work"), "AMODALBENCH_DATA": str(root / "datasets")}
    command, killed = [sys.executable, "-c", VICTIM, *sweep], 0
    for phase in PHASES:
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as victim:
            victim.stdout.readline()
            while victim.poll() is None and not found(root, phase):
                time.sleep(0.001)
            time.sleep(chance.uniform(0, 0.02))
            victim.kill()
        killed += victim.returncode == -signal.SIGKILL
    subprocess.run(command, env=env, check=True)
    assert killed == 10
    assert len(results(work)) == 3
    assert results(root / "work") == results(work)


def found(root, pattern):
    with suppress(OSError):  # a folder can vanish while it is listed
        return any(root.glob(pattern))


def test_two_commands_in_one_folder_train_once(work):
    command = [
        sys.executable,
        "-m",
        "amodalbench",
        "run",
        "eoras",
        "orbit-simple",
        "--tier",
        "smoke",
        "--json",
    ]
    command += ["--set", "train.steps=100"]
    both = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for _ in "ab"
    ]
    (first, first_log), (second, second_log) = (each.communicate() for each in both)
    assert json.loads(first) == json.loads(second)
    assert (first_log + second_log).count(" 0/100 ") == 1


@pytest.mark.parametrize("spread", [["--jobs", "2"], ["--slurm", "cluster=local", "timeout_min=10"]])
def test_other_processes_give_the_same_cells(cli, work, sweep, spread, tmp_path, monkeypatch):
    rows = ["--row", "convex", "--row", "eoras"]
    status, elsewhere, err = cli(*sweep, *rows, *spread)
    assert status == 0, err
    monkeypatch.setenv("AMODALBENCH_WORK", str(tmp_path / "here"))
    assert cli(*sweep, *rows)[1] == elsewhere


def torchrun(*words):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--nnodes", "1"]
    loopback = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    env = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    command = [*launcher, *loopback, "-m", "amodalbench", *map(str, words)]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
@pytest.mark.parametrize("task", ["completion", "detection"])
def test_two_ranks_train_and_then_score_an_odd_set_as_one_process_does(cli, work, task, tmp_path):
    whole = catalog.load(catalog.Source("tabletop", tier="smoke"))
    objects = [each for each in whole.instances if each.frame < 3]
    objects = objects[: len(objects) - 1 + len(objects) % 2]
    odd = tmp_path / "odd.json"
    write_native(replace(whole, frames=whole.frames[:3], instances=objects), odd)
    words = ["run", "aisformer", odd, "--images", whole.root, "--task", task, "--tier", "smoke", "--json"]
    ran = torchrun(*words, "--train", "tabletop", "--set", "train.batch_size=2")
    assert ran.returncode == 0, ran.stderr
    (two,) = Store(shipped=False).of_method("aisformer")
    weights = make_plan(two.request).trainings[0].path
    status, alone, _ = cli(*words, "--weights", weights)
    assert (status, json.loads(alone)) == (0, json.loads(ran.stdout))
    assert two.stages[0].hardware.startswith("2 × ")
    files = [path.read_bytes() for path in work.glob("predictions/*.json")]
    assert len(files) == 2
    assert files[0] == files[1] != b"[]\n"


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_a_batch_that_ranks_cannot_share_is_refused(work):
    ran = torchrun("run", "eoras", "orbit-simple", "--tier", "smoke", "--set", "train.batch_size=3")
    assert ran.returncode != 0
    assert "can't share equally" in ran.stderr
    assert "--jobs" in ran.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked")
@pytest.mark.parametrize("method", ["eoras", "aisformer"])
def test_the_loader_workers_of_a_gpu_run_change_nothing(cli, work, monkeypatch, method):
    words = ["run", method, "orbit-simple", "--tier", "smoke", "--fresh"]
    assert cli(*words)[0] == 0
    alone = results(work)
    monkeypatch.setattr("amodalbench.engine.processes.loader_workers", lambda: 2)
    assert cli(*words)[0] == 0
    assert results(work) == alone
