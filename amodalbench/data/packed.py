"""Hold labels as arrays, and cache in that form the splits whose masks are pictures, perhaps millions.

Reading a Python object changes its reference count, so the system copies its page of memory for each loader
worker. Bytes and arrays have one count, however long they are, so forked processes share them.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import chain
from pathlib import Path
from resource import RUSAGE_SELF, getrusage
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
import numpy as np
from joblib import Parallel, cpu_count, delayed
from msgspec import Struct
from numpy.typing import NDArray
from tqdm import tqdm

from amodalbench.data.formats import native
from amodalbench.data.formats.coco import visible_field
from amodalbench.data.formats.jsonfile import paused_collector
from amodalbench.data.schema import Dataset, Frame, Id, Instance
from amodalbench.errors import BadInput
from amodalbench.files import key_of, locking, stamps, work_dir, write_atomic
from amodalbench.masks import rle
from amodalbench.masks.rle import Ints

PASTE_ADVICE = "`amodalbench data paste` makes an amodal set of them"

T = TypeVar("T")
VERSION = 6  # of the cache; raise it when a reader changes its result
FILES_PER_PROCESS = 5000  # fewer don't pay for starting one


class Ragged:
    """It holds lists of numbers in one array."""

    def __init__(self, flat: NDArray[Any], lengths: Ints) -> None:
        self.flat, self._ends = flat, np.r_[0, np.cumsum(lengths)]

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> NDArray[Any]:
        return self.flat[self._ends[index] : self._ends[index + 1]]


class Packed(Generic[T]):
    """It holds items of a msgspec type, as `lines` wrote them. Each read makes a new copy of the item."""

    def __init__(self, text: NDArray[np.uint8], lengths: Ints, type_: Any) -> None:
        self._decoder, self._lines = msgspec.json.Decoder(type_), Ragged(text, lengths)

    def __len__(self) -> int:
        return len(self._lines)

    def __getitem__(self, index: int) -> T:
        return self._decoder.decode(self._lines[index].data)


def lines(items: Sequence[Any]) -> tuple[NDArray[np.uint8], Ints]:
    """Return a line of JSON for each item, and each line's length."""
    text = np.frombuffer(msgspec.json.Encoder().encode_lines(items), np.uint8)
    return text, np.diff(np.flatnonzero(text == ord("\n")), prepend=-1)


def seen(instances: list[Instance]) -> list[Instance]:
    """Return the objects that have a visible pixel."""
    # An empty mask is one run, which takes few characters, so most masks need not be measured.
    return [
        each
        for each in instances
        if not each.crowd and (mask := each.visible) and (len(mask["counts"]) > 16 or rle.area(mask))
    ]


def seen_tracks(dataset: Dataset) -> list[list[Instance]]:
    """Return each object's instances in which it shows."""
    for instance in dataset.instances:
        if instance.visible is None and not instance.crowd:
            advice = f". If its masks are the visible parts, {PASTE_ADVICE}" if dataset.modal else ""
            raise BadInput(
                f"{dataset.name}: completion starts from visible masks, and "
                f"{dataset.describe(instance)} has none ({visible_field(dataset.format)}){advice}"
            )
    return list(filter(None, map(seen, dataset.tracks)))


class Labels(NamedTuple):
    """It holds a dataset's N instances as arrays."""

    text: NDArray[np.uint8]  # their `lines`
    lengths: Ints  # (N,)
    frames: Ints  # (N,)
    labelled: NDArray[np.bool_]  # (N,): whether it has an amodal mask
    tracked: Ints  # `seen_tracks`, end to end, as positions in N
    track_lengths: Ints

    @classmethod
    def of(cls, dataset: Dataset) -> "Labels":
        if isinstance(dataset, Stored) and dataset.packed:
            return dataset.packed
        with paused_collector():
            instances, tracks = dataset.instances, seen_tracks(dataset)
            position = {id(each): at for at, each in enumerate(instances)}
            return cls(
                *lines(instances),
                np.array([each.frame for each in instances], np.int64),
                np.array([each.amodal is not None for each in instances], np.bool_),
                np.array([position[id(each)] for each in chain(*tracks)], np.int64),
                np.array([len(track) for track in tracks], np.int64),
            )


class Stored(Dataset):
    """This dataset's instances become Python objects only if they are asked for. Training never asks."""

    packed: Labels | None = None  # a copy made by `dataclasses.replace` has instances of its own instead

    @cached_property
    def instances(self) -> list[Instance]:  # type: ignore[override]
        assert self.packed
        with paused_collector():
            return msgspec.json.Decoder(Instance).decode_lines(self.packed.text.data)

    @property
    def instance_count(self) -> int:
        return len(self.packed.lengths if self.packed else self.instances)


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
    """Return the split and its digest. It is parsed in parallel, and again only when a file has changed."""
    digests, counts = zip(*_folder_digests(folder, layout.watched), strict=True)
    home = work_dir() / "parsed" / key_of(str(folder.resolve()))
    cache = home / key_of(VERSION, native.VERSION, format_, digests)
    with locking(home / "lock", f"read {folder}"):  # runs that start together parse once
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
    state = ascii((watched.folder.absolute().name, opened, named))
    return hashlib.sha256(state.encode()).hexdigest(), 1 + len(opened)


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
