"""Run again from nothing, and compare with the committed records and the stored `smoke` summaries."""

import math
import os
import random
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import fmean, stdev
from typing import Any
from unittest.mock import patch

import msgspec
import numpy as np
import torch
from scipy import stats

from amodalbench import catalog
from amodalbench.data.schema import Dataset, Frame, Instance
from amodalbench.engine import devices
from amodalbench.errors import BadInput, RunFailed
from amodalbench.files import results_dir, write_atomic
from amodalbench.gate import Finding, verdict
from amodalbench.masks import rle
from amodalbench.plugins.registry import get_method, method_names
from amodalbench.runs.measure import measure
from amodalbench.runs.plan import Plan, make_plan
from amodalbench.runs.resolve import find_adapter
from amodalbench.runs.steps import Prediction
from amodalbench.runs.weights import load_model
from amodalbench.scoring import TASKS, Task, evaluate
from amodalbench.scoring.protocols import PROTOCOLS, Protocol
from amodalbench.store.record import Record, Store
from amodalbench.store.request import Request
from amodalbench.tables.cells import values_of
from amodalbench.tables.lookup import find_records

EXACT = 1e-9
LEAST_SEEDS = 3
RETRAINED_METRICS = ("mIoU_full", "mIoU_occ", "AP", "AP_occ")
# Another CPU or torch build rounds differently, which a few steps of training magnify a little.
LOSS_SHARE = 0.01
POINTS = 0.5
OUTPUT_SHARE = 0.005  # of an output's stored range; other instruction sets move it by up to 0.00003
SECOND_TASK = " for completion"  # ends the name of a head's second summary
VIDEOS, FRAMES, TRACKS, SIDE = 8, 4, 8, 64  # of the rectangles


@contextmanager
def _from_nothing() -> Iterator[None]:
    """Use an empty work folder, whose cache can hide no change, and the CPU, as the committed runs did."""
    with (
        tempfile.TemporaryDirectory(prefix="amodalbench-check-") as folder,
        patch.dict(os.environ, {"AMODALBENCH_WORK": folder, devices.VARIABLE: "cpu"}),
    ):
        yield


def _rerun(request: Request) -> Record:
    with _from_nothing():
        return measure(make_plan(request), Store(shipped=False))


def check_untrained() -> Iterator[Finding]:
    """Every committed `mini` record of a rule must come out exactly the same.

    A pretrained network is slow, and differs a little between CPUs, so its quickest record stands for all.
    """
    networks = set()
    for record in sorted(Store(own=False).of_method("[!.]*"), key=lambda it: it.predict_seconds or 0):
        request, metrics = record.request, record.scores.metrics
        if request.tier != "mini" or record.status != "run":
            continue
        if not catalog.available(catalog.Source.parse(request.test)):
            yield Finding("not run", str(request), f"{request.test} is not here")
        elif not record.trained_on:
            yield from _compare(request, metrics, dict.fromkeys(metrics, EXACT))
        elif request.method not in networks:
            networks.add(request.method)
            yield from _compare(request, metrics, dict.fromkeys(metrics, POINTS))


def check_retrained(request: Request) -> Iterator[Finding]:
    """A new training must land within the spread that the committed seeds show."""
    records = find_records(request, Store(own=False)).records
    if len(records) < LEAST_SEEDS:
        yield Finding("FAIL", str(request), f"it needs {LEAST_SEEDS} committed seeds, and has {len(records)}")
        return
    # A 99% prediction interval. A few seeds say little about the spread, which Student's t allows for.
    widen = stats.t.ppf(0.995, len(records) - 1) * math.sqrt(1 + 1 / len(records))
    seeds = {name: values for name in RETRAINED_METRICS if (values := values_of(records, name))}
    tolerances = {name: max(EXACT, widen * stdev(values)) for name, values in seeds.items()}
    yield from _compare(request, {name: fmean(values) for name, values in seeds.items()}, tolerances)


def _compare(
    request: Request, expected: Mapping[str, Any], tolerances: dict[str, float]
) -> Iterator[Finding]:
    try:
        found = _rerun(request).scores.metrics
    except RunFailed as error:
        yield Finding("FAIL", str(request), str(error))
        return
    for name, value in expected.items():
        detail = f"now {found.get(name)}, committed {value} ± {tolerances[name]:.3g}"
        yield verdict(_close(found.get(name), value, tolerances[name]), f"{request}, {name}", detail)


