"""Our network computes the same function as the authors' code."""

import csv
from pathlib import Path

import numpy as np
import pytest
import torch
from reference import weights

from amodalbench_methods.eoras import load_released

FOLDER = Path(weights.__file__).parent
KUBRIC = torch.tensor([[1.09375, 0, -0.5], [0, -1.09375, -0.5], [0, 0, -1]])


@pytest.fixture(scope="module")
def checkpoint():
    """Every tensor of a released checkpoint, with stand-in values."""
    state = {}
    with (FOLDER / "eoras_keys.tsv").open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            shape = [int(side) for side in row["shape"].split("x") if side]
            value = (
                np.zeros(shape, np.float32) if row["role"] == "fixed" else weights.weight(row["key"], shape)
            )
            state["module." + row["key"]] = torch.from_numpy(value)
    return state


@pytest.mark.parametrize("dataset", ["movi-b", pytest.param("movi-d", marks=pytest.mark.slow)])
@torch.no_grad()
def test_matches_the_authors_outputs(checkpoint, dataset):
    expected = np.load(FOLDER / f"eoras_{dataset.replace('-', '_')}.npz")
    model, seen = load_released(checkpoint, dataset), {}
    model.network.bev.register_forward_hook(lambda module, inputs, output: seen.update(bev=output))
    logits = model(torch.from_numpy(weights.eoras_clip()), KUBRIC.expand(1, 3, 3, 3))
    np.testing.assert_allclose(seen["bev"][:, :8], expected["bev"], atol=1e-4, rtol=0)
    for name in ("amodal", "visible") if dataset == "movi-b" else ("amodal",):
        np.testing.assert_allclose(logits[name][0].sigmoid(), expected[name], atol=1e-4, rtol=0)
