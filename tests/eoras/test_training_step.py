"""From a video's files on, one AdamW step at `paper` is the one that the authors' code takes."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from official_layouts import write_movi_video
from stand_in_weights import REFERENCE, stand_in_checkpoint

from amodalbench import catalog
from amodalbench.engine.fit import fit
from amodalbench.runs.resolve import resolve
from amodalbench_methods.eoras import EoRaS
from amodalbench_methods.eoras.checkpoint import from_released

ARRAYS = np.load(REFERENCE / "eoras_step.npz")
EXPECTED = json.loads((REFERENCE / "eoras_step.json").read_text())
# The reference has one batch of two clips of three frames, and no dropout.
ONE_STEP = {"crop.frames": 3, "train.batch_size": 2, "train.epochs": 1, "model.dropout": 0}


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """The reference's video in MOVi-B's layout. Its third object only occludes."""
    folder = tmp_path_factory.mktemp("movi")
    pictures = [
        SimpleNamespace(rgb=rgb, visible=[ids == id_ for id_ in (1, 2, 3)], amodal=amodal)
        for rgb, ids, amodal in zip(
            ARRAYS["frames"], ARRAYS["visible_ids"], ARRAYS["amodal_masks"].swapaxes(0, 1), strict=True
        )
    ]
    write_movi_video(folder / "0", pictures)
    np.save(folder / "instance_list.npy", ["0-0", "0-1"])
    return catalog.load(catalog.Source(str(folder)))


def prepared(dataset):
    torch.manual_seed(0)
    adapter = resolve(EoRaS, "completion", "paper", "movi-b", ONE_STEP)
    model = adapter.build(dataset.category_ids)
    return model, *adapter.samples(model, dataset)


def assert_norms_match(tensors, expected, tolerance):
    found = {name: tensors[name].double().norm().item() for name in expected}
    assert found == pytest.approx(expected, rel=tolerance)


def test_crops_targets_and_first_weights_are_the_authors(video):
    model, samples, _ = prepared(video)
    clip, targets = samples.collate([samples.draw(index, np.random.default_rng(0)) for index in (0, 1)])
    np.testing.assert_allclose(clip["rgb"], ARRAYS["crops"] / 65535, atol=1e-4, rtol=0)
    for name in ("amodal", "visible"):
        np.testing.assert_array_equal(targets[name], ARRAYS[name])

    state = model.method.state_dict()
    deviations = from_released(EXPECTED["initial_std"])
    measurable = {name: each for name, each in deviations.items() if state[name].numel() >= 256}
    assert {name: state[name].std().item() for name in measurable} == pytest.approx(measurable, rel=0.15)
    for stack in from_released({f"{name}.": None for name in EXPECTED["stacks_whose_layers_start_equal"]}):
        first, second = model.method.get_submodule(stack.rstrip(".")).layers
        torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=0, rtol=0)
        assert first.linear1.weight is not second.linear1.weight


@pytest.mark.slow
def test_one_step_is_the_authors(video, tmp_path):
    model, samples, schedule = prepared(video)
    network, losses, gradients = model.method, {}, {}
    before = network.convert_checkpoint(stand_in_checkpoint("eoras_keys.tsv", EXPECTED["seed"]))
    network.load_state_dict(before)
    model.register_forward_hook(lambda module, batch, found: losses.update(found))
    for name, parameter in network.named_parameters():
        parameter.register_hook(lambda gradient, name=name: gradients.update({name: gradient.norm()}))

    assert fit(model, samples, schedule, tmp_path, seed=0).steps == 1

    after = network.state_dict()
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(EXPECTED["losses"], rel=1e-4)
    assert_norms_match(after, from_released(EXPECTED["batch_norm"]), 1e-4)
    # A smaller gradient is rounding noise, which Adam turns into a full step.
    large = {name: norm for name, norm in from_released(EXPECTED["gradient_norms"]).items() if norm > 1e-3}
    assert len(large) > 300
    assert_norms_match(gradients, large, 2e-2)
    updates = from_released(EXPECTED["update_norms"])
    changes = {name: after[name].cpu() - before[name] for name in large}
    assert_norms_match(changes, {name: updates[name] for name in large}, 2e-2)
