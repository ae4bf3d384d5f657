"""Fetch, verify and unpack what a card lists. Nothing that is already in the data folder is replaced."""

import errno
import hashlib
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

from filelock import FileLock, Timeout
from tqdm import tqdm

from amodalbench.data.cards import Download
from amodalbench.errors import BadInput, RunFailed
from amodalbench.files import data_dir, file_digest

ARCHIVES = (".zip", ".tar", ".tar.gz", ".tar.xz")
RETRIES, TIMEOUT_SECONDS = 3, 60


def arrivals() -> Path:
    """Return the folder where files wait to be unpacked, whether they were fetched here or by hand."""
    return data_dir() / "downloads"


def free_bytes() -> int:
    return shutil.disk_usage(next(it for it in (data_dir(), *data_dir().parents) if it.exists())).free


def needed_bytes(downloads: list[Download]) -> int:
    """Estimate the most space in use at once: every set unpacked, beside the largest archive."""
    sizes = [each.size or 0 for each in downloads]
    arrived = (file for each in downloads for file in arrivals().glob(f"{each.name}*") if file.is_file())
    return sum(sizes) + max(sizes, default=0) - sum(file.stat().st_size for file in arrived)


def install(download: Download) -> None:
    """Put what the download gives in its place. A transfer that was interrupted goes on where it stopped."""
    file = arrivals() / download.name
    try:
        arrivals().mkdir(parents=True, exist_ok=True)
        with FileLock(arrivals() / ".lock", timeout=0):
            if not file.exists():
                _fetch(download, file)
            _verify(download, file)
            if download.name.endswith(ARCHIVES):
                _unpack(file, download.gives)
                if not download.by_hand:  # The user's own copy may have been hard to get.
                    file.unlink()
            else:
                _move(file, data_dir() / download.gives[0])
    except Timeout:
        raise RunFailed(f"another download into {data_dir()} is running") from None
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        advice = "Free some space, and the same command goes on."
        raise RunFailed(f"the disk of {data_dir()} filled up at {download.name}. {advice}") from error


def _fetch(download: Download, file: Path) -> None:
    import gdown
    import requests

    try:
        gdown.download(
            download.url,
            str(file),
            resume=True,
            use_cookies=False,
            retries=RETRIES,
            timeout=TIMEOUT_SECONDS,
            log_messages={"start": "", "output": ""},
        )
    except (gdown.DownloadError, requests.RequestException) as error:
        raise RunFailed(
            f"{download.url} could not be fetched: {error}\n"
            f"The same command tries again. Or fetch it by hand, and save it as {file}."
        ) from error


def _verify(download: Download, file: Path) -> None:
    expected, found = download.sha256, download.sha256 and file_digest(file)
    if download.git_blob:
        content = file.read_bytes()
        expected, found = download.git_blob, hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    if found != expected:
        rejected = file.replace(file.with_name(f"rejected-{file.name}"))
        raise RunFailed(
            f"{download.name} has the checksum {found}, where its card has {expected}. Nothing was unpacked. "
            f"It is kept as {rejected}, and the same command fetches it again."
        )


def _unpack(archive: Path, gives: tuple[str, ...]) -> None:
    """Unpack beside the archive, and move each wanted path into the data folder only when all are whole."""
    folder = arrivals() / "unpacking"
    shutil.rmtree(folder, ignore_errors=True)  # A killed process may have left it.
    try:
        for name, content in tqdm(_members(archive), f"unpack {archive.name}", unit=" files", delay=2):
            path = PureWindowsPath(name)  # it splits at both kinds of slash, and knows drives
            if content is None or path.anchor or ".." in path.parts:
                raise BadInput(f"{archive} is refused: {name!r} is a link, or points outside its folder")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("wb") as file:
                shutil.copyfileobj(content, file)
        absent = [data_dir() / path for path in gives if not (data_dir() / path).exists()]
        for source, target in [(_find(folder, path, archive), path) for path in absent]:
            _move(source, target)
    except (zipfile.BadZipFile, tarfile.TarError, EOFError) as error:
        raise BadInput(f"{archive} is damaged ({error}). Delete it to fetch it again.") from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes] | None]]:
    """Yield each file's name and content, or None for a link. tarfile has no filter before Python 3.11.4."""
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            yield from ((it.filename, zipped.open(it)) for it in zipped.infolist() if not it.is_dir())
    else:
        with tarfile.open(archive) as tar:
            entries = (it for it in tar if not it.isdir())
            yield from ((it.name, tar.extractfile(it) if it.isfile() else None) for it in entries)


def _find(folder: Path, target: Path, archive: Path) -> Path:
    """Return the shallowest entry with the target's name, since archives differ in their top folders."""
    level = [folder]
    while level:
        if found := next((each / target.name for each in level if (each / target.name).exists()), None):
            return found
        level = sorted(inner for each in level for inner in each.glob("*/") if inner.name != "__MACOSX")
    raise BadInput(f"{archive} holds no {target.name}. Unpack it by hand, so that {target} exists.")


def _move(source: Path, target: Path) -> None:
    """Let the target appear only once it is whole, even where a link puts it on another disk."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    shutil.move(source, partial)
    partial.rename(target)
