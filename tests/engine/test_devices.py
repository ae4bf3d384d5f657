"""Choosing a device and sharing out GPUs, on machines that are only pretended."""

import os
import sys

import pytest
import torch

from amodalbench.engine import devices, processes
from amodalbench.errors import BadInput
from amodalbench.runs.sweep import job_environments, slurm_options
from amodalbench.runs.training import hardware


@pytest.fixture
def pretend(monkeypatch):
    def have(gpus=0, mps=False, **environment):
        for name in (devices.VARIABLE, "CUDA_VISIBLE_DEVICES"):
            monkeypatch.delenv(name, raising=False)
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)

    return have


def test_the_choice_wins_and_ends_with_its_block(pretend):
    pretend(gpus=2)
    for name, expected in {None: "cuda:0", "cpu": "cpu", "cuda": "cuda:0", "cuda:1": "cuda:1"}.items():
        with devices.using(name):
            assert str(devices.device()) == expected
    assert devices.VARIABLE not in os.environ


@pytest.mark.parametrize("name", ["gpu", "cuda:2", "cuda:-1", "mps"])
def test_a_device_that_is_not_there_is_refused(pretend, name):
    pretend(gpus=2)
    with pytest.raises(BadInput, match=name), devices.using(name):
        devices.device()
    assert devices.asked() == "auto"


def test_apples_gpu_is_used_only_if_asked_for_and_is_then_named(pretend):
    pretend(mps=True)
    assert not devices.on_gpu()
    with devices.using("mps"):
        assert hardware() == "Apple GPU (MPS)"


def test_under_torchrun_each_rank_has_its_own_gpu(pretend):
    pretend(gpus=2, TORCHELASTIC_RUN_ID="none", LOCAL_RANK="1")
    assert str(devices.device()) == "cuda:1"
    with pytest.raises(BadInput, match="CUDA_VISIBLE_DEVICES"), devices.using("cuda:0"):
        devices.device()


def test_a_paper_run_gets_a_gpu_to_itself(pretend):
    def gpus(jobs, tier):
        return [each.get("CUDA_VISIBLE_DEVICES") for each in job_environments(jobs, tier)]

    pretend(gpus=2, CUDA_VISIBLE_DEVICES="3,5")
    assert (gpus(3, "paper"), gpus(3, "mini")) == (["3", "5"], ["3", "5", "3"])
    with devices.using("cuda:1"):
        (only,) = job_environments(2, "paper")
        assert (only["CUDA_VISIBLE_DEVICES"], only[devices.VARIABLE]) == ("5", "cuda")
    with devices.using("cpu"):
        assert gpus(3, "paper") == [None] * 3


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked")
@pytest.mark.parametrize(("cores", "jobs", "workers"), [(32, 1, 8), (16, 4, 3), (1, 1, 1)])
def test_jobs_share_the_cores_among_their_workers(pretend, monkeypatch, cores, jobs, workers):
    pretend(gpus=1, AMODALBENCH_JOBS=str(jobs))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
    assert processes.loader_workers() == workers


def test_slurm_is_asked_for_cores_memory_and_a_gpu_unless_the_user_does(pretend):
    pretend()  # a login node
    asked = slurm_options("paper", 4, {})
    assert (asked["cpus_per_task"], asked["mem_gb"], asked["gpus_per_node"]) == (9, 48, 1)
    own = {"slurm_mem_per_cpu": "4G", "slurm_gres": "gpu:a100:1", "cpus_per_task": 4, "slurm_time": 60}
    assert slurm_options("paper", 4, own) == {"slurm_array_parallelism": 4, **own}
    with devices.using("cpu"):
        assert "gpus_per_node" not in slurm_options("paper", 4, {})
