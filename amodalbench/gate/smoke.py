"""Hold each method's behaviour at `smoke` to a stored summary."""

import math
from collections.abc import Iterator

import msgspec
import numpy as np
import torch

from amodalbench.errors import BadInput, RunFailed
from amodalbench.experiments.measure import measure
from amodalbench.experiments.plan import Plan, make_plan
from amodalbench.experiments.prediction import Prediction
from amodalbench.experiments.records import Store
from amodalbench.experiments.request import Request
from amodalbench.experiments.training import trained_model
from amodalbench.files import results_dir, write_atomic
from amodalbench.gate.finding import Finding, verdict
from amodalbench.gate.reruns import EXACT, close, empty_work_folder
from amodalbench.plugins.registry import get_method

# Another CPU or torch build rounds differently, which a few steps of training magnify a little.
LOSS_SHARE = 0.01
POINTS = 0.5
OUTPUT_SHARE = 0.05  # of the range of an output's stored values
SETS = {"completion": "orbit-simple", "detection": "tabletop"}
PROBES = 6


class Summary(msgspec.Struct, omit_defaults=True):
    """One method's behaviour at `smoke`, in its own task."""

    key: str
    losses: list[float]  # of each training stage
    metrics: dict[str, float | None]
    outputs: dict[str, list[float]] = {}  # a mask head's; see `_probe`

    def changes(self, now: "Summary") -> Iterator[str]:
        if len(self.losses) != len(now.losses) or not all(
            math.isclose(*pair, rel_tol=LOSS_SHARE) for pair in zip(self.losses, now.losses, strict=True)
        ):
            yield f"the losses went from {self.losses} to {now.losses}"
        for name, value in self.metrics.items():
            if not close(value, now.metrics.get(name), POINTS if self.losses else EXACT):
                yield f"{name} went from {value} to {now.metrics.get(name)}"
        for name, values in self.outputs.items():
            found = now.outputs.get(name)
            if not (found and np.allclose(found, values, rtol=1e-4, atol=OUTPUT_SHARE * np.ptp(values))):
                yield f"the head's {name} output went from {values} to {found}"


class Summaries(msgspec.Struct):
    format_version: int = 1
    methods: dict[str, Summary] = {}


def stored_summaries() -> Summaries:
    path = results_dir() / "smoke.json"
    try:
        return msgspec.json.decode(path.read_bytes(), type=Summaries) if path.exists() else Summaries()
    except msgspec.DecodeError as error:
        raise BadInput(f"{path}: {error}") from error


def summarise(method: str) -> Summary:
    with empty_work_folder():
        plan = make_plan(Request(method=method, test=SETS[get_method(method).task], tier="smoke"))
        record = measure(plan, Store(shipped=False))
        outputs = _probe(plan) if plan.task == "detection" else {}
    return Summary(record.keys.score, [stage.loss for stage in record.stages], record.scores.metrics, outputs)


@torch.no_grad()
def _probe(plan: Plan) -> dict[str, list[float]]:
    """One logit of each mask, and the score, that the trained head gives to a few regions of fixed noise.

    A `smoke` detector scores 0 whatever its head predicts. Its detections would not do instead: their
    scores are so close that rounding picks others on another CPU.
    """
    step = plan.prediction
    assert isinstance(step, Prediction) and step.weights
    model = trained_model(step.recipe, step.weights.ensure(), plan.truth.load())[0].eval()
    rng, size = np.random.default_rng(0), model.settings.roi_size
    features = torch.from_numpy(rng.standard_normal((PROBES, model.settings.channels, size, size), "float32"))
    regions = torch.arange(PROBES)
    labels = regions % len(model.category_ids)
    rows, columns = torch.from_numpy(rng.integers(2 * size, size=(2, PROBES)))
    outputs = {name: logits[regions, rows, columns] for name, logits in model.head(features, labels).items()}
    outputs["score"] = model.head.rescore(features, labels, torch.full([PROBES], 0.5))
    return {name: [float(f"{value:.6g}") for value in values.tolist()] for name, values in outputs.items()}


def check_smoke(methods: list[str]) -> Iterator[Finding]:
    stored = stored_summaries().methods
    for method in methods:
        subject = f"{method} at smoke"
        if method not in stored:
            yield Finding("not run", subject, "no stored summary; `amodalbench publish --smoke` writes one")
            continue
        try:
            before, now = stored[method], summarise(method)
        except (BadInput, RunFailed) as error:
            yield Finding("FAIL", subject, str(error))
            continue
        if before.key != now.key:
            yield Finding("FAIL", subject, "its summary is stale; run `amodalbench publish --smoke`")
        else:
            changes = "; ".join(before.changes(now))
            yield verdict(not changes, subject, f"with no new version, {changes}" if changes else "unchanged")


def store_summaries(methods: list[str]) -> None:
    """What a summary with a current key holds is kept, so that this can't wave a change through."""
    summaries = stored_summaries()
    for method in methods:
        before, now = summaries.methods.get(method), summarise(method)
        if before and before.key == now.key:
            before.outputs = now.outputs | before.outputs
        else:
            summaries.methods[method] = now
    write_atomic(
        results_dir() / "smoke.json", msgspec.json.format(msgspec.json.encode(summaries), indent=1) + b"\n"
    )
