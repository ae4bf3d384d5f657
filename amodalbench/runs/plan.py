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
from amodalbench.files import content_digest, work_dir
from amodalbench.nn.pretrained import local_file, read_weights
from amodalbench.plugins.info import Method, Task
from amodalbench.plugins.registry import get_method
from amodalbench.runs import resolve, steps
from amodalbench.runs.resolve import find_adapter, within
from amodalbench.runs.splits import Splits, is_one_split, trained_on
from amodalbench.runs.steps import Data, GivenFile, Keyed, Prediction, Split, Training
from amodalbench.runs.weights import read_header
from amodalbench.scoring.protocols import PROTOCOLS, find_protocol
from amodalbench.settings import Shapes
from amodalbench.store.record import About
from amodalbench.store.request import Request, flat
from amodalbench.tasks.adapter import Adapter, WeightsFrom

ROUTES = ("modal-detector", "pseudo-labels")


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
        return [step for step in self.steps() if isinstance(step, Training)]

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
    """Say whether the tier's settings build another network than the method's `paper` settings do."""
    method, task, dataset = step.adapter.method, step.adapter.task, step.split.source.name
    try:
        here, paper = (resolve.resolve(method, task, tier, dataset, {}) for tier in (request.tier, "paper"))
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
    find_protocol(request.protocol)
    return _Planner(_weights_as_part(request), fingerprints, root or work_dir()).plan()


def _weights_as_part(request: Request) -> Request:
    """Weights that are only a part of the model fill that part's option, and the rest of it trains."""
    parts = resolve.config_of(get_method(request.method)).get("parts", {}) if request.weights else {}
    for option, tensor in parts.items():
        if tensor in read_weights(str(request.weights)):
            return replace(request, weights=None, overrides={**request.overrides, option: request.weights})
    return request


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

    def plan(self) -> Plan:
        request, truth = self.request, self.splits.test()
        fingerprints = self.splits.fingerprints
        if request.predictions:
            given, unread = GivenFile(Path(request.predictions)), frozenset(self.shared)
            return Plan(request, request.task, truth, given, "file", None, fingerprints, None, unread)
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
        if given := self.request.detections:
            found = steps.DetectedObjects(self.splits.test(adapter.inputs), GivenFile(Path(given)))
            return self._prediction(adapter, weights, found), ROUTES[0]
        if (route := self._setting("route", ROUTES[0])) not in ROUTES:
            raise BadInput(f"route={route!r}; choose from {', '.join(ROUTES)}")
        usual = resolve.tier_config(self.request.tier)["base"]["method"]
        base = get_method(self._setting("base.method", usual))
        if not find_adapter(base, "detection"):
            raise BadInput(f"base.method={base.info.name} is neither a mask head nor a whole detector")
        if route == "pseudo-labels":
            completions = self._prediction(adapter, weights, self._training_split(adapter))
            detector, untuned = self._adapters(base, "detection", "base.")
            data = steps.PseudoLabelled(self._training_split(detector), completions)
            training = self._training(untuned, data)
            return self._prediction(detector, training, self.splits.test(detector.inputs)), route
        detector, untuned = self._adapters(base, "detection", "base.", {"detector.labels": "visible"})
        training = self._training(untuned, self._training_split(detector), work_dir())
        modal = self._prediction(detector, training, self.splits.test(detector.inputs), root=work_dir())
        found = steps.DetectedObjects(self.splits.test(adapter.inputs), modal)
        return self._prediction(adapter, weights, found), route

    def model(self, method: type[Method], task: Task) -> tuple[Adapter, Training | GivenFile | None]:
        request, name = self.request, method.info.name
        if not request.weights:
            adapter, untuned = self._adapters(method, task)
            # Rules ignore --train. Frozen pretrained models refuse it, or they would look trained on it.
            named = request.train and not request.shared_train
            detector_trains = request.task == "detection" and not request.detections
            if named and adapter.pretrained and not adapter.trained and not detector_trains:
                raise BadInput(f"{adapter.name} stays as pretrained here, so it never reads --train")
            if not adapter.trained:
                return adapter, None
            return adapter, self._training(untuned, self._training_split(adapter))
        path = Path(request.weights)
        if (header := read_header(path)) and (header.method, header.task) != (name, task):
            raise BadInput(f"{path} holds {header.method} for {header.task}, not {name} for {task}")
        if header:
            adapter, _ = self._adapters(method, task, stored=header.settings, weights_from="our file")
        else:
            needed = resolve.adapter_type(method, task).foreign_settings(method, path)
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
        fields = resolve.fields_of(resolve.adapter_type(method, task), method)
        dataset = Source.parse(self.request.train or self.request.test).name

        def resolved(changes: Mapping[str, Any]) -> Adapter:
            changes = {**(needed or {}), **changes}
            if stored is not None:
                adapter = resolve.resolve_stored(method, task, stored, changes)
            else:
                adapter = resolve.resolve(method, task, self.request.tier, dataset, changes)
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
            raise BadInput(f"this run of {request.method}{how} never reads {unread[0]}, so don't set it")

    def _training_split(self, adapter: Adapter) -> Split:
        self.train = self.splits.train(adapter.inputs)
        return self.train

    def _training(self, adapter: Adapter, data: Data, root: Path | None = None) -> Training:
        settings = self._values(adapter, [Shapes.TRAINING])
        return Training(adapter, settings, data, self.request.seed, root=root or self.root)

    def _prediction(
        self, adapter: Adapter, weights: Training | GivenFile | None, data: Data, root: Path | None = None
    ) -> Prediction:
        # Without a training, no other key covers the settings that shape the model.
        shaping = [Shapes.PREDICTION] + ([] if isinstance(weights, Training) else [Shapes.TRAINING])
        return Prediction(adapter, self._values(adapter, shaping), data, weights, root=root or self.root)

    def _values(self, adapter: Adapter, shaping: list[Shapes]) -> dict[str, Any]:
        values = {key: self._content(value) for key, value in resolve.values_of(adapter, shaping).items()}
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
