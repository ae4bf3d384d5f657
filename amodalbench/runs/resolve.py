"""Resolve a run's settings: the tier's, then the method's, then the user's.

A method's config has the sections `all`, `smoke`, `mini` and `paper`. In each, and in a tier's file, plain
keys apply to both tasks and `completion` or `detection` to one. Either level may narrow further, with
`datasets: {NAME: ...}` for a training set and `heads` for mask heads.
"""

import inspect
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_type_hints

import msgspec

from amodalbench.errors import BadInput
from amodalbench.files import configs_dir, read_yaml
from amodalbench.plugins.head import MaskHead
from amodalbench.plugins.info import Method, Task
from amodalbench.records.overrides import merge, nested
from amodalbench.records.request import TIERS
from amodalbench.settings import Backbone, Crop, Schedule, Section
from amodalbench.tasks.completion.model import Post
from amodalbench.tasks.detection.detector import Detector

# Constructor arguments that the harness fills in.
CONTEXT = ("num_classes", "crop", "backbone", "in_channels", "roi_size")
Route = Literal["modal-detector", "pseudo-labels"]


class CompletionSettings(Section, frozen=True, kw_only=True):
    model: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies empty defaults
    crop: Crop = Crop()
    backbone: Backbone = Backbone()
    train: Schedule = Schedule()
    prior: Schedule = Schedule()
    post: Post = "none"


class DetectionSettings(Section, frozen=True, kw_only=True):
    model: dict[str, Any] = {}  # noqa: RUF012
    detector: Detector = Detector()
    train: Schedule = Schedule()
    prior: Schedule = Schedule()


Settings = CompletionSettings | DetectionSettings
SETTINGS: dict[str, type[Settings]] = {"completion": CompletionSettings, "detection": DetectionSettings}


def resolve(
    method: type[Method], task: Task, tier: str, dataset: str, overrides: Mapping[str, Any]
) -> Settings:
    """`dataset` is the training set's name; `overrides` has dotted keys."""
    config = method.info.config
    config = read_yaml(config) if isinstance(config, Path) else config
    if unknown := set(config) - {"all", *TIERS}:
        raise BadInput(f"{method.info.name}'s config has the sections {sorted(unknown)}; use all or a tier")
    head = issubclass(method, MaskHead)
    sections = (tier_config(tier), config.get("all"), config.get(tier))
    layers = [layer for section in sections for layer in _layers(section or {}, task, dataset, head)]
    return convert(method, task, merge(*layers, *(nested(key, value) for key, value in overrides.items())))


def convert(method: type[Method], task: Task, values: Mapping[str, Any]) -> Settings:
    try:
        # Not strict, because YAML reads 1e-3 as text.
        settings = msgspec.convert(values, SETTINGS[task], strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"settings of {method.info.name} for {task}: {error}") from error
    return msgspec.structs.replace(settings, model=_options(method, settings.model))


def tier_config(tier: str) -> dict[str, Any]:
    folder = configs_dir()
    return {
        **read_yaml(folder / "tiers" / f"{tier}.yaml"),
        "detection": read_yaml(folder / "detection" / f"{tier}.yaml"),
    }


def _layers(section: Mapping[str, Any], task: Task, dataset: str, head: bool) -> Iterable[Mapping[str, Any]]:
    yield {
        key: value
        for key, value in section.items()
        if key not in (*get_args(Task), "datasets", "heads", "base")
    }
    narrower = [
        section.get("heads") if head else None,
        section.get("datasets", {}).get(dataset),
        section.get(task),
    ]
    for each in filter(None, narrower):
        yield from _layers(each, task, dataset, head)


def _options(method: type[Method], given: Mapping[str, Any]) -> dict[str, Any]:
    """Every option with its default filled in, so that spelling out a default doesn't make another run."""
    name = method.info.name
    parameters = {
        key: parameter
        for key, parameter in inspect.signature(method).parameters.items()
        if key not in CONTEXT and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    if unknown := sorted(set(given) - set(parameters)):
        raise BadInput(f"{name} has no option model.{unknown[0]}; it has: {', '.join(parameters) or 'none'}")
    hints = get_type_hints(method.__init__)
    options = {}
    for key, parameter in parameters.items():
        value = given.get(key, parameter.default)
        if value is parameter.empty:
            raise BadInput(f"{name} needs the option model.{key}, which has no default")
        try:
            value = msgspec.convert(value, hints.get(key, Any), strict=False)
            msgspec.json.encode(value)
        except (msgspec.ValidationError, TypeError) as error:
            raise BadInput(f"option model.{key}={value!r} of {name}: {error}") from error
        options[key] = value
    return options
