"""A request is what a user or a table asks to have measured."""

import json
import shlex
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
        for key, value in {**self.overrides, **self.shared}.items():
            words += ["--set", f"{key}={json.dumps(value, default=str)}"]
        return shlex.join([*words, *flags])
