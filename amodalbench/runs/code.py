"""A digest of a method's code that follows what it does, and not its comments or formatting."""

import ast
import dis
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from amodalbench.engine.processes import say
from amodalbench.files import file_digest, key_of
from amodalbench.plugins.info import Method
from amodalbench.runs.fields import by_class

# Methods are built from `amodalbench.nn`, so it counts as their code. The rest of the harness has versions.
SHARED_BLOCKS, NO_BLOCKS = "amodalbench.nn.", ("amodalbench.nn.pretrained",)
LIBRARIES = {"torch", "builtins"}  # of every method's base classes
# Of a MethodInfo: words for people, and settings, which keys cover by their values.
NOT_CODE = ("title", "citation", "reconstruction", "config")

_said: set[type[Method]] = set()


def code_digest(method: type[Method]) -> str:
    """Of the code that this process has loaded, which a later edit to the files does not change."""
    digest, stamps = _loaded(method)
    if method not in _said and stamps != _stamps(list(stamps)):
        _said.add(method)
        if _digest(method)[0] != digest:
            say(f"{method.info.name} was edited after Python loaded it. Restart Python to run the new code.")
    return digest


def code_stamps(method: type[Method]) -> dict[Path, int | None]:
    """The files behind `code_digest`, and when each had been written as it was loaded."""
    return _loaded(method)[1]


def _digest(method: type[Method]) -> tuple[str, dict[Path, int | None]]:
    parts: list[Any] = []
    queue: list[tuple[Path, str]] = []
    for base in method.__mro__:
        if base.__module__.partition(".")[0] in LIBRARIES or _is_harness(base.__module__):
            continue
        functions = [each.__code__ for each in vars(base).values() if hasattr(each, "__code__")]
        module = sys.modules.get(base.__module__)
        file = getattr(module, "__file__", None) or next((each.co_filename for each in functions), "")
        if Path(file).is_file() and file.endswith(".py"):
            queue.append((Path(file), getattr(module, "__package__", None) or ""))
        else:  # such as a notebook's cell
            parts.append(_unfiled(base, base.__module__, set()))
    homes = {package.partition(".")[0] for _, package in queue} - {"amodalbench"}
    info = method.info  # keys cover these two in their own ways
    declared = [info.config, info.pretrained and info.pretrained.source]
    files: dict[Path, str] = {}
    while queue:
        file, package = queue.pop()
        if file not in files:
            tree = ast.parse(file.read_bytes())
            files[file] = key_of(_meaning(tree))
            queue += _imported(tree, file, package, homes)
            files |= {data: file_digest(data) for data in _named_beside(tree, file) if data not in declared}
    return key_of(parts, sorted(files.values())), _stamps(list(files))


_loaded = by_class(_digest)


def _stamps(files: list[Path]) -> dict[Path, int | None]:
    return {file: file.stat().st_mtime_ns if file.exists() else None for file in files}


def _is_harness(name: str) -> bool:
    return name.partition(".")[0] == "amodalbench" and (
        not name.startswith(SHARED_BLOCKS) or name in NO_BLOCKS
    )


def _imported(tree: ast.AST, file: Path, package: str, homes: set[str]) -> Iterator[tuple[Path, str]]:
    """What a file imports of the method's own: its package's modules, and any that pip did not install."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                parent = resolve_name("." * node.level + (node.module or ""), package)
                names += [parent, *(f"{parent}.{each.name}" for each in node.names)]
        elif getattr(node, "id", None) == "import_module" or getattr(node, "attr", None) == "import_module":
            yield from ((each, package) for each in file.parent.glob("*.py"))  # it could be any of them
    installed = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    for name in names:
        top = name.partition(".")[0]
        if top in sys.stdlib_module_names or _is_harness(name) or not (spec := _find(name)):
            continue
        if spec.origin and spec.origin.endswith(".py"):
            origin = Path(spec.origin)
            library = any(map(origin.is_relative_to, installed)) or "site-packages" in origin.parts
            if top in homes or top == "amodalbench" or not library:
                yield origin, spec.parent or ""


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
    """Data files that the code names, such as a table of priors, also in subfolders that it names."""
    texts = {it.value for it in ast.walk(tree) if isinstance(it, ast.Constant) and isinstance(it.value, str)}
    folders = [file.parent]
    for folder in folders:  # it grows
        for text in texts:
            with suppress(OSError, ValueError):  # most text is no file name
                if (path := folder / text).is_file() and path.suffix not in ("", ".py"):
                    yield path
                elif path.is_dir() and folder.resolve() in path.resolve().parents:
                    folders.append(path)


def _meaning(node: Any) -> Any:
    """A syntax tree as plain values. `ast.dump` would differ between versions of Python."""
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


def _bytecode(code: CodeType) -> list[Any]:
    constants = [_bytecode(each) if isinstance(each, CodeType) else repr(each) for each in code.co_consts]
    return [code.co_code.hex(), code.co_names, constants]


def _unfiled(value: Any, module: str, seen: set[int]) -> Any:
    """A class that has no source, with the constants, functions and classes of its module that it names."""
    if isinstance(value, bool | int | float | str | bytes):
        return repr(value)
    if isinstance(value, tuple | list):
        return [_unfiled(each, module, seen) for each in value]
    value = getattr(value, "__func__", value)
    if not isinstance(value, type | FunctionType) or value.__module__ != module or id(value) in seen:
        return None
    seen.add(id(value))
    if isinstance(value, type):
        own = {name: it for name, it in vars(value).items() if name not in ("__doc__", "__firstlineno__")}
        return {name: _unfiled(it, module, seen) for name, it in own.items()}
    named = [value.__globals__.get(name) for name in _global_names(value.__code__)]
    return [_bytecode(value.__code__), _unfiled([value.__defaults__, named], module, seen)]


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _global_names(inner)
