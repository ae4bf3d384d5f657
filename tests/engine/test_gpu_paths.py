"""What can be known of CUDA without it. `make test-gpu` is the real test."""

import math

import pytest
import torch
from mmengine.optim.optimizer import amp_optimizer_wrapper as amp
from msgspec.structs import replace
from pretend_gpu import DEVICE, PretendGpu
from toy_training import SCHEDULE, Net, Points

from amodalbench.engine import devices, fit, runner
from amodalbench.plugins.registry import get_method, method_names
from amodalbench.runs.measure import run
from amodalbench.runs.resolve import find_adapter
from amodalbench.scoring import TASKS
from amodalbench.store.request import Request

RUNS = [(name, task) for name in method_names() for task in TASKS if find_adapter(get_method(name), task)]


def test_the_pretended_gpu_refuses_what_cuda_does():
    with PretendGpu():
        here, there = torch.ones(2), torch.nn.Linear(2, 2).to(DEVICE)(torch.ones(2, device=DEVICE)).detach()
        for wrong in (
            lambda: here + there,
            there.numpy,
            lambda: here[there > 0],
            lambda: torch.cat([here, there]),
        ):
            with pytest.raises((RuntimeError, TypeError), match=r"two devices|numpy"):
                wrong()
        assert (there[here > 0] * here.sum() + here.to(there)).device == DEVICE
        assert (there.cpu() + here).numpy().shape == (2,)


def test_mixed_precision_accumulates_clips_and_resumes_with_its_loss_scale(tmp_path, monkeypatch):
    monkeypatch.setattr("amodalbench.engine.schedule.OptimWrapper", amp.AmpOptimWrapper)
    monkeypatch.setattr(amp, "is_cuda_available", lambda: True)
    monkeypatch.setattr(amp, "GradScaler", lambda: torch.GradScaler("cpu", growth_interval=2))
    monkeypatch.setattr("mmengine.runner.amp.get_device", lambda: "cpu")
    monkeypatch.setattr(fit, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(fit, "CHECKPOINT_SHARE", math.inf)
    schedule = replace(SCHEDULE, device_batch=2, clip_norm=1.0, lr_mult={"layers.0": 0.5})
    whole, resumed = Net(), Net()
    fit.fit(whole, Points(), schedule, tmp_path / "whole", 0)
    with pytest.raises(KeyboardInterrupt):
        fit.fit(Net(fail_at=12), Points(), schedule, tmp_path, 0)
    fit.fit(resumed, Points(), schedule, tmp_path, 0)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert torch.load(tmp_path / "checkpoint.pt")["optimizer"]["loss_scaler"]["scale"] == 2**20


@pytest.mark.slow
@pytest.mark.parametrize(("method", "task"), RUNS)
def test_a_run_mixes_no_devices_and_trains_under_autocast(work, monkeypatch, method, task):
    monkeypatch.setattr(devices, "device", lambda: DEVICE)
    monkeypatch.setattr(
        runner._Wrapped, "forward", torch.autocast("cpu", torch.float16)(runner._Wrapped.forward)
    )
    shared = {"train.steps": 1, "prior.steps": 1, "train.validations": 1, "train.val_frames": 1}
    with PretendGpu() as gpu:
        record = run(
            Request(method=method, test=TASKS[task].smoke_set, task=task, tier="smoke", shared=shared)
        )
    assert gpu.storages or not record.parameters
