"""Handle settings as users write them: with dotted keys, nested, or both."""

from collections.abc import Iterator, Mapping
from typing import Any


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win, key by key at any depth."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged[key] = merge(merged[key], value) if both else value
            if key == "steps" and "epochs" not in layer and "epochs" in merged:
                merged["epochs"] = None  # or a tier's epochs would silently win over these steps
    return merged


def nested(key: str, value: Any) -> dict[str, Any]:
    first, _, rest = key.partition(".")
    return {first: nested(rest, value) if rest else value}


def flat(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Put each section's fields under dotted keys of their own. An option's value stays whole."""
    flattened: dict[str, Any] = {}
    for key, value in settings.items():
        is_section = isinstance(value, Mapping) and "." not in key.removeprefix("base.")
        flattened |= flat({f"{key}.{name}": it for name, it in value.items()}) if is_section else {key: value}
    return flattened


def set_by_both(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    """Return the dotted keys of `first` that `second` changes too, however each spells them."""

    def path(key: str) -> str:  # epochs and steps replace each other
        return f"{key}.".replace(".epochs.", ".steps.")

    others = [path(key) for key in _leaves(second)]
    return [
        key
        for key in _leaves(first)
        if any(other.startswith(path(key)) or path(key).startswith(other) for other in others)
    ]


def _leaves(settings: Mapping[str, Any], above: str = "") -> Iterator[str]:
    for key, value in settings.items():
        yield from _leaves(value, f"{above}{key}.") if isinstance(value, Mapping) else [f"{above}{key}"]
