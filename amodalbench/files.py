"""Say where things live on disk, write them whole, and notice when they change."""

import hashlib
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec
import yaml

from amodalbench.errors import BadInput


def work_dir() -> Path:
    """Return the folder of checkpoints, predictions, records and caches."""
    return Path(os.environ.get("AMODALBENCH_WORK", "work")).absolute()


def data_dir() -> Path:
    """Return the folder of downloaded and generated datasets."""
    return Path(os.environ.get("AMODALBENCH_DATA", "datasets")).absolute()


def results_dir() -> Path:
    """Return the folder of committed records and tables: the package's, unless a project keeps its own."""
    return Path(os.environ.get("AMODALBENCH_RESULTS") or str(resources.files("amodalbench.results")))


def configs_dir() -> Path:
    return Path(str(resources.files("amodalbench.configs")))


def read_yaml(path: Path) -> dict[str, Any]:
    """Callers share the result, so they must not change it."""
    try:
        return _parse_yaml(path.read_bytes())
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise BadInput(f"{path}: {error}") from error


class _UniqueKeys(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, so a forgotten `-` would drop a row in silence."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats the key {key.value!r}")
                seen.add(key.value)
        return node


@lru_cache(maxsize=128)
def _parse_yaml(content: bytes) -> dict[str, Any]:
    return msgspec.convert(yaml.load(content, _UniqueKeys) or {}, dict[str, Any])


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name that replaces `path` on success, so no reader sees half a file.

    As with an ordinary write, a symbolic link is followed and an existing file keeps its permissions.
    """
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    # A killed process leaves it behind, so it must not match a pattern such as `*.json`.
    partial = path.with_name(f".{os.getpid()}.{path.name}.partial")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        if path.is_file():
            shutil.copymode(path, partial)
        partial.replace(path)
    except OSError as error:
        if error.errno and not error.filename:  # a full disk names no file
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_atomic(path: Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def locking(file: Path, title: str) -> AbstractContextManager[Any]:
    """Take the lock `file`, for a `with` block. If another process has it, say so and wait."""
    from filelock import FileLock, Timeout  # slow to import

    file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(file)
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        print(f"waiting for another process: {title}", file=sys.stderr, flush=True)
        return lock.acquire()


Stamp = tuple[str, int, int] | None


def stamps(paths: Sequence[Path | str]) -> tuple[Stamp, ...]:
    """Return each file's path, time and size, by which a cache notices a change. None if it is absent."""
    return tuple(_stamp(path if isinstance(path, str) else str(path.absolute())) for path in paths)


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path for each of many frames costs more than this call
    except (OSError, ValueError):
        return None
    return path, status.st_mtime_ns, status.st_size


def read_cached(reader: Callable[[Path], Any], path: Path, parts: Sequence[Path] = ()) -> Any:
    """Read `path` once, until it or its `parts` change. Callers share the result, and must not change it."""
    return _read_once(reader, path, stamps([path, *parts]))


@lru_cache(maxsize=1024)
def _read_once(reader: Callable[[Path], Any], path: Path, stamp: object) -> Any:
    return reader(path)


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file, or of a folder's names and contents, hidden files aside."""
    if path.is_dir():
        entries = sorted(each for each in path.iterdir() if not each.name.startswith("."))
        return hashlib.sha256(json.dumps([(it.name, file_digest(it)) for it in entries]).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_digest(path: Path) -> str:
    """Return `file_digest`, which is cached until a file's size or time changes."""
    return read_cached(file_digest, path, sorted(path.rglob("*")) if path.is_dir() else ())


def key_of(*parts: Any) -> str:
    """Return a short stable hash of JSON-like values. Key order does not matter, and 1 equals 1.0."""
    plain = json.loads(json.dumps(parts), parse_int=float)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]
