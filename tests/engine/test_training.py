import errno
import math

import numpy as np
import pytest
import torch
from torch import nn

from amodalbench.engine import checkpoint
from amodalbench.engine import fit as training
from amodalbench.engine.fit import Batches, fit
from amodalbench.engine.optimizer import build_optimizer, learning_rate, total_steps
from amodalbench.errors import RunFailed
from amodalbench.settings import Schedule

SCHEDULE = Schedule(steps=9, batch_size=4, lr=0.05, warmup_steps=2, lr_decay="cosine")


class Points:
    def __len__(self):
        return 10

    def draw(self, index, rng):
        return [index, rng.random()]

    def collate(self, items):
        return torch.tensor(items, dtype=torch.float32)


class Net(nn.Module):
    """Has running statistics and dropout, both of which a careless resume gets wrong."""

    def __init__(self, fail_at=None, scale=1.0):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
        self.fail_at, self.scale, self.calls = fail_at, scale, 0

    def forward(self, batch):
        self.calls += 1
        if self.calls == self.fail_at:
            raise KeyboardInterrupt
        return {"fit": self.scale * (self.layers(batch)[:, 0] - batch[:, 1]).square().mean()}


@pytest.fixture
def interrupted(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training, "CHECKPOINT_SHARE", math.inf)
    with pytest.raises(KeyboardInterrupt):
        fit(Net(fail_at=5), Points(), SCHEDULE, tmp_path, seed=3)
    return tmp_path


def test_a_resumed_training_ends_with_the_same_weights(interrupted, tmp_path):
    whole, resumed = Net(), Net()
    expected = fit(whole, Points(), SCHEDULE, tmp_path / "whole", seed=3)
    stats = fit(resumed, Points(), SCHEDULE, interrupted, seed=3)
    assert (resumed.calls, stats.steps, stats.loss) == (5, 9, expected.loss)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert not torch.equal(whole.layers[0].weight, Net().layers[0].weight)


def test_a_truncated_checkpoint_is_named(interrupted):
    path = interrupted / "checkpoint.pt"
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(RunFailed, match=r"checkpoint\.pt is truncated"):
        fit(Net(), Points(), SCHEDULE, interrupted, seed=3)


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"format_version": 1, "model": Touch()}, tmp_path / "checkpoint.pt")
    with pytest.raises(RunFailed, match="more than tensors"):
        fit(Net(), Points(), SCHEDULE, tmp_path, seed=0)
    assert not (tmp_path / "ran").exists()


def test_a_full_disk_keeps_the_last_checkpoint(interrupted, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = interrupted / "checkpoint.pt"
    before = path.read_bytes()
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=r"No space left.*checkpoint\.pt"):
        checkpoint.save_checkpoint(path, {})
    assert path.read_bytes() == before
    assert [file.name for file in interrupted.iterdir() if file.is_file()] == ["checkpoint.pt"]


def test_a_nan_loss_stops_the_run(tmp_path):
    with pytest.raises(RunFailed, match=r"nan at step 1 \(fit\)"):
        fit(Net(scale=math.nan), Points(), SCHEDULE, tmp_path, seed=0)


def test_an_epoch_has_each_sample_once_and_ranks_share_the_batch():
    alone = Batches(Points(), 2, seed=1)
    epochs = [torch.cat([alone[step] for step in range(start, start + 5)])[:, 0].tolist() for start in (0, 5)]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(10))
    assert epochs[0] != epochs[1]
    shares = []
    for rank in range(2):
        batches = Batches(Points(), 2, seed=1)
        batches.rank, batches.ranks = rank, 2
        shares.append(batches[3])
    assert torch.equal(torch.cat(shares), alone[3])


def test_published_schedules():
    steps = Schedule(
        steps=48000, lr=0.0025, warmup_steps=1000, lr_decay="milestones", milestones=(30000, 40000)
    )
    rates = [learning_rate(steps, step, 7474) for step in (0, 1000, 29999, 30000, 40000)]
    np.testing.assert_allclose(rates, [2.5e-6, 0.0025, 0.0025, 0.00025, 0.000025])
    epochs = Schedule(epochs=50, batch_size=4, lr=1.0, lr_decay="epochs", gamma=0.95)
    assert total_steps(epochs, 100) == 1250
    assert [learning_rate(epochs, step, 100) for step in (24, 25, 50)] == [1, 0.95, 0.95**2]


def test_norm_layers_can_be_spared_weight_decay():
    groups = build_optimizer(
        Net(), Schedule(weight_decay=0.1, decay_norm_layers=False)
    ).optimizer.param_groups
    assert [(len(group["params"]), group["weight_decay"]) for group in groups] == [(4, 0.1), (2, 0)]
