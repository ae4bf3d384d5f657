"""From a request to its chain of keyed steps. Planning reads no images and trains nothing."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import msgspec

from amodalbench import catalog
from amodalbench.catalog import Source
from amodalbench.data.folders import splits_of
from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput
from amodalbench.files import file_digest, key_of
from amodalbench.nn.pretrained import local_file
from amodalbench.plugins import MaskHead, Method
from amodalbench.plugins.info import Task
from amodalbench.plugins.registry import get_method
from amodalbench.records.overrides import merge, nested
from amodalbench.records.request import Request
from amodalbench.runs.prediction import GivenPredictions, Prediction
from amodalbench.runs.recipe import Recipe
from amodalbench.runs.resolve import DetectionSettings, Route, convert, resolve, tier_config
from amodalbench.runs.routes import CompletedDetections, DetectedObjects, PseudoLabelled
from amodalbench.runs.training import Data, GivenFile, Training
from amodalbench.runs.weights import read_header
from amodalbench.scoring.protocols import PROTOCOLS


@dataclass(frozen=True)
class Split:
    source: Source
    key: str

    @property
    def name(self) -> str:
        return str(self.source)

    @property
    def upstream(self) -> list[Training]:
        return []

    def load(self) -> Dataset:
        return catalog.load(self.source)

    def images(self) -> list[Path]:
        dataset = self.load()
        return [(dataset.root / frame.path).resolve() for frame in dataset.frames]


@dataclass(frozen=True)
class Plan:
    request: Request
    task: Task | None  # None only for a predictions file, whose content then tells
    truth: Split
    prediction: Prediction | GivenPredictions
    route: str  # direct, crops (a head doing completion), modal-detector, pseudo-labels or file
    method: type[Method] | None
    fingerprints: dict[str, str]  # of each split and pretrained file, by its name
    train: Split | None = None

    @property
    def key(self) -> str:
        protocol = self.request.protocol
        task = [self.task] if self.request.predictions else []  # any other prediction's key covers its task
        return key_of(self.prediction.key, self.truth.key, protocol, PROTOCOLS[protocol].version, *task)

    @property
    def trainings(self) -> list[Training]:
        return list(self.prediction.upstream)

    def trains_on_test(self) -> bool:
        """Whether the two splits are one, or a user's own files or folders give them an image in common."""
        if self.train is None:
            return False
        own = any(split.source.kind == "path" or split.source.images for split in (self.train, self.truth))
        return self.train.key == self.truth.key or (
            own and not set(self.truth.images()).isdisjoint(self.train.images())
        )


def make_plan(request: Request, fingerprints: Mapping[str, str] | None = None) -> Plan:
    """With `fingerprints`, which stand in for absent datasets, the plan is only for looking records up."""
    if request.protocol not in PROTOCOLS:
        raise BadInput(f"unknown protocol {request.protocol!r}; choose from {', '.join(PROTOCOLS)}")
    return _Planner(request, fingerprints).plan()


