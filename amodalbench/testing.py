"""Run the conformance checks that every built-in method passes on any plugin.

    @pytest.mark.parametrize("task", TASKS)
    @pytest.mark.parametrize("check", CHECKS)
    def test_conformance(check, task, tmp_path):
        conform("my-method", check, task, tmp_path)

A check raises `AssertionError`, or whatever the method itself raised.
"""

import hashlib
import json
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, get_args
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn

from amodalbench import catalog, scoring
from amodalbench.data.made_up import write_awkward
from amodalbench.data.schema import Dataset
from amodalbench.engine import devices
from amodalbench.engine.checkpoint import frozen_parts
from amodalbench.engine.infer import predict_items
from amodalbench.masks import rle
from amodalbench.nn.pretrained import local_file
from amodalbench.plugins import Input, Mask, Method, Rule, ShapePrior, WholeDetector
from amodalbench.plugins.inputs import files_of
from amodalbench.plugins.registry import get_method
from amodalbench.runs.measure import measure, predict
from amodalbench.runs.plan import Plan, make_plan
from amodalbench.runs.resolve import find_adapter, resolve
from amodalbench.runs.steps import Prediction, Training
from amodalbench.runs.training import train
from amodalbench.runs.weights import load_model
from amodalbench.scoring import Task
from amodalbench.store.record import Store
from amodalbench.store.request import TIERS, Request
from amodalbench.tasks.adapter import Adapter, HeadAdapter
from amodalbench.tasks.detection.samples import as_test_image

__all__ = ["CHECKS", "TASKS", "conform"]

TASKS: tuple[Task, ...] = tuple(scoring.TASKS)
ROUNDED_PIXELS = 2  # of a mask, that another batch may round to the other side of the threshold


def conform(name: str, check: str, task: Task, folder: Path) -> None:
    """Run one of `CHECKS` on the installed method `name`.

    `folder` is scratch space. Checks that share it share their trainings. A whole detector does not
    complete, so there is nothing to check for that task.
    """
    method = get_method(name)
    if task == "completion" and not find_adapter(method, task):
        return
    folders = {"AMODALBENCH_DATA": str(folder / "datasets"), **os.environ, "AMODALBENCH_WORK": str(folder)}
    with mock.patch.dict(os.environ, folders):
        CHECKS[check](_Trial(method, task, folder))


class _Output(NamedTuple):
    predictions: list[dict[str, Any]]
    # A barely trained network often predicts the same mask whatever it sees, but its layers' values differ.
    activations: list[bytes]


@dataclass(frozen=True)
class _Trial:
    method: type[Method]
    task: Task
    folder: Path

    @property
    def own_task(self) -> Task:
        """Name the task that the weights are trained for. A completion method detects by completing."""
        return self.task if find_adapter(self.method, self.task) else "completion"

    def adapter(self, tier: str = "smoke", dataset: str = "") -> Adapter:
        return resolve(self.method, self.own_task, tier, dataset, {})

    def request(self, test: str, **fields: Any) -> Request:
        return Request(method=self.method.info.name, test=test, tier="smoke", task=self.task, **fields)

    def plan(self, changed: Collection[str] = (), *, stills: bool = False, **fields: Any) -> Plan:
        """Train on the awkward set, and test on a copy with these changes."""
        trains = self.adapter().trained or (self.task != self.own_task and "detections" not in fields)
        training_set = self._data(True, ["scene"]) if trains else None  # a test scene would be left out
        return make_plan(self.request(self._data(not stills, changed), train=training_set, **fields))

    def _data(self, video: bool, changed: Collection[str] = ()) -> str:
        classes = [name for _, name in self.adapter().own_classes(None) or ()]
        own = [self.method.info.name] if classes else []
        folder = self.folder / "-".join(["videos" if video else "stills", *own, *sorted(changed)])
        written = next(folder.glob("*.json"), None)
        return str(written or write_awkward(folder, video=video, changed=changed, classes=classes))


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise AssertionError(problem)


def _prediction(plan: Plan) -> Prediction:
    assert isinstance(plan.prediction, Prediction)
    return plan.prediction


