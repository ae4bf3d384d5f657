"""results/index.json: the records of each shipped table's requests, so that nothing need be planned."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from amodalbench.errors import BadInput
from amodalbench.files import key_of, results_dir
from amodalbench.store.record import About
from amodalbench.store.request import Request

FORMAT_VERSION = 1


class RunFacts(msgspec.Struct, frozen=True, omit_defaults=True):
    """What planning tells about a row, whether or not it has been run."""

    about: About = msgspec.field(default_factory=lambda: About("", ""))
    citation: str = ""
    changes: dict[str, Any] = {}  # the table's settings that it reads


class Entry(msgspec.Struct, frozen=True):
    request: Request  # of seed 0
    records: list[str]  # file names, by seed
    facts: RunFacts


class _Index(msgspec.Struct):
    format_version: int
    entries: msgspec.Raw


def index_path() -> Path:
    return results_dir() / "index.json"


def request_key(request: Request) -> str:
    return key_of(msgspec.to_builtins(request))


def encode_index(entries: Iterable[Entry]) -> bytes:
    """A line per entry, for diffs."""
    lines = b",\n".join(sorted({msgspec.json.encode(entry) for entry in entries}))
    return b'{"format_version": %d, "entries": [\n%b\n]}\n' % (FORMAT_VERSION, lines)


def read_index() -> dict[str, Entry]:
    """By `request_key`. It only saves time, so a folder without one, or with another version, has none."""
    path = index_path()
    return _read(path, path.stat().st_mtime_ns, path.stat().st_size) if path.exists() else {}


@lru_cache(maxsize=1)
def _read(path: Path, *stamp: int) -> dict[str, Entry]:
    try:
        index = msgspec.json.decode(path.read_bytes(), type=_Index)
        if index.format_version != FORMAT_VERSION:
            return {}
        return {
            request_key(each.request): each for each in msgspec.json.decode(index.entries, type=list[Entry])
        }
    except msgspec.DecodeError as error:
        raise BadInput(f"{path} is damaged: {error}. `amodalbench publish` writes it again.") from error
