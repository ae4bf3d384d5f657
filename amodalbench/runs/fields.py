"""Each setting by its dotted key: what it shapes, and whether it came later."""

import inspect
from collections.abc import Callable, Collection, Iterator
from functools import cache
from types import UnionType
from typing import Annotated, Any, NamedTuple, TypeVar, Union, cast, get_args, get_origin, get_type_hints

import msgspec

from amodalbench.plugins.info import Method
from amodalbench.settings import Added, Section, Shapes
from amodalbench.tasks.adapter import Adapter

# Constructor arguments that the harness fills in.
CONTEXT = ("num_classes", "crop", "backbone", "in_channels", "roi_size")
NO_DEFAULT = inspect.Parameter.empty


Function = TypeVar("Function", bound=Callable[..., Any])


def by_class(function: Function) -> Function:
    """Apply `functools.cache`, which mypy refuses for arguments that are classes."""
    return cast(Function, cache(function))


class Field(NamedTuple):
    shapes: Shapes
    added: Added | None


@by_class
def options_of(method: type[Method]) -> dict[str, tuple[Any, Any]]:
    """Return the type and the default of each of a method's own options."""
    hints = get_type_hints(method.__init__, include_extras=True)
    return {
        name: (hints.get(name, Any), parameter.default)
        for name, parameter in inspect.signature(method).parameters.items()
        if name not in CONTEXT and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


@by_class
def fields_of(kind: type[Adapter], method: type[Method]) -> dict[str, Field]:
    hints = {key: hint for key, hint in _hints(kind.Settings) if key != "model"}
    hints |= {f"model.{name}": hint for name, (hint, _) in options_of(method).items()}
    fields = {}
    for key, hint in hints.items():
        marks = list(_marks(hint))
        shapes = next((mark for mark in marks if isinstance(mark, Shapes)), Shapes.TRAINING)
        fields[key] = Field(shapes, next((mark for mark in marks if isinstance(mark, Added)), None))
    return fields


def earlier_values(kind: type[Adapter], method: type[Method]) -> dict[str, Any]:
    """Return the value that each later setting had, in effect, before it existed."""
    fields = fields_of(kind, method).items()
    return {key: it.added.before for key, it in fields if it.added and it.shapes != Shapes.NOTHING}


def values_of(adapter: Adapter, shaping: Collection[Shapes]) -> dict[str, Any]:
    """Return the run's settings that shape one of these, less later ones that still have their old value."""
    unused = adapter.unused_settings()
    settings, values = msgspec.to_builtins(adapter.settings), {}
    for key, field in fields_of(type(adapter), adapter.method).items():
        value = settings
        for part in key.split("."):
            value = value[part]
        as_before = field.added and plain(value) == plain(field.added.before)
        if field.shapes in shaping and not within(key, unused) and not as_before:
            values[key] = plain(value)
    return values


def within(key: str, sections: Collection[str]) -> bool:
    return any(key == each or key.startswith(f"{each}.") for each in sections)


def plain(value: Any) -> Any:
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
