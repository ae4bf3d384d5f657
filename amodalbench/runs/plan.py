"""Turn a request into its chain of keyed steps. Planning trains nothing."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from amodalbench.catalog import Source
from amodalbench.errors import BadInput
from amodalbench.files import work_dir
from amodalbench.nn.pretrained import local_file
from amodalbench.plugins.info import Method, Task
from amodalbench.plugins.registry import get_method
from amodalbench.runs.fields import fields_of, values_of, within
from amodalbench.runs.provenance import trained_on
from amodalbench.runs.resolve import adapter_type, resolve, resolve_stored, tier_config
from amodalbench.runs.routes import ROUTES, CompletedDetections, DetectedObjects, PseudoLabelled
from amodalbench.runs.splits import Split, Splits, is_one_split, split_of
from amodalbench.runs.steps import Data, GivenFile, Keyed, Prediction, Training, content_digest
from amodalbench.runs.weights import read_header
from amodalbench.scoring.protocols import PROTOCOLS
from amodalbench.settings import Shapes
from amodalbench.store.overrides import flat
from amodalbench.store.record import About
from amodalbench.store.request import Request
from amodalbench.tasks.adapter import Adapter, WeightsFrom
from amodalbench.tasks.kinds import find_adapter


@dataclass(frozen=True, eq=False)
class Plan(Keyed):
    request: Request
    task: Task | None  # None only for a predictions file, whose content then tells
    truth: Split
    prediction: Prediction | GivenFile
    route: str
    method: type[Method] | None
    fingerprints: dict[str, str]  # of each split and file that it reads, by name
    train: Split | None = None
    unread: frozenset[str] = frozenset()  # the keys of `request.shared` that do not apply to it

    @cached_property
    def covers(self) -> dict[str, Any]:
        protocol = PROTOCOLS[self.request.protocol]
        rule = {"task": self.task, "protocol": protocol.name, "protocol version": protocol.version}
        return {"predictions": self.prediction, "truth": self.truth, **rule}

    @property
    def applied_request(self) -> Request:
        """Return the request, with those of its table's settings that it reads among its own."""
        request = self.request
        if request.shared_train and not self.train:
            request = replace(request, train=None, train_images=None)
        read = {key: value for key, value in flat(request.shared).items() if key not in self.unread}
        return replace(request, overrides={**request.overrides, **read}, shared={}, shared_train=False)

    @property
    def trainings(self) -> list[Training]:
        return list({step.key: step for step in self.steps() if isinstance(step, Training)}.values())

    @property
    def trains_on_test(self) -> bool:
        return self.train is not None and is_one_split(self.train.source, self.truth.source)

    @property
    def about(self) -> About:
        if not self.method or not isinstance(self.prediction, Prediction):
            return About(self.request.method, self.route)
        info = self.method.info
        small = any(_is_shrunken(step, self.request) for step in self.trainings)
        inputs = self.prediction.inputs()
        return About(info.title, self.route, inputs, info.reconstruction, trained_on(self), small)


def _is_shrunken(step: Training, request: Request) -> bool:
    """Whether the tier's settings build another network than the method's `paper` settings do."""
    method, task, dataset = step.adapter.method, step.adapter.task, split_of(step).source.name
    try:
        here, paper = (resolve(method, task, tier, dataset, {}) for tier in (request.tier, "paper"))
    except BadInput:  # an option has no default, so the user decides the size
        return False
    used, published = (flat(msgspec.to_builtins(each.settings)) for each in (here, paper))
    network = [key for key in step.settings if within(key, ("model", "backbone", "detector"))]
    return any(published.get(key) not in (used.get(key), step.settings[key]) for key in network)


def make_plan(
    request: Request, fingerprints: Mapping[str, str] | None = None, root: Path | None = None
) -> Plan:
    """With `fingerprints`, which stand in for absent files, the plan is only for looking records up.

    With `root`, the method's own steps write there. The modal detector that methods share never does.
    """
    if request.protocol not in PROTOCOLS:
        raise BadInput(f"unknown protocol {request.protocol!r}; choose from {', '.join(PROTOCOLS)}")
    return _Planner(request, fingerprints, root or work_dir()).plan()


