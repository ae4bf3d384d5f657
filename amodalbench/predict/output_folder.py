"""The folder that `predict` writes. Earlier output goes only once its replacement is whole."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from amodalbench.errors import BadInput
from amodalbench.files import file_digest, work_dir, write_atomic

_LIST, _DRAFT, _LOCK = ".written.json", ".unfinished", ".lock"
_CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini"}  # looking at a folder leaves these


class _Written(msgspec.Struct):
    """What tells our files from a user's, and from those that a user has edited."""

    images: str
    files: set[tuple[str, str]]  # name and digest
    whole: bool


@contextmanager
def output_folder(
    out: Path | None, images: Path, method: str, inputs: Sequence[Path]
) -> Iterator[tuple[Path, Path]]:
    """Yield the folder, and a draft to write into. The draft's content moves in when the block succeeds."""
    source = str(images.resolve())
    for folder in [out] if out else _default_names(images.resolve(), method):
        if not (objection := _objection(folder, source, inputs, replace=not out)):
            with _held(folder) as held:
                if held:
                    shutil.rmtree(folder / _DRAFT, ignore_errors=True)  # a killed command's
                    (draft := folder / _DRAFT / "new").mkdir(parents=True)
                    yield folder, draft
                    if objection := _objection(folder, source, inputs, replace=not out):
                        raise BadInput(f"{folder} changed meanwhile, and is left as it is: it {objection}")
                    _move_in(draft, folder, source)
                    return
            objection = "is being written by another command"
        if out:
            raise BadInput(f"{out} {objection}; choose another --out")


def _default_names(images: Path, method: str) -> Iterator[Path]:
    name = f"{(images.name if images.is_dir() else images.stem)[:60]}-{method}"
    longer = f"{images.parent.name[:60]}-{name}".lstrip(".-")
    names = chain([name, longer], (f"{longer}-{number}" for number in count(2)))
    return (work_dir() / "predicted" / each for each in names)


def _objection(folder: Path, source: str, inputs: Sequence[Path], replace: bool) -> str | None:
    if not folder.is_dir():
        return "is a file" if folder.exists() or folder.is_symlink() else None
    read = chain.from_iterable([each, *each.iterdir()] if each.is_dir() else [each] for each in inputs)
    if any(path.resolve().is_relative_to(folder.resolve()) for path in read):
        return "is not empty: it holds this command's input"
    written, present = _written(folder), _files(folder)
    if (first := next(present, None)) is None:
        return None
    if written is None or written.images != source or (written.whole and not replace):
        return "is not empty"
    for path in chain([first], present):
        if path.is_symlink() or _entry(path, folder) not in written.files:
            return f"is not empty: it holds {path}, which `predict` did not write"
    return None


def _written(folder: Path) -> _Written | None:
    try:
        return msgspec.json.decode((folder / _LIST).read_bytes(), type=_Written)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def _files(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name in (_LIST, _DRAFT, _LOCK, *_CLUTTER) or path.name.endswith(f"{_LIST}.partial"):
            continue
        yield from _files(path) if path.is_dir() and not path.is_symlink() else [path]


def _entry(path: Path, folder: Path) -> tuple[str, str]:
    return path.relative_to(folder).as_posix(), file_digest(path)[:16]


@contextmanager
def _held(folder: Path) -> Iterator[bool]:
    """Whether this process alone may write there. A failure leaves the folder as it was found."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK)
    with suppress(Timeout):
        lock.acquire(timeout=0)
    if not lock.is_locked:
        yield False
        return
    try:
        yield True
    finally:
        # If moving in was cut short, the draft holds the only whole result.
        if (written := _written(folder)) is None or written.whole:
            shutil.rmtree(folder / _DRAFT, ignore_errors=True)
        lock.release()
        (folder / _LOCK).unlink(missing_ok=True)
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _move_in(draft: Path, folder: Path, source: str) -> None:
    new = {_entry(path, draft) for path in _files(draft)}
    old = written.files if (written := _written(folder)) else set()
    # Listed before they arrive, so that a kill at any point leaves only files that the next command knows.
    write_atomic(folder / _LIST, msgspec.json.encode(_Written(source, old | new, whole=False)))
    (replaced := draft.with_name("old")).mkdir()
    for name in {name.partition("/")[0] for name, _ in old | new}:
        with suppress(FileNotFoundError):
            (folder / name).rename(replaced / name)
    for path in list(draft.iterdir()):
        path.rename(folder / path.name)
    write_atomic(folder / _LIST, msgspec.json.encode(_Written(source, new, whole=True)))
