"""What an outside plugin really read, which its key can't know: files, folders, modules and tensors."""

import ast
import csv
import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout, suppress
from functools import cache
from itertools import takewhile
from pathlib import Path

import numpy as np
import torch

from amodalbench.files import key_of, stamps
from amodalbench.plugins.info import is_built_in
from amodalbench.plugins.opened import IMPORTED, LOG, Opened
from amodalbench.runs import code
from amodalbench.runs.steps import Prediction, Step, Training, content_digest
from amodalbench.store.record import Reads

BESIDE = "<plugin>/"  # stands for the plugin's folder, so that a project can move


def reads_of(step: Step, classes: int, since: int = 0) -> Reads | None:
    """Return None for a built-in method. A file that changed after the time `since` will never match."""
    if is_built_in(step.adapter.method):
        return None
    tensors = ""
    if not (isinstance(step, Prediction) and isinstance(step.weights, Training)):  # or the training has them
        first, second = _tensors(step, classes), _tensors(step, classes)
        tensors = first if first == second else ""  # a start that no seed fixes says nothing
    return Reads(files_read(step, since), tensors, classes)


def refreshed(step: Step, reads: Reads | None) -> Reads | None:
    """Return `reads` as if they were made now, for a user who vouches that the changes do not matter."""
    earlier = reads or Reads()
    if now := reads_of(step, earlier.classes):
        now.files |= {name: _digest(_path(step, name)) for name in earlier.files}
    return now


def what_changed(step: Step, reads: Reads | None, published: bool = False) -> str:
    """Say what differs from `reads`, if anything. A published record answers only for files that are here."""
    method, name = step.adapter.method, step.adapter.name
    if is_built_in(method):
        return ""
    if not code.has_source(method):
        return f"{name} has no source file, so nothing shows that it is unchanged"
    if reads is None:
        return "" if published else f"an earlier release did not note which files {name} read"
    for file, digest in reads.files.items():
        path = _path(step, file)
        if (path.is_file() or not published) and _digest(path) != digest:
            return f"{path}, which {name} reads, has changed"
    if reads.tensors and not published and _tensors(step, reads.classes) != reads.tensors:
        return f"the values that {name} loads as it is built have changed"
    return ""


def files_read(step: Step, since: int = 0) -> dict[str, str]:
    """Return a digest of each file that the plugin, or a module of its author's, has opened or imported."""
    keyed = code.code_files(step.adapter.method)
    found: dict[str, str] = {}
    queue = list(keyed)
    for source in queue:  # it grows
        for given, opened in _used_by(source):
            path = Path(given)
            name = BESIDE + os.path.relpath(path, _home(step)) if path.is_absolute() else given
            temporary = opened.stamp is not None and not path.exists()
            if name in found or path in keyed or temporary or not _is_users(path, _home(step)):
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
            for name in code.imported_names(ast.parse(source.read_bytes()), package):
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


def _home(step: Step) -> Path:
    return next(iter(code.code_files(step.adapter.method)), Path("here")).parent


def _path(step: Step, name: str) -> Path:
    if name.startswith(BESIDE):
        return Path(os.path.normpath(_home(step) / name.removeprefix(BESIDE)))
    return Path(name)


def _digest(path: Path) -> str:
    with suppress(OSError):
        if path.is_dir():  # its files may be read by compiled code, which Python does not report
            entries = sorted(it for it in path.glob("[!.]*") if it.name != "__pycache__")
            return key_of([(it.name, stamp and stamp[1:]) for it in entries for stamp in stamps([it])])
        if path.suffix == ".py":
            with suppress(SyntaxError, ValueError):
                return code.tree_digest(ast.parse(path.read_bytes()))
        if path.is_file():
            return content_digest(path)[:16]
    return "absent"


def _tensors(step: Step, classes: int) -> str:
    """Hash what the plugin holds once it is built. Compiled readers, such as safetensors, show only here."""
    with torch.random.fork_rng([]), redirect_stdout(sys.stderr):
        torch.default_generator.manual_seed(0)
        try:
            plugin = step.adapter.build_method(classes)
            if plugin.frozen or not getattr(step, "weights", None):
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