class _Planner:
    def __init__(self, request: Request, known: Mapping[str, str] | None) -> None:
        self.request, self.known = request, known
        self.fingerprints: dict[str, str] = {}
        self.test = self._split(_source(request.test, "test", request.tier, request.images))
        self.train: Split | None = None

    def plan(self) -> Plan:
        request = self.request
        if request.predictions:
            given = GivenPredictions(Path(request.predictions))
            return Plan(request, request.task, self.test, given, "file", None, self.fingerprints)
        method = get_method(request.method)
        header = read_header(Path(request.weights)) if request.weights else None
        task = request.task or ("detection" if request.detections else header.task if header else method.task)
        if task not in PROTOCOLS[request.protocol].tasks:
            raise BadInput(f"the protocol {request.protocol!r} does not score {task}")
        if request.detections and task == "completion":
            raise BadInput("--detections is for the detection task")
        if task == "detection" and (request.detections or not issubclass(method, MaskHead)):
            prediction, route = self._detection_by_completion(method)
        else:
            prediction = Prediction(*self._model(method, task, request.overrides), self.test)
            route = "direct" if task == method.task else "crops"
        return Plan(request, task, self.test, prediction, route, method, self.fingerprints, self.train)

    def _detection_by_completion(self, method: type[Method]) -> tuple[Prediction, str]:
        """`route` picks the way, and `base.*` configures the detector that it leans on."""
        own = dict(self.request.overrides)
        route = own.pop("route", "modal-detector")
        if route not in get_args(Route):
            raise BadInput(f"route={route!r}; choose from {', '.join(get_args(Route))}")
        base = {key.removeprefix("base."): own.pop(key) for key in list(own) if key.startswith("base.")}
        recipe, weights = self._model(method, "completion", own)
        if self.request.detections:
            if route != "modal-detector" or base:
                raise BadInput("--detections replaces the detector, so `route` and `base.*` don't apply")
            found = DetectedObjects(self.test, GivenPredictions(Path(self.request.detections)))
            return CompletedDetections(recipe, weights, found), route
        head = get_method(base.pop("method", tier_config(self.request.tier)["base"]["method"]))
        if not issubclass(head, MaskHead):
            raise BadInput(f"base.method must be a mask head, and {head.info.name} is not one")
        train = self._training_split()
        if route == "pseudo-labels":
            return self._detector(head, base, PseudoLabelled(Prediction(recipe, weights, train))), route
        modal = self._detector(head, {**base, "detector.labels": "visible"}, train)
        return CompletedDetections(recipe, weights, DetectedObjects(self.test, modal)), route

    def _detector(self, head: type[Method], overrides: Mapping[str, Any], data: Data) -> Prediction:
        recipe = self._recipe(head, "detection", overrides)
        return Prediction(recipe, Training(recipe, data, self.request.seed), self.test)

    def _model(
        self, method: type[Method], task: Task, overrides: Mapping[str, Any]
    ) -> tuple[Recipe, Training | GivenFile | None]:
        path = _path(self.request.weights)
        if path and (header := read_header(path)):
            if (header.method, header.task) != (method.info.name, task):
                raise BadInput(
                    f"{path} holds {header.method} for {header.task}, not {method.info.name} for {task}"
                )
            values = merge(header.settings, *(nested(key, value) for key, value in overrides.items()))
            return Recipe(method, convert(method, task, values)), GivenFile(path)
        recipe = self._recipe(method, task, overrides)
        if not recipe.has_weights:
            if path:
                raise BadInput(f"{recipe.name} has no weights, so it can't use {path}")
            return recipe, None
        return recipe, GivenFile(path) if path else Training(
            recipe, self._training_split(), self.request.seed
        )

    def _recipe(self, method: type[Method], task: Task, overrides: Mapping[str, Any]) -> Recipe:
        dataset = Source.parse(self.request.train or self.request.test).name
        settings = resolve(method, task, self.request.tier, dataset, overrides)
        start = (
            settings.detector.weights
            if isinstance(settings, DetectionSettings)
            else settings.backbone.pretrained
        )
        if start and (file := local_file(start)):
            self.fingerprints[start] = file_digest(file)
        elif start and self.known and start in self.known:
            self.fingerprints[start] = self.known[start]
        return Recipe(method, settings, self.fingerprints.get(start or ""))

    def _training_split(self) -> Split:
        self.train = self.train or self._split(self._training_source())
        return self.train

    def _training_source(self) -> Source:
        request, test = self.request, self.test.source
        if request.train:
            source = _source(request.train, "train", request.tier, request.train_images)
            if source.kind == test.kind == "path" and test.images and not _has_images(source):
                source = Source(source.name, source.split, source.tier, test.images)
            return source
        if test.kind == "path" and "train" not in splits_of(Path(test.name)):
            raise BadInput(
                f"{request.method} needs training data, and {test.name} is a single split. "
                "Add --train DATASET (a name such as orbit-simple, or a file) or --weights FILE."
            )
        return Source(test.name, "train", test.tier, _path(request.train_images) or test.images)

    def _split(self, source: Source) -> Split:
        name, known = str(source), self.known
        if (
            known is not None
            and (name in known or source.kind == "official")
            and not catalog.available(source)
        ):
            key = known.get(name, "absent")
        else:
            key = catalog.fingerprint(source)
        self.fingerprints[name] = key
        return Split(source, key)


def _source(text: str, split: str, tier: str, images: str | None) -> Source:
    source = Source.parse(text, split, tier, _path(images))
    path = Path(source.name)
    if source.kind == "path" and source.name != text and path.exists() and not splits_of(path):
        raise BadInput(f"{path} is a single split, so it has no {source.split!r}; name that split's own file")
    return source


def _has_images(source: Source) -> bool:
    """Whether they were named or lie beside the annotations. If not, the test set's folder holds both."""
    if source.images or not catalog.available(source):
        return bool(source.images)
    dataset = catalog.load(source)
    return any((dataset.root / frame.path).is_file() for frame in dataset.frames)


def _path(text: str | None) -> Path | None:
    return Path(text) if text else None


def settings_of(plan: Plan) -> dict[str, Any]:
    prediction = plan.prediction
    return msgspec.to_builtins(prediction.recipe.settings) if isinstance(prediction, Prediction) else {}
