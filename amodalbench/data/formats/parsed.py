"""Parse a split whose masks are pictures. It can hold millions, so it is parsed in parallel, and cached."""

import hashlib
import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from resource import RUSAGE_SELF, getrusage
from typing import Any

import msgspec
from filelock import FileLock
from joblib import Parallel, cpu_count, delayed
from msgspec import Struct
from tqdm import tqdm

from amodalbench.data.formats import native
from amodalbench.data.packed import Labels, Stored
from amodalbench.data.schema import Dataset, Frame, Id, Instance
from amodalbench.files import key_of, stamps, work_dir, write_atomic

VERSION = 5  # raise it when a reader changes its result
FILES_PER_PROCESS = 5000  # fewer don't pay for starting one


@dataclass
class Part:
    """A video, a scene or a few stills. `Instance.frame` counts from its first frame."""

    frames: list[Frame] = field(default_factory=list)
    instances: list[Instance] = field(default_factory=list)
    unusable: list[str] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)  # annotations that became no instance


@dataclass
class Watched:
    """The files of one folder that a reader depends on, by how their names start."""

    folder: Path
    opened: tuple[str, ...] = ("",)
    named: tuple[str, ...] = ()  # only their being there matters


@dataclass
class SplitLayout:
    """The files that one split consists of, and the functions that read them."""

    format: str
    watched: list[Watched]
    parts: Callable[[], list[Callable[[], Part]]]
    class_name: Callable[[Id], str] = lambda _: "object"
    facts: Any = None  # whatever else decides the result


class _Summary(Struct):
    """All of a parsed split but its instances."""

    digest: str  # of the split in our own format
    format: str
    categories: list[tuple[Id, str]]
    frames: list[Frame]
    unusable: list[str]
    left_out: dict[str, int]


@dataclass(frozen=True)
class Parsed:
    folder: Path
    summary: _Summary
    labels: Labels

    def read(self) -> Dataset:
        it = self.summary
        dataset = Stored(str(self.folder), it.format, self.folder, dict(it.categories), it.frames, [])
        dataset.unusable, dataset.left_out = list(it.unusable), dict(it.left_out)
        dataset.hold(self.labels)
        return dataset


def parse(folder: Path, layout: SplitLayout) -> Parsed:
    """Return the split from its cache, which is made again whenever a source file has changed."""
    digests, counts = zip(*_folder_digests(folder, layout.watched), strict=True)
    home = work_dir() / "parsed" / key_of(str(folder.resolve()))
    home.mkdir(parents=True, exist_ok=True)
    cache = home / key_of(VERSION, native.VERSION, layout.format, layout.facts, digests)
    with FileLock(home / "lock"):  # runs that start together parse once
        if not (cache / "summary.json").is_file():
            _store(_read_parts(folder, layout, sum(counts)), cache)
            for stale in set(home.iterdir()) - {cache, home / "lock"}:
                shutil.rmtree(stale) if stale.is_dir() else stale.unlink()
        summary = msgspec.json.decode((cache / "summary.json").read_bytes(), type=_Summary)
        return Parsed(folder, summary, Labels.load(cache))


def _store(dataset: Dataset, cache: Path) -> None:
    """Write the cache. The summary comes last, and marks it as whole."""
    cache.mkdir(exist_ok=True)
    Labels.of(dataset).save(cache)
    digest, classes = hashlib.sha256(native.encode(dataset)).hexdigest(), list(dataset.categories.items())
    summary = _Summary(digest, dataset.format, classes, dataset.frames, dataset.unusable, dataset.left_out)
    write_atomic(cache / "summary.json", msgspec.json.encode(summary))


def _folder_digests(folder: Path, watched: list[Watched]) -> list[tuple[str, int]]:
    """Use threads on a network disk, where the time goes in waiting. On a local one they only contend."""
    waits = getrusage(RUSAGE_SELF).ru_nvcsw
    first = _folder_digest(watched[0])
    slow = getrusage(RUSAGE_SELF).ru_nvcsw - waits > first[1] / 10
    with ThreadPoolExecutor(16) as threads:
        rest = (threads.map if slow else map)(_folder_digest, watched[1:])
        return [first, *_progress(rest, len(watched) - 1, f"checking {folder}")]


def _folder_digest(watched: Watched) -> tuple[str, int]:
    """Return a digest of the files' stamps, and how many files that took."""
    folder = os.path.realpath(watched.folder)
    names = sorted(os.listdir(folder)) if watched.folder.is_dir() else []  # noqa: PTH208
    opened = stamps([f"{folder}/{name}" for name in names if name.startswith(watched.opened)])
    named = [name for name in names if name.startswith(watched.named)]
    return hashlib.sha256(ascii((opened, named)).encode()).hexdigest(), 1 + len(opened)


def _progress(items: Iterable[Any], total: int, label: str) -> Iterator[Any]:
    return iter(tqdm(items, label, total, leave=False, unit="part", delay=2, mininterval=1))


def _read_parts(folder: Path, layout: SplitLayout, files: int) -> Dataset:
    dataset, readers = Dataset(str(folder), layout.format, folder, {}, [], []), layout.parts()
    processes = max(1, min(cpu_count(), len(readers), files // FILES_PER_PROCESS))
    parts = Parallel(processes, return_as="generator", idle_worker_timeout=5)(
        delayed(reader)() for reader in readers
    )
    for part in _progress(parts, len(readers), f"reading {folder}"):
        for instance in part.instances:
            instance.frame += len(dataset.frames)
        dataset.frames += part.frames
        dataset.instances += part.instances
        dataset.unusable += [each.replace(f"{folder.absolute()}/", "") for each in part.unusable]
        for reason, count in part.left_out.items():
            dataset.leave_out(reason, count)
    used = {each.category_id for each in dataset.instances} or {1}
    dataset.categories = {id_: layout.class_name(id_) for id_ in sorted(used)}
    return dataset
