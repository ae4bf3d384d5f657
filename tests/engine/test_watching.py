"""The curve, validation, the best weights and the dashboards."""

import copy
import math
import sys
from importlib.machinery import ModuleSpec
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from toy_training import SCHEDULE, Net, Points

from amodalbench.engine import fit as training
from amodalbench.engine.curve import read_curve
from amodalbench.engine.fit import Validation, fit, validation_steps
from amodalbench.errors import BadInput

WATCHED = replace(SCHEDULE, log_every=4, validations=3, clip_norm=1.0, device_batch=2)
ITEMS = torch.tensor([[1.0, 0.2], [4.0, 0.9], [7.0, 0.5]])


class Watched:
    """A training that can be cut off in a pass, in a validation, or as it keeps the best weights."""

    def __init__(self, folder, fail_at=None, fail_score=None, fail_keep=None, schedule=WATCHED):
        self.folder, self.net, self.schedule = folder, Net(fail_at), schedule
        self.fail_score, self.fail_keep = fail_score, fail_keep
        self.scored, self.best = 0, {}

    def score(self, predictions):
        self.scored += 1
        if self.scored == self.fail_score:
            raise KeyboardInterrupt
        error = sum(
            abs(each["value"] - item[1].item()) for each, item in zip(predictions, ITEMS, strict=True)
        )
        # Highest at the middle validation: two passes a step make 12 batches by step 6.
        return {"peak": -abs(self.net.layers[1].num_batches_tracked.item() - 12), "error": error, "no": None}

    def keep(self, stats):
        if stats.steps == self.fail_keep:
            raise KeyboardInterrupt
        self.best[stats.steps] = copy.deepcopy(self.net.state_dict())

    def train(self):
        validation = Validation(self.net, ITEMS, self.score, "peak", self.keep)
        fit(self.net, Points(), self.schedule, self.folder, 3, validation=validation)
        return self

    def curve(self):
        return replace(read_curve(self.folder / "weights"), step_seconds=[], data_seconds=[])


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return Watched(tmp_path_factory.mktemp("unbroken")).train()


def test_the_curve_holds_the_mean_of_each_loss_the_rate_and_the_speed(unbroken, tmp_path):
    each_step = Watched(tmp_path, schedule=replace(WATCHED, log_every=1)).train().curve()
    curve = read_curve(unbroken.folder / "weights")
    assert list(curve.losses) == ["fit", "size"]
    for name, points in curve.losses.items():
        values = [value for _, value in each_step.losses[name]]
        np.testing.assert_allclose(
            points, [(4, np.mean(values[:4])), (8, np.mean(values[4:8])), (9, values[8])]
        )
    np.testing.assert_allclose(np.array(curve.loss)[:, 1], np.sum(list(curve.losses.values()), 0)[:, 1], 1e-6)
    assert curve.rate[0] == (4, pytest.approx(0.05 * 0.75))
    assert all(
        0 < data < step for (_, data), (_, step) in zip(curve.data_seconds, curve.step_seconds, strict=True)
    )
    assert list(curve.validation) == ["peak", "error"]
    assert curve.validation["peak"] == [(3, -6), (6, 0), (9, -6)]
    assert list(unbroken.best) == [3, 6]


def test_validation_changes_neither_weights_nor_losses(unbroken, tmp_path):
    net = Net()
    fit(net, Points(), WATCHED, tmp_path, 3)
    torch.testing.assert_close(net.state_dict(), unbroken.net.state_dict(), rtol=0, atol=0)
    curve = read_curve(tmp_path / "weights")
    assert (curve.losses, curve.validation) == (unbroken.curve().losses, {})


@pytest.mark.parametrize("seconds", [0, 1000])
@pytest.mark.parametrize(
    "cut", [{"fail_at": 6}, {"fail_at": 11}, {"fail_at": 18}, {"fail_score": 2}, {"fail_keep": 6}], ids=str
)
def test_a_resumed_training_has_the_same_weights_curve_and_best(
    unbroken, tmp_path, monkeypatch, cut, seconds
):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", seconds)
    monkeypatch.setattr(training, "CHECKPOINT_SHARE", math.inf)
    first = Watched(tmp_path, **cut)
    with pytest.raises(KeyboardInterrupt):
        first.train()
    second = Watched(tmp_path).train()
    torch.testing.assert_close(second.net.state_dict(), unbroken.net.state_dict(), rtol=0, atol=0)
    assert second.curve() == unbroken.curve()
    torch.testing.assert_close(first.best | second.best, unbroken.best, rtol=0, atol=0)


def test_validations_are_evenly_spaced_and_end_with_the_training():
    assert [sorted(validation_steps(*each)) for each in [(10, 4), (2, 4), (10, 0)]] == [
        [2, 5, 7, 10],
        [1, 2],
        [],
    ]


def test_a_curve_can_be_read_as_it_is_written_and_a_damaged_one_is_named(tmp_path):
    assert read_curve(tmp_path / "weights") is None
    (tmp_path / "curve.jsonl").write_text('{"step":1,"train/loss":2.5,"train/grad_norm":null}\n{"step":2,"tr')
    assert read_curve(tmp_path / "weights").loss == [(1, 2.5)]
    (tmp_path / "curve.jsonl").write_text("loss\n")
    with pytest.raises(BadInput, match=r"curve\.jsonl is not a training curve"):
        read_curve(tmp_path / "weights")


@pytest.fixture
def wandb(monkeypatch):
    mock = Mock(__spec__=ModuleSpec("wandb", None))
    monkeypatch.setitem(sys.modules, "wandb", mock)
    return mock


def test_by_default_nothing_goes_to_a_dashboard(wandb, tmp_path):
    Watched(tmp_path).train()
    assert not wandb.mock_calls and not (tmp_path / "tensorboard").exists()


def test_the_dashboards_get_the_curve(wandb, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    curve = Watched(tmp_path, schedule=replace(WATCHED, log_to=("tensorboard", "wandb"))).train().curve()
    board = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    sent = [call.args[0] for call in wandb.log.mock_calls]
    for name, points in {
        "train/loss/fit": curve.losses["fit"],
        "val/error": curve.validation["error"],
    }.items():
        np.testing.assert_allclose([(each.step, each.value) for each in board.Scalars(name)], points, 1e-6)
        assert [(row["iter"], row[name]) for row in sent if name in row] == points
    assert wandb.join.call_count == 1 and not wandb.run.log_code.called


def test_a_dashboard_that_is_not_installed_is_refused_before_training(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(BadInput, match=r"\[wandb\] extra"):
        fit(Net(fail_at=1), Points(), replace(SCHEDULE, log_to="wandb"), tmp_path, 0)
