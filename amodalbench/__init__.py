"""One benchmark for image and video amodal segmentation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from amodalbench.errors import BadInput

if TYPE_CHECKING:
    from amodalbench.api import compare, evaluate, load, objects, occlusion_order, records, run, table

__all__ = ["BadInput", "compare", "evaluate", "load", "objects", "occlusion_order", "records", "run", "table"]


def __getattr__(name: str) -> Any:
    # On demand, since every submodule's import passes through here.
    if name in __all__:
        return getattr(import_module("amodalbench.api"), name)
    raise AttributeError(f"module 'amodalbench' has no attribute {name!r}")