def plan_model(request: Request, task: Task) -> tuple[Adapter, Training | GivenFile | None]:
    """Plan a model for use outside a run. `request.test` names its training set unless `train` does."""
    planner = _Planner(request, None, work_dir())
    model = planner.model(get_method(request.method), task)
    planner.refuse_unread()
    return model


class _Planner:
    def __init__(self, request: Request, known: Mapping[str, str] | None, root: Path) -> None:
        self.request, self.known, self.root = request, known or {}, root
        self.splits = Splits(request, known)
        self.train: Split | None = None
        self.own, self.shared = flat(request.overrides), flat(request.shared)
        self.read: set[str] = set()
        self.detects = request.task == "detection" and not request.detections  # a detector may train

    def plan(self) -> Plan:
        request, truth = self.request, self.splits.test()
        fingerprints = self.splits.fingerprints
        if request.predictions:
            given = GivenFile(Path(request.predictions))
            return Plan(
                request, request.task, truth, given, "file", None, fingerprints, None, frozenset(self.shared)
            )
        method = get_method(request.method)
        header = read_header(Path(request.weights)) if request.weights else None
        task = request.task or ("detection" if request.detections else header.task if header else method.task)
        if task not in PROTOCOLS[request.protocol].tasks:
            raise BadInput(f"the protocol {request.protocol!r} does not score {task}")
        if request.detections and task == "completion":
            raise BadInput("--detections is for the detection task")
        if task == "detection" and (request.detections or not find_adapter(method, task)):
            prediction, route = self._detection_by_completion(method)
        else:
            adapter, weights = self.model(method, task)
            prediction = self._prediction(adapter, weights, self.splits.test(adapter.inputs))
            route = adapter.route
        self.refuse_unread()
        unread = frozenset(self.shared.keys() - self.read)
        return Plan(request, task, truth, prediction, route, method, fingerprints, self.train, unread)

    def _detection_by_completion(self, method: type[Method]) -> tuple[Prediction, str]:
        """`route` picks the way, and `base.*` configures the detector that it leans on."""
        adapter, weights = self.model(method, "completion")
        if self.request.detections:
            found = DetectedObjects(
                self.splits.test(adapter.inputs), GivenFile(Path(self.request.detections))
            )
            return self._prediction(adapter, weights, found, CompletedDetections), ROUTES[0]
        if (route := self._setting("route", ROUTES[0])) not in ROUTES:
            raise BadInput(f"route={route!r}; choose from {', '.join(ROUTES)}")
        base = get_method(self._setting("base.method", tier_config(self.request.tier)["base"]["method"]))
        if not find_adapter(base, "detection"):
            raise BadInput(
                f"base.method must be a mask head or a whole detector, and {base.info.name} is neither"
            )
        if route == "pseudo-labels":
            completions = self._prediction(adapter, weights, self._training_split(adapter))
            detector, untuned = self._adapters(base, "detection", "base.")
            data = PseudoLabelled(self._training_split(detector), completions)
            training = self._training(untuned, data)
            return self._prediction(detector, training, self.splits.test(detector.inputs)), route
        detector, untuned = self._adapters(base, "detection", "base.", {"detector.labels": "visible"})
        training = self._training(untuned, self._training_split(detector), work_dir())
        modal = self._prediction(detector, training, self.splits.test(detector.inputs), root=work_dir())
        found = DetectedObjects(self.splits.test(adapter.inputs), modal)
        return self._prediction(adapter, weights, found, CompletedDetections), route

    def model(self, method: type[Method], task: Task) -> tuple[Adapter, Training | GivenFile | None]:
        if not self.request.weights:
            adapter, untuned = self._adapters(method, task)
            # Rules ignore --train. Frozen pretrained models refuse it, or they would look trained on it.
            named = self.request.train and not self.request.shared_train
            if named and adapter.pretrained and not adapter.trained and not self.detects:
                raise BadInput(
                    f"with these settings {adapter.name} stays as pretrained, so it never reads --train"
                )
            if not adapter.trained:
                return adapter, None
            return adapter, self._training(untuned, self._training_split(adapter))
        path = Path(self.request.weights)
        if (header := read_header(path)) and (header.method, header.task) != (method.info.name, task):
            raise BadInput(
                f"{path} holds {header.method} for {header.task}, not {method.info.name} for {task}"
            )
        if header:
            adapter, _ = self._adapters(method, task, stored=header.settings, weights_from="our file")
        else:
            needed = adapter_type(method, task).foreign_settings(method, path)
            adapter, _ = self._adapters(method, task, needed=needed, weights_from="foreign file")
        if not adapter.trained and not adapter.pretrained:
            raise BadInput(f"{adapter.name} has no weights, so it can't use {path}")
        return adapter, GivenFile(path)

    def _adapters(
        self,
        method: type[Method],
        task: Task,
        prefix: str = "",
        needed: Mapping[str, Any] | None = None,
        stored: Mapping[str, Any] | None = None,
        weights_from: WeightsFrom = "run",
    ) -> tuple[Adapter, Adapter]:
        """Return the test and the training adapter. Test-time settings reach only the first."""
        fields = fields_of(adapter_type(method, task), method)
        dataset = Source.parse(self.request.train or self.request.test).name

        def resolved(changes: Mapping[str, Any]) -> Adapter:
            changes = {**(needed or {}), **changes}
            if stored is not None:
                adapter = resolve_stored(method, task, stored, changes)
            else:
                adapter = resolve(method, task, self.request.tier, dataset, changes)
            return dataclasses.replace(adapter, weights_from=weights_from)

        def under_prefix(settings: Mapping[str, Any]) -> dict[str, Any]:
            mine = {key.removeprefix(prefix): it for key, it in settings.items() if key.startswith(prefix)}
            return {key: it for key, it in mine.items() if not within(key, ("base", "route", "method"))}

        shared = {key: it for key, it in under_prefix(self.shared).items() if within(key, fields)}
        changes = {**under_prefix(self.own), **shared}
        unused = resolved(changes).unused_settings()
        if prefix and needed:  # the route decides these, such as a modal detector's labels
            unused |= set(needed)
        changes = {key: value for key, value in changes.items() if not within(key, unused)}
        self.read |= {prefix + key for key in changes}
        at_test = [key for key, field in fields.items() if field.shapes == Shapes.PREDICTION]
        return resolved(changes), resolved({k: v for k, v in changes.items() if not within(k, at_test)})

    def _setting(self, key: str, default: str) -> Any:
        self.read.add(key)
        return self.shared.get(key, self.own.get(key, default))

    def refuse_unread(self) -> None:
        request = self.request
        if unread := [key for key in self.own if key not in self.read]:
            how = " with --weights" if request.weights else " with --detections" if request.detections else ""
            raise BadInput(
                f"this run of {request.method}{how} never reads {unread[0]}, so setting it changes nothing"
            )

    def _training_split(self, adapter: Adapter) -> Split:
        self.train = self.splits.train(adapter.inputs)
        return self.train

    def _training(self, adapter: Adapter, data: Data, root: Path | None = None) -> Training:
        settings = self._values(adapter, [Shapes.TRAINING])
        return Training(adapter, settings, data, self.request.seed, root=root or self.root)

    def _prediction(
        self,
        adapter: Adapter,
        weights: Training | GivenFile | None,
        data: Data,
        kind: type[Prediction] = Prediction,
        root: Path | None = None,
    ) -> Prediction:
        shaping = [Shapes.PREDICTION]
        if not isinstance(weights, Training):  # no training's key covers the others
            shaping.append(Shapes.TRAINING)
        return kind(adapter, self._values(adapter, shaping), data, weights, root=root or self.root)

    def _values(self, adapter: Adapter, shaping: list[Shapes]) -> dict[str, Any]:
        values = {key: self._content(value) for key, value in values_of(adapter, shaping).items()}
        if pretrained := adapter.pretrained:
            source = pretrained.source
            content = content_digest(source) if isinstance(source, Path) else self._content(source)
            values["pretrained weights"] = [content, pretrained.revision, pretrained.sha256]
        return values

    def _content(self, value: Any) -> Any:
        """A setting that names a file stands for what the file holds."""
        if isinstance(value, list):
            return [self._content(each) for each in value]
        if isinstance(value, dict):
            return {key: self._content(each) for key, each in value.items()}
        if not isinstance(value, str) or not ({"/", "."} & set(value)):  # a word such as `crop` names none
            return value
        file = local_file(value)
        if digest := content_digest(file) if file else self.known.get(value):
            self.splits.fingerprints[value] = digest
        return digest or value
