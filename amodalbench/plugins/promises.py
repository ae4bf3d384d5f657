"""Marks by which an overriding step lets the harness take a faster way. An override never inherits one."""

from collections.abc import Callable
from typing import Any, TypeVar

Step = TypeVar("Step", bound=Callable[..., Any])


def batched(step: Step) -> Step:
    """For `infer` and `paste`: it serves any B, and relies on nothing that another step left on `self`."""
    return _mark(step, "batched")


def flippable(step: Step) -> Step:
    """For `prepare` and `training_pair`: its result may be mirrored in place of its input.

    Every array that it adds or changes is then a picture, with three or more axes of which x is the last,
    or has fewer axes and is the same in a mirror.
    """
    return _mark(step, "flippable")


def _mark(step: Step, promise: str) -> Step:
    step.promise = promise  # type: ignore[attr-defined]
    return step


def promised(method: object, promise: str, *steps: str) -> bool:
    """Whether every definition of these steps makes the promise, since each may call the one it replaces."""
    defined = [vars(owner)[step] for owner in owners(method) for step in steps if step in vars(owner)]
    return all(getattr(each, "promise", None) == promise for each in defined)


def owners(method: object) -> tuple[object, ...]:
    """Where a class's or an instance's steps may be defined, nearest first."""
    return method.__mro__ if isinstance(method, type) else (method, *type(method).__mro__)
