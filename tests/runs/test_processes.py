"""Runs that are killed, that race each other, or that are spread over processes."""

import json
import math
import os
import random
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from amodalbench import catalog, scenes
from amodalbench.data.formats.native import write_native
from amodalbench.plugins.registry import get_method
from amodalbench.runs.plan import make_plan
from amodalbench.store.record import Store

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
# Kills itself just before a chosen file operation, which no race can miss. Checkpoints at nearly every step.
VICTIM = """
import fnmatch, os, signal, sys
from amodalbench.cli import main
from amodalbench.engine import fit as training
training.CHECKPOINT_SECONDS, training.CHECKPOINT_SHARE = 0, 1
pattern, left = sys.argv[1], int(sys.argv[2])

def watch(event, arguments):
    global left
    if event in ("open", "os.rename") and fnmatch.fnmatch(f"{event} {arguments[0]}", pattern):
        left -= 1
        if not left:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(watch)
sys.exit(main.main(sys.argv[3:]))
"""
# The file operations of each phase, in order, and how many of them may go by before the kill.
PHASES = [
    ("open */generated/*.png*", 10),
    ("os.rename */generated/*annotations.json*", 1),
    ("os.rename */predictions/*convex*", 3),
    ("os.rename */records/*convex*", 1),
    ("os.rename */training/eoras*checkpoint*", 30),
    ("os.rename */training/eoras*weights*", 1),
    ("open */predictions/*eoras*.lines", 2),
    ("os.rename */training/vrsp-net-prior*checkpoint*", 30),
    ("os.rename */training/vrsp-net-????????????????/*checkpoint*", 30),
    ("os.rename */records/*vrsp*", 1),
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
    moments, log = [(pattern, chance.randint(1, most)) for pattern, most in PHASES], ""
    for pattern, count in [*moments, ("never", 1)]:
        command = [sys.executable, "-c", VICTIM, pattern, str(count), *sweep]
        ran = subprocess.run(command, env=env, capture_output=True, text=True)
        assert ran.returncode == (0 if pattern == "never" else -signal.SIGKILL), (pattern, ran.stderr)
        log += ran.stderr
    assert len(results(work)) == 3
    assert results(root / "work") == results(work)
    assert any(root.glob("work/records/.*.partial"))
    assert len(re.findall(r"^train eoras.* 0/40 ", log, re.MULTILINE)) == 1  # it resumed, and never restarted


def test_two_commands_in_one_folder_train_once(work):
    command = [sys.executable, "-m", "amodalbench", "run", "eoras", "orbit-simple", "--tier", "smoke"]
    # Their predictions differ, so only the training's own lock can keep them apart.
    both = [
        subprocess.Popen(
            [*command, "--set", "train.steps=200", "--set", post], stderr=subprocess.PIPE, text=True
        )
        for post in ("post=none", "post=true-visible")
    ]
    logs = "".join(each.communicate()[1] for each in both)
    assert [each.returncode for each in both] == [0, 0]
    assert len(results(work)) == 2
    assert logs.count(" 0/200 ") == 1


@pytest.mark.parametrize("spread", [["--jobs", "2"], ["--slurm", "cluster=local", "timeout_min=10"]])
def test_other_processes_give_the_same_cells(cli, work, sweep, spread, tmp_path, monkeypatch):
    rows = ["--row", "convex", "--row", "eoras"]
    status, elsewhere, err = cli(*sweep, *rows, *spread)
    assert status == 0, err
    monkeypatch.setenv("AMODALBENCH_WORK", str(tmp_path / "here"))
    here, there = (
        [it | {"created": ""} for it in json.loads(out)] for out in (cli(*sweep, *rows)[1], elsewhere)
    )
    assert here == there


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


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked")
def test_a_loader_worker_names_a_bad_image_in_one_line(cli, work, monkeypatch, tmp_path):
    annotations = scenes.generate("tabletop", "smoke", "train")
    copy = shutil.copytree(annotations.parent, tmp_path / "copy")
    for image in copy.rglob("*.png"):
        image.write_bytes(image.read_bytes()[:100])
    monkeypatch.setattr("amodalbench.engine.processes.loader_workers", lambda: 1)
    status, _, err = cli("run", "eoras", "tabletop", "--train", copy / annotations.name, "--tier", "smoke")
    assert status == 2
    assert ".png" in err.splitlines()[-1] and "Traceback" not in err


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_under_torchrun_a_failed_run_ends_the_sweep(work, sweep):
    """A rank that went on to the next run would meet the others in the wrong collective."""
    ran = torchrun(*sweep, "--row", "eoras", "--row", "vrsp-net", "--set", "train.lr=1e38")
    assert ran.returncode != 0
    assert "A lower train.lr may help" in ran.stderr
    assert "vrsp-net" not in ran.stderr


def test_a_head_with_good_boxes_and_nan_masks_writes_no_record(cli, work, monkeypatch):
    head = get_method("mask-rcnn")
    forward = head.forward

    def nan_in_prediction(self, *args):
        return {
            name: each if self.training else each * math.nan for name, each in forward(self, *args).items()
        }

    monkeypatch.setattr(head, "forward", nan_in_prediction)
    status, _, err = cli("run", "mask-rcnn", "tabletop", "--tier", "smoke")
    assert status == 1 and "predicts NaN" in err
    assert results(work) == []


def test_slurm_jobs_get_time_enough_and_a_refusal_is_a_message(cli, work, sweep, tmp_path, monkeypatch):
    for name in ("sbatch", "srun"):
        (tmp_path / name).write_text(
            f'#!/bin/sh\ncp "$1" {tmp_path}/job\necho no such partition >&2\nexit 1\n'
        )
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    status, _, err = cli(*sweep, "--slurm")
    assert status == 2 and "no such partition" in err
    assert "--time=30" in (tmp_path / "job").read_text()


@pytest.mark.parametrize("method", ["eoras", "pcnet", "asbu", "mask-rcnn"])
def test_a_training_that_diverges_on_its_last_step_writes_no_record(cli, work, method):
    settings = ["--set", "train.steps=1", "--set", "train.lr=1e37"]
    status, _, err = cli("run", method, "tabletop", "--tier", "smoke", *settings)
    assert status == 1 and "lower train.lr" in err
    assert results(work) == []
