"""A few of a trained network's raw outputs on fixed input.

Scores would not do: a `smoke` detector scores 0, and a `smoke` completion network fills its whole window,
whatever they compute.
"""

import numpy as np
import torch

from amodalbench.runs.plan import Plan
from amodalbench.runs.steps import Prediction
from amodalbench.runs.weights import load_model


@torch.no_grad()
def probe(plan: Plan) -> dict[str, list[float]]:
    """By output; empty for a method that is not trained."""
    step = plan.prediction
    if not isinstance(step, Prediction) or not step.weights:
        return {}
    truth = plan.truth.load()
    model = load_model(step.adapter, step.weights.path, truth)[0].eval()
    outputs = step.adapter.probe(model, truth, np.random.default_rng(0))
    return {name: [float(f"{value:.6g}") for value in values.tolist()] for name, values in outputs.items()}
