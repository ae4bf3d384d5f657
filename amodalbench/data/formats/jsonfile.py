"""Read typed JSON from users' files, with errors that name file, record and field."""

import codecs
import gc
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from amodalbench.data.schema import Id
from amodalbench.errors import BadInput

MAX_FILE_BYTES = 2 << 30

WrittenId = int | str | float  # tools that pass ids through arrays write 7.0


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES, count: int = -1) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise BadInput(f"{path}: the file is larger than the limit of {limit / 2**30:g} GiB")
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None


def read_json(path: Path, shape: Any) -> Any:
    """Return the file's content as `shape`, a msgspec type."""
    if not (content := read_bytes(path, MAX_FILE_BYTES).removeprefix(codecs.BOM_UTF8)):
        raise BadInput(f"{path}: the file is empty, or cut short")
    return parse_json(path, content, shape)


def parse_json(file: object, content: bytes | msgspec.Raw, shape: Any, start: str = "") -> Any:
    """Decode a file's content, or the part of it that lies at the place `start`."""
    try:
        try:
            return msgspec.json.decode(content, type=shape, strict=False)
        except msgspec.DecodeError as error:
            if isinstance(error, msgspec.ValidationError) or "truncated" in str(error):
                raise
        # Python writes NaN and Infinity, which JSON lacks. As null, they matter only in a field that we read.
        return msgspec.json.decode(msgspec.json.encode(json.loads(bytes(content))), type=shape, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"{file}: {explain(error, start)}") from None
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise BadInput(f"{file}: not valid JSON, or cut short: {error}") from None


def explain(error: msgspec.ValidationError, start: str = "") -> str:
    """Word msgspec's complaint with its place first. `start` is the place of the decoded value."""
    reason, _, place = str(error).partition(" - at `$")
    place = (start + place.rstrip("`")).lstrip(".")
    reason = reason.replace("got `null`", "got null, NaN or Infinity")
    place = re.sub(r"^\[(\d+)\]\.?", r"record [\1], ", place).rstrip(", ")
    return f"{place or 'top level'}: {reason[0].lower()}{reason[1:]}"


@contextmanager
def paused_collector() -> Iterator[None]:
    """Pause the garbage collector. Parsing makes millions of containers, and no cycles for it to find."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if gc.get_count()[0] > 10_000 and not gc.get_freeze_count():
                gc.freeze()  # with the next line, this makes them old without the passes that would age them
                gc.unfreeze()
            gc.enable()


def plain_id(written: WrittenId) -> Id:
    if isinstance(written, float):
        return int(written) if written.is_integer() else str(written)
    return written


def posix_path(written: str) -> str:
    """Replace the backslashes that tools on Windows put between folders."""
    return written.replace("\\", "/")


def id_order(id_: Id) -> tuple[bool, Id, str]:
    """Sort numbers first, and by value even if written as text, so that spelling never moves a score."""
    value = int(id_) if isinstance(id_, str) and _is_number(id_) else id_
    return isinstance(value, str), value, str(id_)


def _is_number(text: str) -> bool:
    return text.isdecimal() and len(text) < 100


def positions(ids: Sequence[Id]) -> dict[Any, int]:
    """Map each id to its position. "7" finds 7, and 7 finds "7" or "007", unless that is unclear.

    "007" doesn't find 7: it is likely a file's stem, and KINS's ids are not its file numbers.
    """
    twins: list[tuple[Id, int]] = []
    for position, id_ in enumerate(ids):
        if isinstance(id_, int):
            twins.append((str(id_), position))
        elif _is_number(id_):
            twins.append((int(id_), position))
    uses = Counter(twin for twin, _ in twins)
    found = {twin: position for twin, position in twins if uses[twin] == 1}
    return found | {id_: position for position, id_ in enumerate(ids)}
