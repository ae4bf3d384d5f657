"""The stored results, and finding them. It imports no torch and no plugin."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


class _Callable(ModuleType):
    """Importing this package binds its name in `amodalbench`, where users call the function of that name."""

    def __call__(self, **options: Any) -> Any:
        return import_module("amodalbench.api").records(**options)


sys.modules[__name__].__class__ = _Callable
