"""Resolve a run's settings: the tier's, then the method's, then the user's.

A method's config has the sections `all`, `smoke`, `mini` and `paper`. In each, and in a tier's file, plain
keys apply to both tasks and `completion` or `detection` to one. Either level may narrow further, with
`datasets: {NAME: ...}` for a training set and `heads` for mask heads. A last section, `tuning`, applies
when pretrained weights are trained further. `parts` names the options that `--weights` can fill, each with
the name of a tensor by which such a file is known.
"""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin, get_type_hints

import msgspec

from amodalbench.errors import BadInput
from amodalbench.files import configs_dir, read_yaml
from amodalbench.plugins.info import Method, Task
from amodalbench.settings import Added, Section, Shapes
from amodalbench.store.request import TIERS, flat, merge, nested
from amodalbench.tasks.adapter import Adapter
from amodalbench.tasks.completion.adapters import HeadOnCropsAdapter, NetworkAdapter, RuleAdapter
from amodalbench.tasks.detection.adapters import HeadInDetectorAdapter, WholeDetectorAdapter

# A new kind of method takes one adapter, and its name here.
ADAPTERS: tuple[type[Adapter], ...] = (
    RuleAdapter,
    NetworkAdapter,
    HeadOnCropsAdapter,
    HeadInDetectorAdapter,
    WholeDetectorAdapter,
)
_NARROWING = {*get_args(Task), "datasets", "base", *(each.config_group for each in ADAPTERS)}
# Constructor arguments that the harness fills in.
CONTEXT = ("num_classes", "crop", "backbone", "in_channels", "roi_size")
_cache: Callable[..., Any] = cache  # mypy refuses classes as the arguments of a cached function


def find_adapter(method: type[Method], task: Task) -> type[Adapter] | None:
    """Return None if the method can't do the task by itself."""
    return next((each for each in ADAPTERS if each.task == task and issubclass(method, each.kind)), None)


def adapter_type(method: type[Method], task: Task) -> type[Adapter]:
    if adapter := find_adapter(method, task):
        return adapter
    raise BadInput(f"{method.info.name} is made for {method.task}, and can't do {task}")


def resolve(
    method: type[Method], task: Task, tier: str, dataset: str, overrides: Mapping[str, Any]
) -> Adapter:
    """Return the method with its settings. `dataset` names the training set; `overrides` has dotted keys."""
    kind, config = adapter_type(method, task), config_of(method)
    if unknown := set(config) - {"all", "tuning", "parts", *TIERS}:
        advice = "use all, a tier, tuning or parts"
        raise BadInput(f"{method.info.name}'s config has the sections {sorted(unknown)}; {advice}")
    # A tier's file speaks to every kind of method, and each takes the sections that it has.
    shared = merge(*_layers(tier_config(tier), kind, dataset))
    taken = {key: value for key, value in shared.items() if key in kind.Settings.__struct_fields__}
    own = [layer for name in ("all", tier) for layer in _layers(config.get(name) or {}, kind, dataset)]
    adapter = _convert(kind, method, [taken, *own], overrides)
    if "tuning" in config and adapter.pretrained and adapter.trained:
        return _convert(kind, method, [taken, *own, *_layers(config["tuning"], kind, dataset)], overrides)
    return adapter


def resolve_stored(
    method: type[Method], task: Task, stored: Mapping[str, Any], overrides: Mapping[str, Any]
) -> Adapter:
    """Resolve the settings in a weights file. One that the file predates gets its earlier value."""
    kind = adapter_type(method, task)
    earlier = [nested(key, value) for key, value in _earlier_values(kind, method).items()]
    return _convert(kind, method, [*earlier, stored], overrides)


def config_of(method: type[Method]) -> Mapping[str, Any]:
    config = method.info.config
    return read_yaml(config) if isinstance(config, Path) else config


def tier_config(tier: str) -> dict[str, Any]:
    shared, detection = (read_yaml(configs_dir() / name / f"{tier}.yaml") for name in ("tiers", "detection"))
    return {**shared, "detection": detection}


def _layers(section: Mapping[str, Any], kind: type[Adapter], dataset: str) -> Iterable[Mapping[str, Any]]:
    yield {key: value for key, value in section.items() if key not in _NARROWING}
    for_dataset = section.get("datasets", {}).get(dataset)
    for each in filter(None, [section.get(kind.config_group or ""), for_dataset, section.get(kind.task)]):
        yield from _layers(each, kind, dataset)


