"""Cache what is slow to make for a frame: its pictures, and a method's features of it.

The latest frames are in memory, and others may be on disk. No result depends on what a cache holds.
"""

import os
import shutil
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, lru_cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import cv2
import numpy as np
import PIL
import safetensors.torch
import torch
from cachetools import LRUCache
from safetensors import SafetensorError

from amodalbench.data.digests import paths_of
from amodalbench.data.pixels import InMemory
from amodalbench.data.schema import Dataset
from amodalbench.engine.processes import say
from amodalbench.errors import BadInput, RunFailed
from amodalbench.files import key_of, stamps, work_dir, write_atomic
from amodalbench.plugins.completion import Completer, Tensors
from amodalbench.plugins.inputs import PICTURES, Array

MEMORY_BYTES = 2**29  # for each kind of picture, and again for a method's features
VARIABLE, DEFAULT_GB = "AMODALBENCH_CACHE_GB", 20
FORMAT_VERSION = 1  # raise it too when an image is decoded to other pixels
SPARE_BYTES = 2**32  # of the disk, left for checkpoints and predictions
_IN_USE_SECONDS = 600  # two trainings would otherwise clear each other's folders by turns
_RECOUNT_SHARE = 0.01  # other processes write here too, so each counts afresh after adding this much


class DiskCache:
    """Keeps one folder of the cache. It deletes idle folders for room, and skips writes when that fails.

    The folder outlives this process, so its name and each file's must cover all that the content depends on.
    """

    def __init__(self, name: str) -> None:
        self.folder = work_dir() / "cache" / "frames" / f"v{FORMAT_VERSION}-{name}"
        self.limit = _disk_limit()
        self._room, self._full = 0, False

    @classmethod
    def temporary(cls) -> Self:
        disk = cls(f"temporary-{uuid4().hex}")
        weakref.finalize(disk, shutil.rmtree, disk.folder, ignore_errors=True)
        return disk

    def get(self, name: str, read: Callable[[Path], Any]) -> Any:
        """Return what `read` makes of the file, or None if it is missing or damaged."""
        with suppress(OSError, ValueError, SafetensorError):
            os.utime(self.folder)  # which marks it as in use
            return read(self.folder / name)

    def put(self, name: str, content: bytes) -> None:
        with suppress(OSError):  # another process has cleared the folder, or filled the disk
            if len(content) > self._room and not self._full:
                self._room = self._make_room(max(len(content), int(_RECOUNT_SHARE * self.limit)))
                self._full = len(content) > self._room
                if self._full and self.limit:
                    say(f"The frame cache is full, which slows this run. Free the disk or raise {VARIABLE}.")
            if not self._full:
                self._room -= len(content)
                write_atomic(self.folder / name, content)

    def _make_room(self, wanted: int) -> int:
        self.folder.mkdir(parents=True, exist_ok=True)
        folders = sorted(self.folder.parent.iterdir(), key=lambda each: each.stat().st_mtime)
        # A file that is being written may be renamed at any moment, and then has no stamp.
        sizes = {each: sum(stamp[2] for stamp in stamps([*each.glob("*")]) if stamp) for each in folders}
        room = min(self.limit - sum(sizes.values()), shutil.disk_usage(self.folder).free - SPARE_BYTES)
        for folder in folders:
            idle = time.time() - folder.stat().st_mtime > _IN_USE_SECONDS
            if room < wanted and idle and folder != self.folder:
                shutil.rmtree(folder, ignore_errors=True)
                room += sizes[folder]
        return min(room, wanted)


def _disk_limit() -> int:
    text = os.environ.get(VARIABLE) or DEFAULT_GB
    with suppress(ValueError, OverflowError):
        if float(text) >= 0:
            return int(float(text) * 1e9)
    raise BadInput(f"{VARIABLE} must be a number of gigabytes, 0 or more, and it is {text!r}")


