import os
import shutil
from collections import Counter

import pytest
import torch
from frame_level import frame_level_methods
from safetensors.torch import load_file

from amodalbench.data.made_up import write_awkward
from amodalbench.engine import fit
from amodalbench.errors import RunFailed
from amodalbench.plugins.registry import METHODS
from amodalbench.runs.measure import predict
from amodalbench.runs.plan import make_plan
from amodalbench.runs.training import train
from amodalbench.store.request import Request
from amodalbench.tasks.completion import caches
from amodalbench.testing import CHECKS, conform

NAMES = ["by-track", "by-scene", "tuned"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    methods, encoded = frame_level_methods(tmp_path_factory.mktemp("frame-level"))
    for method in methods:
        METHODS.register_module(method.info.name, module=method)
    yield encoded
    for name in NAMES:
        del METHODS.module_dict[name]


@pytest.fixture
def encoded(installed, tmp_path, monkeypatch):
    monkeypatch.setenv("AMODALBENCH_WORK", str(tmp_path / "work"))
    monkeypatch.setattr(caches, "SPARE_BYTES", 0)
    installed.clear()
    return installed


def plan_of(name, test="orbit-simple", seed=0, **settings):
    overrides = {key.replace("__", "."): value for key, value in settings.items()}
    request = Request(method=name, test=test, tier="smoke", task="completion", seed=seed, overrides=overrides)
    return make_plan(request)


def trained(**settings):
    (step,) = plan_of("tuned", **settings).trainings
    train(step)
    return load_file(step.path)


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


@pytest.mark.parametrize("memory", [2**29, 1])
@pytest.mark.parametrize("dataset", ["tabletop", "orbit-simple"])
@pytest.mark.parametrize("name", NAMES)
def test_each_test_frame_is_encoded_once(name, dataset, memory, encoded, monkeypatch, tmp_path):
    monkeypatch.setattr(caches, "MEMORY_BYTES", memory)
    plan = plan_of(name, dataset)
    for step in plan.trainings:
        train(step)
    encoded.clear()
    predict(plan.prediction)
    truth = plan.prediction.data.load()
    assert len(truth.instances) > 2 * len(truth.frames)
    assert len(encoded) == len(set(encoded)) == len(truth.frames)


def test_training_encodes_a_frame_once_for_all_seeds_and_its_mirror_image_once(encoded, monkeypatch):
    monkeypatch.setattr(caches, "MEMORY_BYTES", 1)
    weights = trained(train__steps=30, train__batch_size=8)
    trained(train__steps=5, seed=1)
    (step,) = plan_of("tuned").trainings
    assert set(Counter(encoded).values()) == {1}
    assert len(step.data.load().frames) < len(encoded) <= 2 * len(step.data.load().frames)
    assert not any("encoder" in key for key in weights)


def test_weights_do_not_depend_on_what_was_cached_or_on_a_stop(encoded, monkeypatch, tmp_path):
    settings = {"train__steps": 8, "train__batch_size": 4}
    first = trained(**settings)
    shutil.rmtree(tmp_path / "work" / "training")
    cached = sorted((tmp_path / "work" / "cache" / "frames").glob("*/*"))
    cached[0].unlink()
    cached[1].write_bytes(cached[1].read_bytes()[:50])
    encoded.clear()
    tuned, calls = METHODS.get("tuned"), iter(range(5))
    with monkeypatch.context() as patch:
        patch.setattr(fit, "CHECKPOINT_SECONDS", 0)
        patch.setattr(fit, "CHECKPOINT_SHARE", 1e9)
        loss = tuned.loss
        patch.setattr(tuned, "loss", lambda *given: loss(*given) if next(calls) < 4 else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            trained(**settings)
    assert list((tmp_path / "work" / "training").glob("*/unfinished/checkpoint.pt"))
    assert same(first, trained(**settings))
    assert len(encoded) == 2


def test_the_cache_keeps_to_its_limit_by_dropping_older_folders(encoded, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv(caches.VARIABLE, str(10_000 / 1e9))
    cache = tmp_path / "work" / "cache" / "frames"
    (cache / "older").mkdir(parents=True)
    (cache / "older" / "file").write_bytes(bytes(9_000))
    os.utime(cache / "older", (0, 0))
    trained(train__steps=8, train__batch_size=4)
    assert 5_000 < sum(each.stat().st_size for each in cache.glob("*/*")) <= 10_000
    assert not (cache / "older").exists()
    assert capsys.readouterr().err.count("The frame cache is full") == 1


def test_other_pretrained_weights_get_features_of_their_own(encoded, monkeypatch):
    trained()
    count = len(encoded)
    monkeypatch.setattr(METHODS.get("tuned"), "load_pretrained", lambda self: self.encoder.bias.data.zero_())
    shutil.rmtree(plan_of("tuned").trainings[0].path.parent)
    trained()
    assert len(encoded) == 2 * count


def test_features_of_a_trained_part_are_refused(encoded, monkeypatch):
    monkeypatch.setattr(METHODS.get("tuned"), "frozen", ())
    with pytest.raises(RunFailed, match="uses a parameter that is trained"):
        trained()


@pytest.mark.parametrize(
    ("change", "message"), [(lambda all_: all_[1:], "no mask"), (lambda all_: all_ * 2, "too many")]
)
def test_a_scene_needs_each_mask_once(change, message, encoded, monkeypatch, tmp_path):
    method = METHODS.get("by-scene")
    whole = method.complete_scene
    monkeypatch.setattr(method, "complete_scene", lambda *given: change(list(whole(*given))))
    with pytest.raises(RunFailed, match=message):
        predict(plan_of("by-scene", str(write_awkward(tmp_path / "set", video=True, changed=()))).prediction)


def test_a_foreign_file_may_lack_the_frozen_parts(encoded, tmp_path):
    plan = plan_of("tuned")
    adapter, source = plan.prediction.adapter, plan.prediction.adapter.pretrained.source
    state = adapter.build_method(1).state_dict()
    torch.save({key: each for key, each in state.items() if "encoder" not in key}, tmp_path / "theirs.pth")
    method = adapter.load_foreign(tmp_path / "theirs.pth", plan.truth.load())[0].method
    assert same(method.encoder.state_dict(), load_file(source))
    assert torch.equal(method.decoder.weight, state["decoder.weight"])


@pytest.mark.parametrize("name", NAMES)
def test_pretrained_plugins_conform(name, installed, tmp_path):
    for check in CHECKS:
        conform(name, check, "completion", tmp_path)
