"""A request is what a user or a table asks to have measured. Its settings are dotted, nested, or both."""

import json
import shlex
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, get_args

import msgspec

from amodalbench.scoring import Task

Tier = Literal["smoke", "mini", "paper"]
TIERS: tuple[Tier, ...] = get_args(Tier)


class Request(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Datasets are written `NAME`, `NAME:SPLIT` or as a path."""

    method: str  # or, with `predictions`, just a label
    test: str
    tier: Tier
    task: Task | None = None  # None: the method's own
    train: str | None = None  # None: the training split of `test`
    shared_train: bool = False  # `train` is a whole table's, and applies only if the run trains
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0
    overrides: dict[str, Any] = {}
    shared: dict[str, Any] = {}  # a whole table's settings, which apply only where the run reads them
    protocol: str = "standard"
    images: str | None = None
    train_images: str | None = None
    weights: str | None = None  # skip training and use this file
    detections: str | None = None  # complete these instead of the shared modal detector's
    predictions: str | None = None  # only score this file

    def __str__(self) -> str:
        changes = [f"{key}={value}" for key, value in {**self.overrides, **self.shared}.items()]
        changes += [f"trained on {self.train}"] if self.train else []
        changes += [f"seed {self.seed}"] if self.seed else []
        return f"{self.method} on {self.test}" + (f" ({', '.join(changes)})" if changes else "")

    def command(self, *flags: str) -> str:
        """Return the shell command that runs it."""
        words = ["amodalbench", "run", self.method, self.test]
        defaults = {"tier": "mini", "seed": 0, "protocol": "standard"}
        for name in ("task", "train", "images", "train_images", "weights", "detections", *defaults):
            if (value := getattr(self, name)) != defaults.get(name):
                words += [f"--{name.replace('_', '-')}", str(value)]
        words += as_options("--set", {**self.overrides, **self.shared})
        return shlex.join([*words, *flags])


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


def as_options(option: str, settings: Mapping[str, Any]) -> list[str]:
    pairs = (f"{key}={json.dumps(value, default=str)}" for key, value in settings.items())
    return [word for pair in pairs for word in (option, pair)]
