"""A few of a trained network's raw outputs on fixed input.

Scores would not do: a `smoke` detector scores 0, and a `smoke` completion network fills its whole window,
whatever they compute. Nor would detections: their scores are so close that another CPU picks others.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from amodalbench.data.schema import Dataset
from amodalbench.runs.plan import Plan
from amodalbench.runs.prediction import Prediction
from amodalbench.runs.recipe import Recipe
from amodalbench.runs.training import trained_model

PROBES = 6
MASKS = ("amodal", "visible")  # whatever else a network returns is its own affair, and may be no tensor


@torch.no_grad()
def probe(plan: Plan) -> dict[str, list[float]]:
    """By output; empty for a method without weights."""
    step = plan.prediction
    if not isinstance(step, Prediction) or not step.weights:
        return {}
    truth = plan.truth.load()
    model = trained_model(step.recipe, step.weights.ensure(), truth)[0].eval()
    rng = np.random.default_rng(0)
    outputs = _head(model, rng) if plan.task == "detection" else _network(model, step.recipe, truth, rng)
    return {name: [float(f"{value:.6g}") for value in values.tolist()] for name, values in outputs.items()}


def _head(model: Any, rng: np.random.Generator) -> dict[str, Tensor]:
    """One logit of each mask, and the score, for regions of noise."""
    size = model.settings.roi_size
    features = torch.from_numpy(rng.standard_normal((PROBES, model.settings.channels, size, size), "float32"))
    regions = torch.arange(PROBES)
    labels = regions % len(model.category_ids)
    rows, columns = torch.from_numpy(rng.integers(2 * size, size=(2, PROBES)))
    logits = model.head(features, labels)
    masks = {name: each for name, each in logits.items() if each.shape == logits["amodal"].shape}
    outputs = {name: each[regions, rows, columns] for name, each in masks.items()}
    return {**outputs, "score": model.head.rescore(features, labels, torch.full([PROBES], 0.5))}


def _network(model: Any, recipe: Recipe, dataset: Dataset, rng: np.random.Generator) -> dict[str, Tensor]:
    """Logits at random places in one clip."""
    samples = recipe.samples(model, model.method, dataset)[0]
    clip = samples.collate([samples.draw(0, rng)])[0]
    outputs = model.method.infer(clip, MASKS)
    places = torch.from_numpy(rng.random(2 * PROBES))
    logits = {name: outputs[name].flatten() for name in MASKS if name in outputs}
    return {name: each[(places * len(each)).long()] for name, each in logits.items()}
