"""Arrays on disk that can be computed again: a file may be missing, and a full shelf takes no more."""

import os
import shutil
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar
from uuid import uuid4

import numpy as np
import safetensors.torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from torch import Tensor

from amodalbench.errors import BadInput
from amodalbench.files import atomic, work_dir

VARIABLE, DEFAULT_GB = "AMODALBENCH_CACHE_GB", 20
FORMAT_VERSION = 1  # raise it too when an image is decoded to other pixels
_SPARE_BYTES = 2**32  # of the disk, left for checkpoints and predictions
_IN_USE_SECONDS = 600  # two trainings would otherwise clear each other's folders by turns
_RECOUNT_SHARE = 0.01  # other processes write here too, so each counts afresh after adding this much

Value = TypeVar("Value")


class Shelf:
    """One folder of the cache. To make room it deletes idle ones, the longest unused first."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.limit = folder, _limit()
        self._room, self._full, self._touched = 0, False, 0.0

    @classmethod
    def kept(cls, name: str) -> Self:
        """It outlives this process, so `name` and each key must cover all that the values depend on."""
        return cls(work_dir() / "cache" / "frames" / f"v{FORMAT_VERSION}-{name}")

    @classmethod
    def temporary(cls) -> Self:
        shelf = cls.kept(f"temporary-{uuid4().hex}")
        weakref.finalize(shelf, shutil.rmtree, shelf.folder, ignore_errors=True)
        return shelf

    def get_array(self, key: str, dtype: Any, shape: tuple[int, ...]) -> NDArray[Any] | None:
        """Read-only, and mapped from its file."""
        return self._get(f"{key}.raw", lambda path: np.asarray(np.memmap(path, dtype, "r", shape=shape)))

    def put_array(self, key: str, array: NDArray[Any]) -> None:
        self._put(f"{key}.raw", array.nbytes, array.tofile)

    def has_tensors(self, key: str) -> bool:
        return (self.folder / f"{key}.safetensors").exists()

    def get_tensors(self, key: str) -> dict[str, Tensor] | None:
        return self._get(f"{key}.safetensors", lambda path: safetensors.torch.load(path.read_bytes()))

    def put_tensors(self, key: str, tensors: dict[str, Tensor]) -> None:
        size = sum(each.nbytes for each in tensors.values())
        self._put(f"{key}.safetensors", size, lambda path: path.write_bytes(safetensors.torch.save(tensors)))

    def _get(self, name: str, read: Callable[[Path], Value]) -> Value | None:
        try:
            if time.time() - self._touched > _IN_USE_SECONDS / 10:
                os.utime(self.folder)
                self._touched = time.time()
            return read(self.folder / name)
        except (OSError, ValueError, SafetensorError):
            return None

    def _put(self, name: str, size: int, write: Callable[[Path], object]) -> None:
        with suppress(OSError):  # another process has cleared the folder, or filled the disk
            if size > self._room and not self._full:
                self._room = self._make_room(max(size, int(_RECOUNT_SHARE * self.limit)))
                self._full = size > self._room
            if not self._full:
                self._room -= size
                with atomic(self.folder / name) as partial:
                    write(partial)

    def _make_room(self, wanted: int) -> int:
        self.folder.mkdir(parents=True, exist_ok=True)
        folders = sorted(self.folder.parent.iterdir(), key=lambda each: each.stat().st_mtime)
        sizes = {folder: _size(folder) for folder in folders}
        room = min(self.limit - sum(sizes.values()), shutil.disk_usage(self.folder).free - _SPARE_BYTES)
        for folder in folders:
            idle = time.time() - folder.stat().st_mtime > _IN_USE_SECONDS
            if room < wanted and idle and folder != self.folder:
                shutil.rmtree(folder, ignore_errors=True)
                room += sizes[folder]
        return min(room, wanted)


def _size(folder: Path) -> int:
    total = 0
    for file in folder.glob("*"):
        with suppress(FileNotFoundError):  # a file being written is renamed at any moment
            total += file.stat().st_size
    return total


def _limit() -> int:
    text = os.environ.get(VARIABLE) or DEFAULT_GB
    with suppress(ValueError, OverflowError):
        if float(text) >= 0:
            return int(float(text) * 1e9)
    raise BadInput(f"{VARIABLE} must be a number of gigabytes, 0 or more, and it is {text!r}")
