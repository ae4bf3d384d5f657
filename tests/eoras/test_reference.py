"""Our network computes the same function as the authors' code."""

import json

import numpy as np
import pytest
import torch
from official_layouts import write_official
from reference import weights
from stand_in_weights import REFERENCE, stand_in_checkpoint

from amodalbench import catalog
from amodalbench.data.packed import seen_tracks
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.patch import doubled
from amodalbench_methods.eoras import load_released

KUBRIC = torch.tensor([[1.09375, 0, -0.5], [0, -1.09375, -0.5], [0, 0, -1]])


@pytest.fixture(scope="module")
def checkpoint():
    """Every tensor of a released checkpoint, with stand-in values."""
    return {f"module.{key}": value for key, value in stand_in_checkpoint("eoras_keys.tsv").items()}


@pytest.mark.parametrize("dataset", ["movi-b", pytest.param("movi-d", marks=pytest.mark.slow)])
@torch.no_grad()
def test_matches_the_authors_outputs(checkpoint, dataset):
    expected = np.load(REFERENCE / f"eoras_{dataset.replace('-', '_')}.npz")
    model, seen = load_released(checkpoint, dataset), {}
    model.network.bev.register_forward_hook(lambda module, inputs, output: seen.update(bev=output))
    logits = model(torch.from_numpy(weights.eoras_clip()), KUBRIC.expand(1, 3, 3, 3))
    np.testing.assert_allclose(seen["bev"][:, :8], expected["bev"], atol=1e-4, rtol=0)
    for name in ("amodal", "visible") if dataset == "movi-b" else ("amodal",):
        np.testing.assert_allclose(logits[name][0].sigmoid(), expected[name], atol=1e-4, rtol=0)


def test_a_checkpoint_that_lacks_a_tensor_is_refused(checkpoint):
    state = {key: value for key, value in checkpoint.items() if key != "module.slot.weight"}
    with pytest.raises(BadInput, match="slots"):
        load_released({"model": state})


@pytest.mark.slow
def test_one_command_scores_a_released_checkpoint(checkpoint, tmp_path, monkeypatch, work, cli):
    monkeypatch.setenv("AMODALBENCH_DATA", str(tmp_path))
    write_official("kitti", tmp_path)
    # This decoder says yes everywhere, so each prediction is its whole window.
    state = {**checkpoint, "module.dec_fm.deconv3.bias": torch.tensor([1e3])}
    torch.save({"model": state, "epoch": 50}, file := tmp_path / "released.pth.gz")
    status, out, err = cli("run", "eoras", "kitti", "--tier", "paper", "--weights", file, "--json")
    assert status == 0, err
    assert not (work / "training").exists()
    shares = []
    for track in seen_tracks(truth := catalog.load(catalog.Source("kitti", tier="paper"))):
        for instance in (each for each in track if each.amodal is not None):
            frame, amodal = truth.frames[instance.frame], rle.decode(instance.amodal)
            x0, y0, x1, y1 = doubled(instance.stated_box, frame.height, frame.width)
            window = np.zeros_like(amodal)
            window[y0:y1, x0:x1] = True
            shares.append(100 * (amodal & window).sum() / (amodal | window).sum())
    assert json.loads(out)["metrics"]["mIoU_full"] == pytest.approx(np.mean(shares))
