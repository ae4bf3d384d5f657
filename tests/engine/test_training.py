import errno
import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from toy_training import SCHEDULE, Net, Points

from amodalbench.engine import checkpoint
from amodalbench.engine import fit as training
from amodalbench.engine.curve import read_curve
from amodalbench.engine.fit import fit
from amodalbench.engine.schedule import Batches, build_optimizer, learning_rate, passes_per_step, total_steps
from amodalbench.errors import BadInput, RunFailed
from amodalbench.settings import Schedule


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
    assert {file.name for file in interrupted.iterdir() if file.is_file()} == {"checkpoint.pt", "curve.jsonl"}


def test_a_nan_loss_stops_the_run(tmp_path):
    with pytest.raises(RunFailed, match=r"nan at step 1 \(fit\)"):
        fit(Net(scale=math.nan), Points(), SCHEDULE, tmp_path, seed=0)


def test_an_epoch_has_each_sample_once_and_ranks_share_the_batch():
    alone = Batches(Points(), 2, seed=1)
    epochs = [
        torch.cat([alone[step][0] for step in range(start, start + 5)])[:, 0].tolist() for start in (0, 5)
    ]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(10))
    assert epochs[0] != epochs[1]
    shares = []
    for rank in range(2):
        batches = Batches(Points(), 2, seed=1)
        batches.rank, batches.ranks = rank, 2
        shares.append(batches[3][0])
    assert torch.equal(torch.cat(shares), alone[3][0])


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


@pytest.mark.parametrize("weight_decay", [0.0, 0.1])
def test_a_checkpoint_of_version_1_resumes(tmp_path, monkeypatch, weight_decay):
    schedule = replace(SCHEDULE, weight_decay=weight_decay, decay_norm_layers=False)
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training, "CHECKPOINT_SHARE", math.inf)
    with pytest.raises(KeyboardInterrupt):
        fit(Net(fail_at=5), Points(), schedule, tmp_path, seed=3)
    state = torch.load(tmp_path / "checkpoint.pt")
    groups = state["optimizer"]["param_groups"]
    assert [len(group["params"]) for group in groups] == [4, 2]  # version 1's: the norm layers come last
    for group in groups:
        del group["lr_mult"]
    old = {name: state[name] for name in ("model", "optimizer", "stats")}
    torch.save({"format_version": 1, **old}, tmp_path / "checkpoint.pt")
    whole, resumed = Net(), Net()
    fit(whole, Points(), schedule, tmp_path / "whole", seed=3)
    fit(resumed, Points(), schedule, tmp_path, seed=3)
    assert resumed.calls == 5
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("device_batch", [1, 3])
def test_accumulated_steps_equal_whole_ones(tmp_path, optimizer, device_batch):
    schedule = replace(SCHEDULE, batch_size=6, optimizer=optimizer, clip_norm=2.0, log_every=1)
    whole, parts = Net(plain=True), Net(plain=True)
    fit(whole, Points(), schedule, tmp_path / "whole", seed=0)
    stats = fit(parts, Points(), replace(schedule, device_batch=device_batch), tmp_path / "parts", seed=0)
    assert (stats.steps, parts.calls) == (9, 9 * 6 // device_batch)
    torch.testing.assert_close(parts.state_dict(), whole.state_dict(), rtol=1e-4, atol=1e-5)
    curves = [read_curve(tmp_path / name / "weights") for name in ("whole", "parts")]
    np.testing.assert_allclose(curves[0].loss, curves[1].loss, rtol=1e-3)


def test_passes_are_equal_and_never_too_large():
    cases = [(256, 32), (4, None), (4, 32), (6, 4), (7, 4)]
    found = [passes_per_step(Schedule(batch_size=batch, device_batch=most)) for batch, most in cases]
    assert found == [8, 1, 1, 2, 7]


def test_each_group_moves_at_its_own_rate(tmp_path):
    schedule = Schedule(batch_size=4, optimizer="sgd", lr=0.1, weight_decay=0.5, decay_norm_layers=False)
    start, plain, grouped = Net(), Net(), Net()
    fit(plain, Points(), schedule, tmp_path / "plain", seed=0)
    rates = {"layers": 0.5, "layers.3.bias": 0.0, "layers.1": 2.0}
    fit(grouped, Points(), replace(schedule, lr_mult=rates), tmp_path, seed=0)
    for name, factor in {"0.weight": 0.5, "1.weight": 2, "3.weight": 0.5, "3.bias": 0}.items():
        before, once, scaled = (each.layers.get_parameter(name) for each in (start, plain, grouped))
        assert not torch.equal(once, before)
        torch.testing.assert_close(scaled - before, factor * (once - before))
    assert read_curve(tmp_path / "weights").rate == [(1, 0.1)]


def test_a_rate_for_no_parameter_is_refused():
    with pytest.raises(BadInput, match=r"'backbone' in its name; see layers\.0, layers\.1"):
        build_optimizer(Net(), Schedule(lr_mult={"backbone": 0.1}))


def test_running_out_of_memory_names_the_setting(tmp_path, monkeypatch):
    def too_large(self, batch):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Net, "forward", too_large)
    with pytest.raises(RunFailed, match=r"at 2 sample\(s\) a pass\. Lower train\.device_batch"):
        fit(Net(), Points(), replace(SCHEDULE, device_batch=2), tmp_path, seed=0)


def test_samples_that_run_a_layer_train_alike_with_and_without_workers(tmp_path):
    def trained(workers):
        net = Net(plain=True)

        class Predicted(Points):
            def draw(self, index, rng):
                return [index, net.layers(torch.ones(1, 2)).item()]

        fit(net, Predicted(), replace(SCHEDULE, workers=workers), tmp_path / str(workers), 0)
        return net.state_dict()

    torch.testing.assert_close(trained(2), trained(0), rtol=0, atol=0)


def test_no_workers_start_by_default_where_shared_memory_is_small(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("amodalbench.engine.processes.loader_workers", lambda: 2)
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=2**26))
    monkeypatch.setattr("os.fork", None)
    assert fit(Net(), Points(), SCHEDULE, tmp_path, 0).steps == SCHEDULE.steps
    assert "--shm-size" in capsys.readouterr().err
