"""Notice an edit to a method: its code is in the keys, and what an outside plugin read is stored beside them.

The code is the files of the method's classes, what they import from their own package and from
`amodalbench.nn`, and the data files beside them that they name. Comments and formatting do not count.
"""

import ast
import csv
import hashlib
import os
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stdout, suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from inspect import isfunction
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from amodalbench.engine.processes import say
from amodalbench.files import Stamp, content_digest, file_digest, key_of, stamps
from amodalbench.plugins.info import Method, is_built_in
from amodalbench.plugins.opened import IMPORTED, LOG, Opened, is_harness
from amodalbench.store.record import Reads
from amodalbench.tasks.adapter import Adapter

# These fields of a MethodInfo are words for people, or settings, which keys cover by their values.
NOT_CODE = ("title", "citation", "reconstruction", "config")

_warned: set[type[Method]] = set()
BESIDE = "<plugin>/"  # stands for the plugin's folder, so that a project can move


class _Code(NamedTuple):
    digest: str
    files: list[Path]  # beginning with the class's own
    stamps: tuple[Stamp, ...]


def code_digest(method: type[Method]) -> str:
    """Hash the code that this process has loaded, which a later edit to the files does not change."""
    loaded = _loaded(method)
    if method not in _warned and loaded.stamps != stamps(loaded.files):
        _warned.add(method)
        if _read_code(method).digest != loaded.digest:
            say(f"{method.info.name} was edited after Python loaded it. Restart Python to run the new code.")
    return loaded.digest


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
        files[file] = key_of(_meaning(tree))
        files |= {data: file_digest(data) for data in _named_beside(tree, file) if data not in declared}
        for name in _imported_names(tree, package):
            spec = _find(name) if name.partition(".")[0] in homes and not is_harness(name) else None
            if spec and spec.origin and spec.origin.endswith(".py"):
                queue.append((Path(spec.origin), spec.parent or ""))
    return _Code(key_of([], sorted(files.values())), list(files), stamps(list(files)))


_loaded: Callable[..., _Code] = cache(_read_code)


def _imported_names(tree: ast.AST, package: str) -> Iterator[str]:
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


def _meaning(node: Any) -> Any:
    """Turn a syntax tree into plain values. `ast.dump` would differ between versions of Python."""
    if isinstance(node, list):
        imports = [each for each in node if isinstance(each, ast.Import | ast.ImportFrom)]
        docstrings = [it for it in node if isinstance(it, ast.Expr) and isinstance(it.value, ast.Constant)]
        rest = [each for each in node if each not in imports and each not in docstrings]
        return [*sorted(name for each in imports for name in _names(each)), *map(_meaning, rest)]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {name: value for name, value in ast.iter_fields(node) if name not in ("kind", "ctx")}
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("MethodInfo"):
        fields["keywords"] = [each for each in node.keywords if each.arg not in NOT_CODE]
    elif isinstance(node, ast.JoinedStr):
        fields["values"] = [each for each in node.values if getattr(each, "value", None) != ""]
    return [type(node).__name__, {name: _meaning(it) for name, it in fields.items() if it not in (None, [])}]


def _names(node: ast.Import | ast.ImportFrom) -> list[str]:
    origin = f"{node.level} {node.module}" if isinstance(node, ast.ImportFrom) else ""
    return [f"{origin} {each.name} {each.asname}" for each in node.names]


def reads_of(adapter: Adapter, classes: int, since: int = 0) -> Reads | None:
    """Return what an outside plugin has read. With no `classes` to build it for, its tensors are left out."""
    if is_built_in(adapter.method):
        return None
    # A start that no seed fixes differs between two builds, and says nothing.
    tensors = {_tensors(adapter, classes) for _ in range(2)} if classes else set()
    return Reads(files_read(adapter.method, since), tensors.pop() if len(tensors) == 1 else "", classes)


def refreshed(adapter: Adapter, reads: Reads | None) -> Reads | None:
    """Return `reads` as if they were made now, for a user who vouches that the changes do not matter."""
    earlier = reads or Reads()
    if now := reads_of(adapter, earlier.classes):
        now.files |= {name: _digest(_path(adapter.method, name)) for name in earlier.files}
    return now


def what_changed(adapter: Adapter, reads: Reads | None, published: bool = False) -> str:
    """Say what differs from `reads`, if anything. A published record answers only for files that are here."""
    method, name = adapter.method, adapter.name
    if is_built_in(method):
        return ""
    if not has_source(method):
        return f"{name} has no source file, so nothing shows that it is unchanged"
    if reads is None:
        return "" if published else f"an earlier release did not note which files {name} read"
    for file, digest in reads.files.items():
        path = _path(method, file)
        if (path.is_file() or not published) and _digest(path) != digest:
            return f"{path}, which {name} reads, has changed"
    if reads.tensors and not published and _tensors(adapter, reads.classes) != reads.tensors:
        return f"the values that {name} loads as it is built have changed"
    return ""