class PictureCache:
    """Reads each `Picture` input by its frame's position in the dataset. Arrays are shared, so read-only."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._videos: dict[str | None, list[int]] = {}
        self.times: dict[int, int] = {}  # each video frame's place in `scene_of`
        for position, frame in sorted(enumerate(dataset.frames), key=lambda each: each[1].index):
            if frame.video_id is not None:
                video = self._videos.setdefault(frame.video_id, [])
                self.times[position] = len(video)
                video.append(position)
        largest = max((frame.height * frame.width for frame in dataset.frames), default=1)
        self.capacity = {
            name: max(2, MEMORY_BYTES // (largest * each.channels * np.dtype(each.dtype).itemsize))
            for name, each in PICTURES.items()
        }
        self.in_memory = {name: lru_cache(n)(partial(self._load, name)) for name, n in self.capacity.items()}
        self._disk: DiskCache | None = None
        self.digest, self._video_stamp = cache(self._digest), cache(self._stamp)

    def expect_training(self) -> None:
        """Training draws at random and returns to each frame, so a large set is cached on disk instead."""
        for name, capacity in self.capacity.items():
            if len(self.dataset.frames) > 4 * capacity:  # each worker's memory would hold too few to help
                self.in_memory[name] = lru_cache(max(2, capacity // 64))(partial(self._load, name))
        if not isinstance(self.dataset, InMemory):
            key = key_of(PIL.__version__, cv2.__version__, str(self.dataset.root))
            self._disk = DiskCache(f"pixels-{key}")

    def read(self, name: str, position: int) -> Array:
        picture, frame = PICTURES[name], self.dataset.frames[position]
        if not self._disk or len(self.dataset.frames) <= self.capacity[name] or not picture.is_slow(frame):
            return self.in_memory[name](position)
        # All of a video's files count, since flow needs the next frame and 16-bit frames share one scale.
        stamp = self._stamp if frame.video_id is None else self._video_stamp
        shape = (frame.height, frame.width, picture.channels)
        file = f"{name}-{key_of(stamp(name, self.scene_of(position)[0]), frame.index, shape)}.raw"
        # The file is mapped, so that only a window's rows are read.
        array = self._disk.get(file, lambda path: np.memmap(path, picture.dtype, "r", shape=shape))
        if array is None:
            array = self.in_memory[name](position)
            self._disk.put(file, array.tobytes())
        return np.asarray(array)

    def scene_of(self, position: int) -> list[int]:
        """Return the positions of all the frames of this one's still or video, in time order."""
        return self._videos.get(self.dataset.frames[position].video_id, [position])

    def _stamp(self, name: str, position: int) -> str:
        frames = [self.dataset.frames[at] for at in self.scene_of(position)]
        files = [stamps(paths_of(self.dataset, kind, frames)) for kind in PICTURES[name].files]
        return sha256(repr((files, [frame.index for frame in frames])).encode()).hexdigest()

    def _digest(self, position: int) -> str:
        rgb = np.ascontiguousarray(self.in_memory["rgb"](position))
        return key_of(rgb.shape, sha256(rgb.data).hexdigest())

    def _load(self, name: str, position: int) -> Array:
        frame, scene = self.dataset.frames[position], self.scene_of(position)

        def image_after(steps: int) -> Array | None:
            time = self.times.get(position, 0) + steps
            follows = time < len(scene) and self.dataset.frames[scene[time]].index == frame.index + steps
            return self.read("rgb", scene[time]) if follows else None

        view = PICTURES[name].load(self.dataset, frame, image_after).view()  # the array may be the user's
        view.flags.writeable = False
        return view


class FeatureCache:
    """Calls a method's `encode_frame` once for each frame. Use it from the network's thread only.

    With `disk`, all frames are kept there. Without, only a video that memory can't hold is, until the next.
    """

    def __init__(self, method: Completer, pictures: PictureCache, disk: DiskCache | None = None) -> None:
        self.method, self.pictures, self.disk = method, pictures, disk
        self._memory: LRUCache[str, Tensors] = LRUCache(MEMORY_BYTES, _capped_bytes)
        self._disk_of_scene = lru_cache(1)(lambda first_frame: DiskCache.temporary())

    def __call__(self, position: int, mirrored: bool = False) -> Tensors:
        """Return copies on the method's device, which it may change."""
        device = next((each.device for each in self.method.parameters()), torch.device("cpu"))
        file = f"{self.pictures.digest(position)}{'-mirrored' if mirrored else ''}.safetensors"
        if file not in self._memory:
            scene = self.pictures.scene_of(position)
            disk = self.disk or self._disk_of_scene(scene[0])
            features = disk.get(file, lambda path: safetensors.torch.load(path.read_bytes()))
            if features is None:
                features = self._encode(position, mirrored, device)
                if self.disk or len(scene) * _capped_bytes(features) > MEMORY_BYTES:
                    disk.put(file, safetensors.torch.save(features))
            self._memory[file] = features
        return {name: each.to(device, copy=True) for name, each in self._memory[file].items()}

    def _encode(self, position: int, mirrored: bool, device: torch.device) -> Tensors:
        rgb, title = self.pictures.in_memory["rgb"](position), f"{self.method.info.name}'s `encode_frame`"
        # Nothing may depend on whether a frame was cached: not its precision, nor the next random number.
        with torch.autocast(device.type, enabled=False), torch.random.fork_rng([]):
            features = self.method.encode_frame(np.array(rgb[:, ::-1] if mirrored else rgb, order="C"))
        if not (isinstance(features, Mapping) and features and all(map(torch.is_tensor, features.values()))):
            raise RunFailed(f"{title} must return a dict of tensors")
        if any(each.requires_grad for each in features.values()):
            raise RunFailed(
                f"{title} uses a parameter that is trained, so its output can't be cached. "
                "Name that part in `frozen`, or use it in `forward`."
            )
        return {name: it.cpu().clone(memory_format=torch.contiguous_format) for name, it in features.items()}


def _capped_bytes(features: Tensors) -> int:
    """Count no more than the cache's size, so that it always takes the latest frame."""
    return min(sum(each.nbytes for each in features.values()), MEMORY_BYTES)
