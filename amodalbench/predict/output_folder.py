"""The folder that `predict` writes. Output is written as a draft, and takes its place once it is whole."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from amodalbench.errors import BadInput
from amodalbench.files import key_of, stamps, work_dir

_DRAFT_PREFIX, _FINGERPRINT = ".unfinished-", ".fingerprint"
_CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini"}  # file browsers leave these


@contextmanager
def draft_folder(out: Path | None) -> Iterator[Path]:
    """Yield an empty folder on the disk that the output goes to. What is not moved out of it is deleted."""
    if out:
        _require_empty(out)
        near = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    else:
        near = work_dir() / "predicted"
        near.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=_DRAFT_PREFIX, dir=near) as temporary:
        (draft := Path(temporary, "new")).mkdir()
        yield draft


def move_to(draft: Path, out: Path) -> Path:
    """Move the draft's content, since `out` may be a link, a mounted volume or the current folder."""
    _require_empty(out)
    out.mkdir(parents=True, exist_ok=True)
    for path in sorted(draft.iterdir()):
        path.rename(out / path.name)
    return out


def move_to_default(draft: Path, images: Path, method: str, inputs: Sequence[Path]) -> Path:
    """Take the first default name that is free, or that holds untouched output for the same images."""
    (draft / _FINGERPRINT).write_text(_fingerprint(draft, images))
    with FileLock(work_dir() / "predicted" / ".lock"):
        names = _default_names(images.resolve(), method)
        folder = next(each for each in names if not each.exists() or _is_replaceable(each, images, inputs))
        if folder.exists():
            folder.rename(draft.with_name("old"))
        return draft.rename(folder)


def _require_empty(out: Path) -> None:
    if out.is_file() or (out.is_dir() and any(map(_is_content, out.iterdir()))):
        raise BadInput(f"{out} is a file, or is not empty; choose another --out")


def _is_content(path: Path) -> bool:
    return path.name not in _CLUTTER and not path.name.startswith(_DRAFT_PREFIX)


def _default_names(images: Path, method: str) -> Iterator[Path]:
    name = f"{(images.name if images.is_dir() else images.stem)[:60]}-{method}"
    longer = f"{images.parent.name[:60]}-{name}".lstrip(".-")
    names = chain([name, longer], (f"{longer}-{number}" for number in count(2)))
    return (work_dir() / "predicted" / each for each in names)


def _is_replaceable(folder: Path, images: Path, inputs: Sequence[Path]) -> bool:
    read = chain(inputs, *(each.iterdir() for each in inputs if each.is_dir()))
    if any(path.resolve().is_relative_to(folder.resolve()) for path in read):
        return False
    written = folder / _FINGERPRINT
    return written.is_file() and written.read_text() == _fingerprint(folder, images)


def _fingerprint(folder: Path, images: Path) -> str:
    """Hash the images' path and each file's name, time and size, so that any edit by the user shows."""
    names = {_FINGERPRINT, *_CLUTTER}
    files = sorted(path for path in folder.rglob("*") if path.name not in names and not path.is_dir())
    relative = [path.relative_to(folder).as_posix() for path in files]
    return key_of(str(images.resolve()), relative, [str(stamp and stamp[1:]) for stamp in stamps(files)])
