"""Hold each method's behaviour at `smoke`, and each protocol's, to a stored summary."""

import math
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import msgspec
import numpy as np
import torch

from amodalbench.engine import devices
from amodalbench.errors import BadInput, RunFailed
from amodalbench.files import results_dir, write_atomic
from amodalbench.gate import Finding, verdict
from amodalbench.gate.rectangles import score_rectangles
from amodalbench.gate.reruns import EXACT, close, empty_work_folder
from amodalbench.plugins.registry import get_method, method_names
from amodalbench.runs.measure import measure
from amodalbench.runs.plan import Plan, make_plan
from amodalbench.runs.steps import Prediction
from amodalbench.runs.weights import load_model
from amodalbench.scoring import TASKS, Task
from amodalbench.scoring.protocols import PROTOCOLS, Protocol
from amodalbench.store.record import Store
from amodalbench.store.request import Request
from amodalbench.tasks.kinds import find_adapter

# Another CPU or torch build rounds differently, which a few steps of training magnify a little.
LOSS_SHARE = 0.01
POINTS = 0.5
OUTPUT_SHARE = 0.005  # of an output's stored range; other instruction sets move it by up to 0.00003
SECOND_TASK = " for completion"  # ends the name of a head's second summary


class Summary(msgspec.Struct, omit_defaults=True):
    """A method's behaviour at `smoke` in one task, or a protocol's."""

    key: str  # it leaves out the code, whose edits are what a summary is there to judge
    losses: list[float]  # of each training stage
    metrics: dict[str, float | None]
    outputs: dict[str, list[float]] = {}  # see `probe`
    network: bool = False  # trained or pretrained, so another CPU may move its scores; never stored

    def changes(self, now: "Summary") -> Iterator[str]:
        if len(self.losses) != len(now.losses) or not all(
            math.isclose(*pair, rel_tol=LOSS_SHARE) for pair in zip(self.losses, now.losses, strict=True)
        ):
            yield f"the losses went from {self.losses} to {now.losses}"
        for name, value in self.metrics.items():
            if not close(value, now.metrics.get(name), POINTS if now.network else EXACT):
                yield f"{name} went from {value} to {now.metrics.get(name)}"
        for name, values in self.outputs.items():
            found = now.outputs.get(name)
            if not (found and np.allclose(found, values, rtol=1e-4, atol=OUTPUT_SHARE * np.ptp(values))):
                yield f"the {name} output went from {values} to {found}"


class Summaries(msgspec.Struct):
    format_version: int = 2  # it differs from 1 in how keys are made
    methods: dict[str, Summary] = {}
    protocols: dict[str, Summary] = {}


def stored_summaries() -> Summaries:
    path = results_dir() / "smoke.json"
    try:
        return msgspec.json.decode(path.read_bytes(), type=Summaries) if path.exists() else Summaries()
    except msgspec.DecodeError as error:
        raise BadInput(f"{path}: {error}") from error


def summarise(method: str, task: Task | None = None) -> Summary:
    task = task or get_method(method).task
    with empty_work_folder(), devices.using("cpu"):  # as the stored ones were made
        plan = make_plan(Request(method=method, test=TASKS[task].smoke_set, task=task, tier="smoke"))
        record = measure(plan, Store(shipped=False))
        losses = [stage.loss for stage in record.stages]
        network = bool(record.trained_on)
        return Summary(plan.lineage, losses, record.scores.metrics, probe(plan), network)


@torch.no_grad()
def probe(plan: Plan) -> dict[str, list[float]]:
    """Return a few raw outputs of a trained network. Its `smoke` scores are alike whatever it computes."""
    step = plan.prediction
    if not isinstance(step, Prediction) or not step.weights:
        return {}
    truth = plan.truth.load()
    model = load_model(step.adapter, step.weights.path, truth)[0].eval()
    outputs = step.adapter.probe(model, truth, np.random.default_rng(0))
    return {name: [float(f"{value:.6g}") for value in values.tolist()] for name, values in outputs.items()}


def _summarise_protocol(protocol: Protocol, task: Task) -> Summary:
    return Summary(f"version {protocol.version}", [], score_rectangles(protocol.name, task))


def subjects(methods: list[str]) -> dict[str, dict[str, Callable[[], Summary]]]:
    """Return a function that makes each summary, by its field in `Summaries` and its name there."""
    runs: dict[str, Callable[[], Summary]] = {}
    for method in methods:
        runs[method] = partial(summarise, method)
        with suppress(BadInput):  # a plugin that can't be loaded must not stop the others' checks
            # For completion a head trains a second network.
            if (plugin := get_method(method)).task == "detection" and find_adapter(plugin, "completion"):
                runs[method + SECOND_TASK] = partial(summarise, method, "completion")
    rules: dict[str, Callable[[], Summary]] = {
        f"protocol {name} for {task}": partial(_summarise_protocol, protocol, task)
        for name, protocol in PROTOCOLS.items()
        for task in protocol.tasks
    }
    return {"methods": runs, "protocols": rules}


def check_smoke(methods: list[str]) -> Iterator[Finding]:
    stored = stored_summaries()
    for field, makers in subjects(methods).items():
        for name, make in makers.items():
            yield _check(f"{name} at smoke", getattr(stored, field).get(name), make)
    # Or a CI job that forgot to install its plugin would pass.
    for name in sorted({name.removesuffix(SECOND_TASK) for name in stored.methods} - set(method_names())):
        advice = f"it is not installed. Install it, or delete its summary from {results_dir() / 'smoke.json'}"
        yield Finding("FAIL", f"{name} at smoke", advice)


def require_unchanged(methods: list[str]) -> None:
    """Refuse unless each method still behaves as its stored summaries say."""
    stored = stored_summaries().methods
    for name, make in subjects(methods)["methods"].items():
        if (finding := _check(name, stored.get(name), make)).outcome != "pass":
            raise BadInput(f"can't keep the records of {name}, as its smoke test fails: {finding.detail}")


def _check(subject: str, before: Summary | None, make: Callable[[], Summary]) -> Finding:
    if before is None:
        return Finding("not run", subject, "no stored summary; `amodalbench publish --smoke` writes one")
    try:
        now = make()
    except (BadInput, RunFailed) as error:
        return Finding("FAIL", subject, str(error))
    except Exception:  # a bug in one plugin must not stop the others' checks
        return Finding("FAIL", subject, traceback.format_exc().rstrip())
    if before.key != now.key:
        return Finding("FAIL", subject, "its summary is stale; run `amodalbench publish --smoke`")
    changes = "; ".join(before.changes(now))
    return verdict(not changes, subject, f"with no new version, {changes}" if changes else "unchanged")


def store_summaries(methods: list[str]) -> None:
    """Keep each summary whose key is current, so that storing them can't hide a change."""
    summaries = stored_summaries()
    for field, makers in subjects(methods).items():
        stored: dict[str, Summary] = getattr(summaries, field)
        for name, make in makers.items():
            before, now = stored.get(name), make()
            if before and before.key == now.key:
                before.outputs = now.outputs | before.outputs
            else:
                stored[name] = msgspec.structs.replace(now, network=False)
    summaries.format_version = Summaries().format_version
    write_atomic(
        results_dir() / "smoke.json", msgspec.json.format(msgspec.json.encode(summaries), indent=1) + b"\n"
    )