def _predict(plan: Plan) -> _Output:
    prediction, digests = _prediction(plan), []
    for step in list(prediction.steps())[:-1]:  # such as the modal detector, before anything is recorded
        if isinstance(step, Training):
            train(step)
        elif isinstance(step, Prediction):
            predict(step)
    prediction.path.unlink(missing_ok=True)

    def record(module: nn.Module, inputs: Any, output: Any) -> None:
        for value in output.values() if isinstance(output, dict) else [output]:
            if isinstance(value, Tensor):
                _require(not value.isnan().any(), f"{type(module).__name__} returned NaN")
                digests.append(hashlib.sha256(value.detach().float().cpu().numpy().tobytes()).digest())

    with nn.modules.module.register_module_forward_hook(record):
        predict(prediction)
    # Sorted, since a layer that `prepare` calls runs in another thread.
    return _Output(json.loads(prediction.path.read_bytes()), sorted(digests))


def declaration(trial: _Trial) -> None:
    info = trial.method.info
    _require(info.title.strip() and info.citation.strip(), "info needs a title and a citation")
    _require(isinstance(info.version, int) and info.version > 0, "info.version must be a positive integer")
    adapter = trial.adapter()
    inputs = trial.method.inputs_for(adapter.settings.model)
    _require(inputs and inputs <= set(get_args(Input)), f"inputs must be some of {get_args(Input)}")
    if pretrained := adapter.pretrained:
        _require(pretrained.trained_on.strip(), "pretrained weights must say what they were trained on")
        pinned = isinstance(pretrained.source, Path) or (pretrained.revision and pretrained.sha256)
        _require(pinned or local_file(str(pretrained.source)), "a hub model needs its revision and sha256")
    model = adapter.build([0, 1])
    _require(pretrained or not frozen_parts(model), "frozen parts are not stored, so they must be pretrained")
    plugin = adapter.plugin(model)
    if isinstance(plugin, Rule):
        untrained = pretrained or not list(model.parameters())
        _require(untrained, "a Rule is never trained, so it can have no parameters but pretrained ones")
        return
    targets = {"amodal", "visible", "occluder"}
    if plugin.task == "detection":
        targets.add("invisible")
        rule = "a detector or a mask head sees only the image, so its inputs are {'rgb'}"
        _require(inputs == {"rgb"}, rule)
    _require(plugin.targets and set(plugin.targets) <= targets, f"targets must be some of {sorted(targets)}")
    if isinstance(plugin, WholeDetector):
        named = adapter.trained or (pretrained and plugin.classes)
        _require(named, "a detector that is not trained must be pretrained, and name its `classes`")
        for name in ("crop", "backbone", "in_channels", "roi_size"):
            rule = f"the argument `{name}` is reserved for other kinds of method"
            _require(not adapter.asks_for(name), rule)


def builds(trial: _Trial) -> None:
    """The method builds at every tier, with valid settings for every known dataset."""
    for tier in TIERS:
        for dataset in catalog.known():
            trial.adapter(tier, dataset)
        trial.adapter(tier).build_method(2)


def runs(trial: _Trial) -> None:
    """Train, predict and score on generated scenes."""
    dataset, metric = scoring.TASKS[trial.task].smoke_set, scoring.TASKS[trial.task].main_metric
    # A pretrained detector finds only its own classes, which no generated set has.
    plan = trial.plan() if trial.adapter().own_classes(None) else make_plan(trial.request(dataset))
    scores = measure(plan, Store(shipped=False)).scores
    _require(scores.metrics[metric] is not None, f"{metric} is undefined: {scores.notes}")
    _require(not scores.counts.get("missing"), "some objects have no completion")


def gradients(trial: _Trial) -> None:
    """The loss is finite on every awkward sample, and reaches every parameter that is not frozen."""
    prediction = _prediction(replace(trial, task=trial.own_task).plan())
    if not isinstance(prediction.weights, Training):
        return
    train(prediction.weights)
    adapter, dataset = prediction.adapter, prediction.weights.data.load()
    model, _ = load_model(adapter, prediction.weights.path, dataset)
    if isinstance(prior := getattr(adapter.plugin(model), "prior", None), ShapePrior):
        prior.freeze()
    samples, _ = adapter.samples(model.train(), dataset)
    rng, draws = np.random.default_rng(0), len(samples)
    torch.manual_seed(0)
    for index in range(0, draws, 2):
        losses = model(samples.collate([samples.draw(each % draws, rng) for each in (index, index + 1)]))
        _require(all(loss.isfinite() for loss in losses.values()), f"a loss is not finite: {losses}")
        torch.autograd.backward([loss for loss in losses.values() if loss.requires_grad])
    grads = {name: it.grad for name, it in adapter.plugin(model).named_parameters() if it.requires_grad}
    if adapter.task == "completion":  # which has no box branch
        grads = {name: grad for name, grad in grads.items() if not name.startswith("box_tower.")}
    unreached = [name for name, grad in grads.items() if grad is None or not grad.isfinite().all()]
    _require(not unreached, f"no finite gradient reaches {', '.join(unreached)}")
    _require(any(grad is not None and grad.any() for grad in grads.values()), "every gradient is zero")


