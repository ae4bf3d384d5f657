"""A whole MOVi split. It can hold millions of mask files, so it is parsed in parallel, and once."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from filelock import FileLock
from joblib import Parallel, cpu_count, delayed
from tqdm import tqdm

from amodalbench.data.formats import movi
from amodalbench.data.formats.native import VERSION as NATIVE_VERSION
from amodalbench.data.formats.native import read_trusted, write_native
from amodalbench.data.schema import Dataset, Frame, Instance
from amodalbench.errors import BadInput
from amodalbench.files import key_of, work_dir

READER_VERSION = 1  # raise it when `movi.read_video` changes its result
VIDEOS_PER_PROCESS = 16  # fewer don't pay for starting one
_PARSED = ("segmentation_", "forward_flow_", "metadata.json", "data_ranges.json")


def read_split(folder: Path) -> Dataset:
    return replace(read_trusted(parsed(folder)), name=str(folder), format="movi", root=folder)


def parsed(folder: Path) -> Path:
    """The split as one file of our own format, made again whenever a source file has changed."""
    listing = movi.object_list(folder)
    if listing is None:
        raise BadInput(
            f"{folder}: not a dataset's folder. That holds train.json, val.json or test.json; or MOVi's "
            "instance_list.npy; or MOViD-A's test_instance.txt; or KITTI's car_data/"
        )
    videos = movi.read_object_list(listing)
    for name in videos:
        if not (folder / name).is_dir():
            raise BadInput(f"{listing} lists video {name}, but there is no folder {folder / name}")
    with ThreadPoolExecutor(16) as threads:  # on a network disk the time goes in waiting
        stamps = threads.map(_stamp, [folder / name for name in videos])
        key = key_of(
            READER_VERSION, NATIVE_VERSION, videos, list(_progress(stamps, len(videos), f"checking {folder}"))
        )
    cache = work_dir() / "parsed" / key_of(str(folder.resolve()))
    cache.mkdir(parents=True, exist_ok=True)
    path = cache / f"{key}.json"
    with FileLock(cache / "lock"):  # runs that start together parse once
        if not path.is_file():
            for stale in cache.glob("*.json"):
                stale.unlink()
            write_native(_parse(folder, videos), path)
    return path


def _stamp(video: Path) -> str:
    with os.scandir(video) as entries:
        stats = [(entry.name, entry.stat()) for entry in entries if entry.name.startswith(_PARSED)]
    return key_of(sorted(f"{name} {stat.st_size} {stat.st_mtime_ns}" for name, stat in stats))


def _progress(items: Iterator, total: int, label: str) -> Iterator:
    return iter(tqdm(items, label, total, leave=False, unit="video", delay=2, mininterval=1))


def _parse(folder: Path, videos: dict[str, movi.Objects]) -> Dataset:
    frames: list[Frame] = []
    instances: list[Instance] = []
    for more_frames, more_instances in _progress(
        _read_videos(folder, videos), len(videos), f"reading {folder}"
    ):
        for instance in more_instances:
            instance.frame += len(frames)
        frames += more_frames
        instances += more_instances
    return Dataset(str(folder), "movi", folder, movi.CATEGORIES, frames, instances)


def _read_videos(
    folder: Path, videos: dict[str, movi.Objects]
) -> Iterator[tuple[list[Frame], list[Instance]]]:
    names = sorted(videos, key=lambda name: (len(name), name))  # numbers come out in order
    processes = max(1, min(cpu_count(), len(names) // VIDEOS_PER_PROCESS))
    return Parallel(processes, return_as="generator", idle_worker_timeout=5)(
        delayed(movi.read_video)(folder.absolute() / name, videos[name]) for name in names
    )
