"""Resolve a run's settings: the tier's, then the method's, then the user's.

A method's config has the sections `all`, `smoke`, `mini` and `paper`. In each, and in a tier's file, plain
keys apply to both tasks and `completion` or `detection` to one. Either level may narrow further, with
`datasets: {NAME: ...}` for a training set and `heads` for mask heads. A last section, `tuning`, applies
when pretrained weights are trained further.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

import msgspec

from amodalbench.errors import BadInput, WrongTask
from amodalbench.files import configs_dir, read_yaml
from amodalbench.plugins.info import Method, Task
from amodalbench.runs.fields import NO_DEFAULT, earlier_values, options_of
from amodalbench.store.overrides import merge, nested
from amodalbench.store.request import TIERS
from amodalbench.tasks.adapter import Adapter
from amodalbench.tasks.kinds import ADAPTERS, find_adapter

_NARROWING = {*get_args(Task), "datasets", "base", *(each.config_group for each in ADAPTERS)}


def adapter_type(method: type[Method], task: Task) -> type[Adapter]:
    if adapter := find_adapter(method, task):
        return adapter
    raise WrongTask(f"{method.info.name} is made for {method.task}, and can't do {task}")


def resolve(
    method: type[Method], task: Task, tier: str, dataset: str, overrides: Mapping[str, Any]
) -> Adapter:
    """Return the method with its settings. `dataset` names the training set; `overrides` has dotted keys."""
    kind, config = adapter_type(method, task), method.info.config
    config = read_yaml(config) if isinstance(config, Path) else config
    if unknown := set(config) - {"all", "tuning", *TIERS}:
        advice = "use all, a tier or tuning"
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
    earlier = [nested(key, value) for key, value in earlier_values(kind, method).items()]
    return _convert(kind, method, [*earlier, stored], overrides)


def tier_config(tier: str) -> dict[str, Any]:
    folder = configs_dir()
    return {
        **read_yaml(folder / "tiers" / f"{tier}.yaml"),
        "detection": read_yaml(folder / "detection" / f"{tier}.yaml"),
    }


def _layers(section: Mapping[str, Any], kind: type[Adapter], dataset: str) -> Iterable[Mapping[str, Any]]:
    yield {key: value for key, value in section.items() if key not in _NARROWING}
    narrower = [
        section.get(kind.config_group or ""),
        section.get("datasets", {}).get(dataset),
        section.get(kind.task),
    ]
    for each in filter(None, narrower):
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
    name, known = method.info.name, options_of(method)
    if unknown := sorted(set(given) - set(known)):
        raise BadInput(f"{name} has no option model.{unknown[0]}; it has: {', '.join(known) or 'none'}")
    options = {}
    for key, (hint, default) in known.items():
        value = given.get(key, default)
        if value is NO_DEFAULT:
            raise BadInput(f"{name} needs the option model.{key}, which has no default")
        try:
            options[key] = msgspec.convert(value, hint, strict=False)
            msgspec.json.encode(options[key])
        except (msgspec.ValidationError, TypeError) as error:
            raise BadInput(f"option model.{key}={value!r} of {name}: {error}") from error
    return options
