"""What planning last found in this work folder, for as long as no file that it rested on has been touched.

It spares `table` the import of torch. Only runs on generated sets are kept, since code alone decides those.
"""

import os
import site
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from amodalbench.files import configs_dir, key_of, work_dir, write_atomic
from amodalbench.store.record import Store, file_name
from amodalbench.store.request import Request
from amodalbench.tables.index import RunFacts, request_key

if TYPE_CHECKING:
    from amodalbench.runs.plan import Plan

Stamps = dict[str, int | None]  # by path: when it was last written, or None if it is absent


class Memo(msgspec.Struct):
    records: list[str]  # paths, by seed
    facts: RunFacts
    own: int
    stale: str
    surroundings: str
    method_files: Stamps


def _stamps(paths: Iterable[str | Path]) -> Stamps:
    return {str(path): Path(path).stat().st_mtime_ns if Path(path).exists() else None for path in paths}


# As this process loaded it. Installing a package touches the folder that it goes into.
_HARNESS = (
    _stamps(
        [
            *Path(__file__).parents[1].rglob("*.py"),
            *site.getsitepackages(),
            site.getusersitepackages(),
        ]
    ),
    os.environ.get("PYTHONPATH"),
)


def surroundings(request: Request, store: Store) -> str:
    """A digest of all but the method's own files."""
    records = (path for folder in store.folders for path in folder.glob(file_name(request, "*")))
    return key_of(_HARNESS, _stamps([*configs_dir().rglob("*.yaml"), *records]))


def recall(request: Request, store: Store) -> Memo | None:
    # A script can change a method that it has loaded, and then planning is cheap anyway.
    if "amodalbench.plugins.registry" in sys.modules:
        return None
    with suppress(OSError, msgspec.DecodeError):
        memo = msgspec.json.decode(_path(request, store).read_bytes(), type=Memo)
        if (memo.surroundings, memo.method_files) == (
            surroundings(request, store),
            _stamps(memo.method_files),
        ):
            return memo
    return None


def method_files(plan: "Plan") -> Stamps | None:
    """None if the plan rests on more than installed code: on data, weights or a class of some script."""
    from amodalbench.runs.code import code_stamps

    splits = [split for split in (plan.truth, plan.train) if split]
    names = tuple(
        split.name for split in splits if split.source.kind == "generated" and not split.source.images
    )
    if plan.request.weights or not plan.method or not all(it.startswith(names) for it in plan.fingerprints):
        return None
    stamps: Stamps = {}
    for adapter in (step.adapter for step in plan.steps()):
        method, info, pretrained = adapter.method, adapter.method.info, adapter.pretrained
        points = entry_points(group="amodalbench.methods", name=info.name)
        if len(names) < len(splits) or [point.load() for point in points] != [method]:
            return None
        declared = [it for it in (info.config, pretrained and pretrained.source) if isinstance(it, Path)]
        stamps |= _stamps(declared) | {str(path): stamp for path, stamp in code_stamps(method).items()}
    return stamps


def remember(request: Request, store: Store, memo: Memo) -> None:
    with suppress(OSError):  # a work folder that can only be read still gives its tables
        write_atomic(_path(request, store), msgspec.json.encode(memo))


def _path(request: Request, store: Store) -> Path:
    return work_dir() / "lookups" / f"{key_of(request_key(request), list(map(str, store.folders)))}.json"