def _convert(
    kind: type[Adapter], method: type[Method], layers: list[Any], overrides: Mapping[str, Any]
) -> Adapter:
    values = merge(*layers, *(nested(key, value) for key, value in overrides.items()))
    try:
        # Not strict, because YAML reads 1e-3 as text.
        settings: Any = msgspec.convert(values, kind.Settings, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"settings of {method.info.name} for {kind.task}: {error}") from error
    return kind(method, msgspec.structs.replace(settings, model=_options(method, settings.model)))


def _options(method: type[Method], given: Mapping[str, Any]) -> dict[str, Any]:
    """Fill in each option's default, so that spelling out a default doesn't make another run."""
    name, known = method.info.name, _options_of(method)
    if unknown := sorted(set(given) - set(known)):
        raise BadInput(f"{name} has no option model.{unknown[0]}; it has: {', '.join(known) or 'none'}")
    options = {}
    for key, (hint, default) in known.items():
        value = given.get(key, default)
        if value is inspect.Parameter.empty:
            raise BadInput(f"{name} needs the option model.{key}, which has no default")
        try:
            options[key] = msgspec.convert(value, hint, strict=False)
            msgspec.json.encode(options[key])
        except (msgspec.ValidationError, TypeError) as error:
            raise BadInput(f"option model.{key}={value!r} of {name}: {error}") from error
    return options


class Field(NamedTuple):
    shapes: Shapes
    added: Added | None


@_cache
def _options_of(method: type[Method]) -> dict[str, tuple[Any, Any]]:
    """Return the type and the default of each of a method's own options."""
    hints = get_type_hints(method.__init__, include_extras=True)
    return {
        name: (hints.get(name, Any), parameter.default)
        for name, parameter in inspect.signature(method).parameters.items()
        if name not in CONTEXT and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


@_cache
def fields_of(kind: type[Adapter], method: type[Method]) -> dict[str, Field]:
    hints = {key: hint for key, hint in _hints(kind.Settings) if key != "model"}
    hints |= {f"model.{name}": hint for name, (hint, _) in _options_of(method).items()}
    fields = {}
    for key, hint in hints.items():
        marks = list(_marks(hint))
        shapes = next((mark for mark in marks if isinstance(mark, Shapes)), Shapes.TRAINING)
        fields[key] = Field(shapes, next((mark for mark in marks if isinstance(mark, Added)), None))
    return fields


def used_values(adapter: Adapter) -> dict[str, Any]:
    """Return each setting that the run reads, by its dotted key."""
    values, unused = flat(_plain(adapter.settings)), adapter.unused_settings()
    return {key: values[key] for key in fields_of(type(adapter), adapter.method) if not within(key, unused)}


def values_of(adapter: Adapter, shaping: Collection[Shapes]) -> dict[str, Any]:
    """Return the run's settings that shape one of these, less later ones that still have their old value."""
    fields, earlier = fields_of(type(adapter), adapter.method), _earlier_values(type(adapter), adapter.method)
    values = {key: value for key, value in used_values(adapter).items() if fields[key].shapes in shaping}
    return {key: value for key, value in values.items() if key not in earlier or value != earlier[key]}


def _earlier_values(kind: type[Adapter], method: type[Method]) -> dict[str, Any]:
    """Return the value that each later setting had, in effect, before it existed."""
    fields = fields_of(kind, method).items()
    return {key: _plain(it.added.before) for key, it in fields if it.added and it.shapes != Shapes.NOTHING}


def within(key: str, sections: Collection[str]) -> bool:
    return any(key == each or key.startswith(f"{each}.") for each in sections)


def _plain(value: Any) -> Any:
    """Return the value as it would be read back from a record."""
    return msgspec.json.decode(msgspec.json.encode(value, order="deterministic"))


def _hints(section: type[Section], above: str = "") -> Iterator[tuple[str, Any]]:
    for name, hint in get_type_hints(section, include_extras=True).items():
        if name in section.__struct_fields__:
            deeper = isinstance(hint, type) and issubclass(hint, Section)
            yield from _hints(hint, f"{above}{name}.") if deeper else [(above + name, hint)]


def _marks(hint: Any) -> Iterator[Any]:
    if get_origin(hint) is Annotated:
        yield from hint.__metadata__
    elif get_origin(hint) in (Union, UnionType):
        for each in get_args(hint):
            yield from _marks(each)
