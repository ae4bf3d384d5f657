"""Hash a dataset's files. Reading them all is slow, so each answer is cached until a file is touched."""

import hashlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from amodalbench.data.schema import Dataset, Frame
from amodalbench.errors import BadInput
from amodalbench.files import file_digest, key_of, stamps, work_dir, write_atomic


def in_threads(work: Callable[[Any], Any], files: list[Any], doing: str = "hashing files") -> list[Any]:
    from tqdm.contrib.concurrent import thread_map  # scoring a file doesn't wait for it

    return thread_map(work, files, desc=doing, max_workers=8, leave=False, delay=2)


def paths_of(dataset: Dataset, kind: str, frames: Iterable[Frame] | None = None) -> list[str]:
    """List the frames' files of one kind: `images`, or a field of `Frame` that has a `path`."""
    root, frames = dataset.root.absolute(), dataset.frames if frames is None else frames
    files = (frame if kind == "images" else getattr(frame, kind) for frame in frames)
    return [file.path if file.path.startswith("/") else f"{root}/{file.path}" for file in files if file]


def files_key(dataset: Dataset, kind: str) -> str:
    """Hash the bytes of those files of one kind that are there."""
    paths = paths_of(dataset, kind)
    present = filter(Path.is_file, map(Path, paths))
    return _cached("files", paths, lambda: key_of(in_threads(file_digest, list(present))))


def image_digests(dataset: Dataset) -> list[str | None]:
    """Hash each frame's decoded pixels, so that a lossless copy in another format has the same digest.

    It is None where the image is missing or unreadable.
    """
    paths = paths_of(dataset, "images")
    return _cached("pixels", paths, lambda: in_threads(_pixel_digest, list(map(Path, paths))))


def _pixel_digest(path: Path) -> str | None:
    from amodalbench.data.pixels import read_image  # scoring a file doesn't wait for the image libraries

    try:
        rgb = read_image(path)
    except BadInput:
        return None
    return hashlib.sha256(repr(rgb.shape).encode() + rgb.tobytes()).hexdigest()[:16]


def _cached(name: str, paths: list[str], compute: Callable[[], Any]) -> Any:
    state = hashlib.sha256(json.dumps(stamps(paths)).encode()).hexdigest()[:16]
    file = work_dir() / "cache" / f"{name}-{state}.json"
    if not file.exists():
        write_atomic(file, json.dumps(compute()).encode())
    return json.loads(file.read_bytes())