def files_read(method: type[Method], since: int = 0) -> dict[str, str]:
    """Hash each file that the plugin or its own modules used. One changed after `since` never matches."""
    keyed, home = list(_loaded(method).files), _home(method)
    found: dict[str, str] = {}
    queue = list(keyed)
    for source in queue:  # it grows
        for given, opened in _used_by(source):
            path = Path(given)
            name = BESIDE + os.path.relpath(path, home) if path.is_absolute() else given
            temporary = opened.stamp is not None and not path.exists()
            if name in found or path in keyed or temporary or not _is_users(path, home):
                continue
            now = stamps([given])[0]
            unseen = now != opened.stamp and (opened.once or (now and since and now[1] > since))
            found[name] = "changed since it was read" if unseen else _digest(path)
            queue.append(path)
    return found


def _used_by(source: Path) -> Iterator[tuple[str, Opened]]:
    yield from LOG.get(str(source), {}).copy().items()
    if source.suffix == ".py":  # importing a module that is loaded already opens no file
        with suppress(OSError, SyntaxError, ValueError):
            above = takewhile(lambda folder: (folder / "__init__.py").exists(), source.parents)
            package = ".".join(reversed([folder.name for folder in above]))
            for name in _imported_names(ast.parse(source.read_bytes()), package):
                if file := getattr(sys.modules.get(name), "__file__", None):
                    yield file, Opened(IMPORTED.get(file) or stamps([file])[0], once=True)


def _is_users(path: Path, home: Path) -> bool:
    """Leave out the system's files, Python's, the harness's and those of installed libraries."""
    if path.name.startswith("<"):  # such as <string>, the source of a dataclass's methods
        return False
    path = Path(os.path.normpath(path.absolute()))
    if path.is_relative_to(home) and (home / "__init__.py").exists():  # wherever the plugin is installed
        return True
    fixed = ["/proc", "/sys", "/dev", sysconfig.get_path("stdlib"), str(Path(__file__).parents[1])]
    if any(map(path.is_relative_to, fixed)) or {"site-packages", "dist-packages"} & set(path.parts):
        return False
    if any(path == Path(folder).absolute() for folder in sys.path):  # libraries list these to find packages
        return False
    return not any(part.name in _installed_in(part.parent) for part in (path, *path.parents))


@cache
def _installed_in(folder: Path) -> set[str]:
    """Name the packages that pip put in a folder, as `pip install --target` does."""
    with suppress(OSError):
        listings = [each.read_text("utf-8").splitlines() for each in folder.glob("*.dist-info/RECORD")]
        return {row[0].partition("/")[0] for lines in listings for row in csv.reader(lines) if row}
    return set()


def _home(method: type[Method]) -> Path:
    return next(iter(_loaded(method).files), Path("here")).parent


def _path(method: type[Method], name: str) -> Path:
    return Path(os.path.normpath(name.replace(BESIDE, f"{_home(method)}/")))


def _digest(path: Path) -> str:
    with suppress(OSError):
        if path.is_dir():  # its files may be read by compiled code, which Python does not report
            entries = sorted(it for it in path.glob("[!.]*") if it.name != "__pycache__")
            return key_of([(it.name, stamp and stamp[1:]) for it in entries for stamp in stamps([it])])
        if path.suffix == ".py":
            with suppress(SyntaxError, ValueError):
                return key_of(_meaning(ast.parse(path.read_bytes())))
        if path.is_file():
            return content_digest(path)[:16]
    return "absent"


def _tensors(adapter: Adapter, classes: int) -> str:
    """Hash what the plugin holds once it is built. Compiled readers, such as safetensors, show only here."""
    with torch.random.fork_rng([]), redirect_stdout(sys.stderr):
        torch.default_generator.manual_seed(0)
        try:
            plugin = adapter.build_method(classes)
            if plugin.frozen or adapter.weights_from == "run":
                plugin.load_pretrained()
        except Exception as error:  # a plugin can raise anything, and the run itself will report it
            return type(error).__name__
    attributes = (value for module in plugin.modules() for value in vars(module).values())
    return values_digest([*plugin.parameters(), *plugin.buffers(), *attributes])


def values_digest(values: Iterable[object]) -> str:
    """Hash the tensors, arrays and numbers among `values`."""
    digest = hashlib.sha256()
    for value in values:
        if isinstance(value, torch.Tensor) and not torch.nn.parameter.is_lazy(value):
            digest.update(value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        elif isinstance(value, np.ndarray | np.number) and value.dtype != object:
            digest.update(value.tobytes())
        elif isinstance(value, int | float):
            digest.update(repr(value).encode())
    return digest.hexdigest()[:16]