def undeclared_inputs(trial: _Trial) -> None:
    """Changing all that the method did not declare changes no prediction."""
    plan = trial.plan()
    declared = set(_prediction(plan).inputs())
    if "neighbours" in declared:  # they are visible masks too
        declared.add("visible_mask")
    if "images" in files_of(declared):
        declared.add("rgb")
    if trial.task == "detection":  # masks and classes then come from the detector, never from the file
        declared -= {"visible_mask", "category"}
    changed = {"rgb", "visible_mask", "category", "intrinsics"} - declared
    same = _predict(plan) == _predict(trial.plan(changed))
    _require(same, f"the output depends on one of {sorted(changed)}, which are not among its inputs")
    if trial.task == "completion" and "neighbours" not in _prediction(plan).inputs():
        _require(_same_alone(_prediction(plan)), "the output depends on other objects; declare `neighbours`")


def _same_alone(prediction: Prediction) -> bool:
    """Say whether each object gets the same masks, but for rounding, in a scene that holds no other."""
    adapter, dataset = prediction.adapter, prediction.data.load()
    model, labels = load_model(adapter, prediction.weights.path if prediction.weights else None, dataset)

    def masks(part: Dataset) -> dict[str, Mask]:
        found = chain.from_iterable(predict_items(*adapter.test(model.eval(), part, labels)))
        return {str({**each, "segmentation": ""}): rle.decode(each["segmentation"]) for each in found}

    together = masks(dataset)
    alone = (item for track in dataset.tracks for item in masks(replace(dataset, instances=track)).items())
    return all((mask != together[key]).sum() <= ROUNDED_PIXELS for key, mask in alone)


def hidden_truth(trial: _Trial) -> None:
    """Changing the test set's amodal masks, boxes and areas changes no prediction."""
    for stills in (False, True):
        same = _predict(trial.plan(stills=stills)) == _predict(trial.plan({"amodal"}, stills=stills))
        _require(same, "the output depends on the test set's amodal masks or boxes")


def awkward_inputs(trial: _Trial) -> None:
    """The method handles one-frame tracks, one-pixel and hidden objects, empty images and zero regions."""
    for stills in (False, True):
        plan = trial.plan(stills=stills)
        _predict(plan)
        scores = measure(plan, Store(own=False, shipped=False)).scores
        _require(not scores.counts.get("missing"), "some objects have no completion")
    _edge_cases(trial.adapter())
    if trial.task != trial.own_task:
        (nothing := trial.folder / "no-detections.json").write_text("[]")
        _require(not _predict(trial.plan(detections=str(nothing))).predictions, "no detections gave some")


def _edge_cases(adapter: Adapter) -> None:
    """Give a detection method input that no dataset is sure to give."""
    if isinstance(adapter, HeadAdapter):
        head, (channels, side) = adapter.build_method(2).eval(), adapter.features
        for regions in (0, 1):
            logits = head(torch.ones(regions, channels, side, side), torch.zeros(regions).long())
            shape, expected = tuple(logits["amodal"].shape), (regions, 2 * side, 2 * side)
            _require(shape == expected, f"{regions} region(s) gave logits of shape {shape}, not {expected}")
    elif issubclass(adapter.method, WholeDetector):
        model: Any = adapter.build(list(range(2 if adapter.trained else len(adapter.method.classes)))).eval()
        for size in ((33, 97, 3), (97, 33, 3)):  # blank, and of sides that no stride divides
            model.predict(as_test_image(np.zeros(size, np.uint8), 0, adapter.settings.detector))


def same_seed(trial: _Trial) -> None:
    """A second training and prediction repeat the first exactly."""
    plan = trial.plan()
    first = _predict(plan)
    if trial.task == trial.own_task and not devices.on_gpu():  # a GPU's gradients vary by rounding
        for step in plan.trainings:
            step.path.unlink()
            step.prior_path.unlink(missing_ok=True)
    _require(first == _predict(plan), "the same seed gave another output; is a random generator unseeded?")


_IN_ORDER = (declaration, builds, runs, gradients, undeclared_inputs, hidden_truth, awkward_inputs, same_seed)
CHECKS: dict[str, Callable[[_Trial], None]] = {check.__name__: check for check in _IN_ORDER}
