"""Parse a split whose masks are pictures. It can hold millions, so it is parsed in parallel, and cached."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from resource import RUSAGE_SELF, getrusage
from typing import NamedTuple

import msgspec
import numpy as np
from filelock import FileLock
from joblib import Parallel, cpu_count, delayed
from msgspec import Struct
from tqdm import tqdm

from amodalbench.data.formats import native
from amodalbench.data.packed import Labels, Stored
from amodalbench.data.schema import Dataset, Frame, Id
from amodalbench.files import key_of, stamps, work_dir, write_atomic

VERSION = 6  # raise it when a reader changes its result
FILES_PER_PROCESS = 5000  # fewer don't pay for starting one


class Watched(NamedTuple):
    """A reader depends on the files of this folder whose names start in these ways."""

    folder: Path
    opened: tuple[str, ...] = ("",)
    named: tuple[str, ...] = ()  # only their being there matters


class SplitLayout(NamedTuple):
    """It lists the files of one split, and the functions that each read a video, a scene or a few stills."""

    watched: list[Watched]
    parts: Iterator[Callable[[], Dataset]]  # a generator, so that a cached split is not listed again
    class_name: str = "object"  # it is formatted with the class's id


class _Summary(Struct):
    """It holds all of a parsed split but its instances."""

    digest: str  # of the split in our own format
    categories: list[tuple[Id, str]]
    frames: list[Frame]
    unusable: list[str]
    left_out: dict[str, int]


def parse(folder: Path, format_: str, layout: SplitLayout) -> tuple[Stored, str]:
    """Return the split and its digest from the cache, which is made again whenever a file has changed."""
    digests, counts = zip(*_folder_digests(folder, layout.watched), strict=True)
    home = work_dir() / "parsed" / key_of(str(folder.resolve()))
    cache = home / key_of(VERSION, native.VERSION, format_, digests)
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "lock"):  # runs that start together parse once
        if not (cache / "summary.json").is_file():  # it is written last, and marks the cache as whole
            whole = _read_parts(folder, layout, sum(counts))
            cache.mkdir(exist_ok=True)
            for name, array in Labels.of(whole)._asdict().items():
                np.save(cache / f"{name}.npy", array)
            digest, classes = hashlib.sha256(native.encode(whole)).hexdigest(), list(whole.categories.items())
            summary = _Summary(digest, classes, whole.frames, whole.unusable, whole.left_out)
            write_atomic(cache / "summary.json", msgspec.json.encode(summary))
            for stale in set(home.iterdir()) - {cache, home / "lock"}:
                shutil.rmtree(stale) if stale.is_dir() else stale.unlink()
        summary = msgspec.json.decode((cache / "summary.json").read_bytes(), type=_Summary)
        dataset = Stored(str(folder), format_, folder, dict(summary.categories), summary.frames)
        dataset.unusable, dataset.left_out = summary.unusable, summary.left_out
        # The files are mapped, so that runs on one machine share them too.
        arrays = (np.load(cache / f"{name}.npy", mmap_mode="r") for name in Labels._fields)
        dataset.packed = Labels(*map(np.asarray, arrays))
        del dataset.instances
    return dataset, summary.digest


def _folder_digests(folder: Path, watched: list[Watched]) -> list[tuple[str, int]]:
    """Use threads on a network disk, where the time goes in waiting. On a local one they only contend."""
    waits = getrusage(RUSAGE_SELF).ru_nvcsw
    first = _folder_digest(watched[0])
    slow = getrusage(RUSAGE_SELF).ru_nvcsw - waits > first[1] / 10
    with ThreadPoolExecutor(16) as threads:
        rest = (threads.map if slow else map)(_folder_digest, watched[1:])
        return [first, *tqdm(rest, f"checking {folder}", len(watched) - 1, leave=False, delay=2)]


def _folder_digest(watched: Watched) -> tuple[str, int]:
    """Return a digest of the files' stamps, and how many files that took."""
    folder = os.path.realpath(watched.folder)
    names = sorted(os.listdir(folder)) if watched.folder.is_dir() else []  # noqa: PTH208
    opened = stamps([f"{folder}/{name}" for name in names if name.startswith(watched.opened)])
    named = [name for name in names if name.startswith(watched.named)]
    return hashlib.sha256(
        ascii((watched.folder.absolute().name, opened, named)).encode()
    ).hexdigest(), 1 + len(opened)


def _read_parts(folder: Path, layout: SplitLayout, files: int) -> Dataset:
    dataset, tasks = Dataset(str(folder)), [delayed(reader)() for reader in layout.parts]
    processes = max(1, min(cpu_count(), len(tasks), files // FILES_PER_PROCESS))
    parts = Parallel(processes, return_as="generator", idle_worker_timeout=5)(tasks)
    for part in tqdm(parts, f"reading {folder}", len(tasks), leave=False, delay=2, mininterval=1):
        dataset.extend(part)
    dataset.unusable = [each.replace(f"{folder.absolute()}/", "") for each in dataset.unusable]
    used = {each.category_id for each in dataset.instances} or {1}
    dataset.categories = {id_: layout.class_name.format(id_) for id_ in sorted(used)}
    return dataset