def _close(one: float | None, other: float | None, tolerance: float) -> bool:
    return one is other if one is None or other is None else abs(one - other) <= tolerance


class Summary(msgspec.Struct, omit_defaults=True):
    """It holds a method's behaviour at `smoke` in one task, or a protocol's."""

    key: str  # it leaves out the code, whose edits are what a summary is there to judge
    losses: list[float]  # of each training stage
    metrics: dict[str, float | None]
    outputs: dict[str, list[float]] = {}  # see `_probe`
    network: bool = False  # trained or pretrained, so another CPU may move its scores; never stored

    def changes(self, now: "Summary") -> Iterator[str]:
        alike = (math.isclose(*it, rel_tol=LOSS_SHARE) for it in zip(self.losses, now.losses, strict=True))
        if len(self.losses) != len(now.losses) or not all(alike):
            yield f"the losses went from {self.losses} to {now.losses}"
        for name, value in self.metrics.items():
            if not _close(value, now.metrics.get(name), POINTS if now.network else EXACT):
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
    with _from_nothing():
        plan = make_plan(Request(method=method, test=TASKS[task].smoke_set, task=task, tier="smoke"))
        record = measure(plan, Store(shipped=False))
        losses = [stage.loss for stage in record.stages]
        return Summary(plan.lineage, losses, record.scores.metrics, _probe(plan), bool(record.trained_on))


@torch.no_grad()
def _probe(plan: Plan) -> dict[str, list[float]]:
    """Return a few raw outputs of a trained network. Its `smoke` scores are alike whatever it computes."""
    step = plan.prediction
    if not isinstance(step, Prediction) or not step.weights:
        return {}
    truth = plan.truth.load()
    model = load_model(step.adapter, step.weights.path, truth)[0].eval()
    outputs = step.adapter.probe(model, truth, np.random.default_rng(0))
    return {name: [float(f"{value:.6g}") for value in values.tolist()] for name, values in outputs.items()}


def _summarise_protocol(protocol: Protocol, task: Task) -> Summary:
    truth, predictions = _rectangles()
    scores = evaluate(truth, predictions[task], protocol.name, task=task)
    return Summary(f"version {protocol.version}", [], scores.metrics)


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
    text = msgspec.json.format(msgspec.json.encode(summaries), indent=1)
    write_atomic(results_dir() / "smoke.json", text + b"\n")


def _rectangles() -> tuple[Dataset, dict[Task, list[dict[str, Any]]]]:
    """Draw rectangles that hide each other, and guesses that are exact, shifted, repeated or missing.

    Every protocol gives another number on them. No method could supply that, as at `smoke` detectors score 0.
    """
    chance = random.Random(0).random  # the one stream that Python promises never to change
    truth = Dataset("the gate's rectangles", "native", Path(), {0: "even", 1: "odd"}, [], [])
    predictions: dict[Task, list[dict[str, Any]]] = {"completion": [], "detection": []}
    for at in range(VIDEOS * FRAMES):
        truth.frames.append(Frame(at, "", SIDE, SIDE, str(at // FRAMES), at % FRAMES))
        taken = np.zeros((SIDE, SIDE), np.bool_)
        for track in range(TRACKS):
            x, y, width, height = (int(6 + 28 * chance()) for _ in range(4))
            whole = np.zeros_like(taken)
            whole[y : y + height, x : x + width] = True
            instance = Instance(at, track % 2, rle.encode(whole), rle.encode(whole & ~taken), track_id=track)
            truth.instances.append(instance)
            guesses = [np.roll(whole, int(6 * chance()), axis=n % 2) for n in range(int(0.9 + 2 * chance()))]
            for number, guess in enumerate(guesses):
                amodal = {"segmentation": rle.encode(guess)}
                if number == 0:
                    predictions["completion"].append({**truth.address(instance), **amodal})
                masks = {**amodal, "visible_segmentation": rle.encode(guess & ~taken)}
                found = {"image_id": at, "category_id": track % 2, "score": chance(), **masks}
                predictions["detection"].append(found)
            taken |= whole
    return truth, predictions
