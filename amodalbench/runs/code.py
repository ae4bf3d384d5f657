"""A digest of a method's code that follows what it does, and not its comments or formatting.

The code is the files of the method's classes, what they import from their own package and from
`amodalbench.nn`, and the data files beside them that they name. No other package is part of it.
"""

import ast
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from inspect import isfunction
from pathlib import Path
from typing import Any, NamedTuple

from amodalbench.engine.processes import say
from amodalbench.files import Stamp, file_digest, key_of, stamps
from amodalbench.plugins.info import Method
from amodalbench.plugins.opened import is_harness
from amodalbench.runs.fields import by_class

# These fields of a MethodInfo are words for people, or settings, which keys cover by their values.
NOT_CODE = ("title", "citation", "reconstruction", "config")

_warned: set[type[Method]] = set()


class _Code(NamedTuple):
    digest: str
    files: list[Path]
    stamps: tuple[Stamp, ...]


def code_digest(method: type[Method]) -> str:
    """Hash the code that this process has loaded, which a later edit to the files does not change."""
    loaded = _loaded(method)
    if method not in _warned and loaded.stamps != stamps(loaded.files):
        _warned.add(method)
        if _read_code(method).digest != loaded.digest:
            say(f"{method.info.name} was edited after Python loaded it. Restart Python to run the new code.")
    return loaded.digest


def code_files(method: type[Method]) -> list[Path]:
    """Return the files behind `code_digest`, beginning with the class's own."""
    return _loaded(method).files


def has_source(method: type[Method]) -> bool:
    """Return False for a class from a notebook's cell, for example."""
    return None not in _sources(method)


def _sources(method: type[Method]) -> Iterator[tuple[Path, str] | None]:
    """Yield the file and package of each class that it is made of, outside the harness."""
    for base in method.__mro__:
        if issubclass(base, Method) and not is_harness(base.__module__):
            module = sys.modules.get(base.__module__)  # one that was loaded by its path may not be listed
            files = (each.__globals__.get("__file__") for each in vars(base).values() if isfunction(each))
            file = Path(getattr(module, "__file__", None) or next(files, None) or "")
            is_source = file.suffix == ".py" and file.is_file()
            yield (file, getattr(module, "__package__", None) or "") if is_source else None


def _read_code(method: type[Method]) -> _Code:
    queue = [source for source in _sources(method) if source]
    homes = {"amodalbench", *(package.partition(".")[0] for _, package in queue)}
    info = method.info  # keys cover these two in their own ways
    declared = [info.config, info.pretrained and info.pretrained.source]
    files: dict[Path, str] = {}
    for file, package in queue:  # it grows
        if file in files:
            continue
        tree = ast.parse(file.read_bytes())
        files[file] = tree_digest(tree)
        files |= {data: file_digest(data) for data in _named_beside(tree, file) if data not in declared}
        for name in imported_names(tree, package):
            spec = _find(name) if name.partition(".")[0] in homes and not is_harness(name) else None
            if spec and spec.origin and spec.origin.endswith(".py"):
                queue.append((Path(spec.origin), spec.parent or ""))
    return _Code(key_of([], sorted(files.values())), list(files), stamps(list(files)))


_loaded = by_class(_read_code)


def imported_names(tree: ast.AST, package: str) -> Iterator[str]:
    """Yield each dotted name that may be a module which the code imports."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                parent = resolve_name("." * node.level + (node.module or ""), package)
                yield from [parent, *(f"{parent}.{each.name}" for each in node.names)]


def _find(name: str) -> ModuleSpec | None:
    """Unlike `find_spec`, it imports no parent package."""
    parent = name.rpartition(".")[0]
    if not parent or name in sys.modules:
        with suppress(ValueError):
            return find_spec(name)
        return None
    above = _find(parent)
    folders = above and above.submodule_search_locations
    return PathFinder.find_spec(name, list(folders)) if folders else None


def _named_beside(tree: ast.AST, file: Path) -> Iterator[Path]:
    texts = {it.value for it in ast.walk(tree) if isinstance(it, ast.Constant) and isinstance(it.value, str)}
    for text in texts:
        with suppress(OSError, ValueError):  # most text is no file name
            if (path := file.parent / text).is_file() and path.suffix not in ("", ".py"):
                yield path


def tree_digest(tree: ast.AST) -> str:
    return key_of(_meaning(tree))


def _meaning(node: Any) -> Any:
    """Turn a syntax tree into plain values. `ast.dump` would differ between versions of Python."""
    if isinstance(node, list):
        imports = [each for each in node if isinstance(each, ast.Import | ast.ImportFrom)]
        rest = [each for each in node if each not in imports and not _is_remark(each)]
        return [*sorted(name for each in imports for name in _names(each)), *map(_meaning, rest)]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {name: value for name, value in ast.iter_fields(node) if name not in ("kind", "ctx")}
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("MethodInfo"):
        fields["keywords"] = [each for each in node.keywords if each.arg not in NOT_CODE]
    elif isinstance(node, ast.JoinedStr):
        fields["values"] = [each for each in node.values if getattr(each, "value", None) != ""]
    return [type(node).__name__, {name: _meaning(it) for name, it in fields.items() if it not in (None, [])}]


def _is_remark(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _names(node: ast.Import | ast.ImportFrom) -> list[str]:
    origin = f"{node.level} {node.module}" if isinstance(node, ast.ImportFrom) else ""
    return [f"{origin} {each.name} {each.asname}" for each in node.names]
