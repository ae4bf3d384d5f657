"""Datasets that are a folder: one that holds splits, or one split whose labels are many files."""

import re
from functools import lru_cache
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Raw, Struct

from amodalbench.data.formats.jsonfile import read_json
from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput
from amodalbench.files import file_digest, work_dir

if TYPE_CHECKING:
    from amodalbench.data.formats.parsed import Parsed

SPLITS = ("train", "val", "test")
_FILES_TRIED = 20  # to tell a folder of LabelMe's files


class _Signs(Struct):
    shapes: Raw = Raw()


def by_number(name: str) -> list[int | str]:
    """A sorting key that puts 2.png before 10.png."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name))]


def format_of(folder: Path) -> str | None:
    """The module in `formats` that reads this folder as one split."""
    whole = folder.absolute()
    if (whole / "instance_list.npy").is_file() or (whole.parent / f"{whole.name}_instance.txt").is_file():
        return "movi"
    if (folder / "amodal_annotation").is_dir():
        return "osd"
    if (folder / "Annotations").is_dir() and (folder / "JPEGImages").is_dir():
        return "davis"
    if (folder / "annotations.xml").is_file():
        return "cvat"
    if (folder / "scene_gt.json").is_file() or any(folder.glob("*/scene_gt.json")):
        return "bop"
    files = (islice(folder.glob(pattern), _FILES_TRIED) for pattern in ("[!.]*.json", "[!.]*/[!.]*.json"))
    return "labelme" if any(_has_shapes(file) for each in files for file in each) else None


def _has_shapes(file: Path) -> bool:
    try:
        return bool(read_json(file, _Signs).shapes)
    except BadInput:
        return False


def splits_of(folder: Path) -> dict[str, Path]:
    """Where each split's annotations are; empty for anything but a folder of splits."""
    if not folder.is_dir():
        return {}
    found = {}
    for split in SPLITS:
        files = (folder / name for name in (f"{split}.json", f"{split}.xml", f"car_data/{split}_data.pkl"))
        if file := next(filter(Path.is_file, files), None):
            found[split] = file
        elif (folder / f"{split}_instance.txt").is_file() or format_of(folder / split):
            found[split] = folder / split
    return found


def locate(path: Path, split: str) -> Path:
    """A split of a folder that holds splits; any other path is its own only split."""
    splits = splits_of(path)
    if splits and split not in splits:
        raise BadInput(f"{path} has no split {split!r}; it has {', '.join(splits)}")
    path = splits.get(split, path)
    return path / "annotations.xml" if (path / "annotations.xml").is_file() else path


def read_folder(folder: Path, images: Path | None) -> Dataset:
    # The readers are imported on use, so that scoring a JSON file doesn't wait for the image libraries.
    if format_of(folder) == "labelme":
        from amodalbench.data.formats.labelme import read_labelme

        return read_labelme(folder, images)
    return _parsed(folder, folder.absolute(), work_dir()).read()


def content(path: Path) -> list[str]:
    """Digests that together cover one split's annotations."""
    if path.suffix == ".pkl":
        from amodalbench.data.formats import kitti

        calibration = sorted(path.absolute().parents[1].glob("Kitti/calib/*.txt"))
        files = filter(Path.is_file, (path, kitti.label_file(path), *calibration))
        return [*map(file_digest, files), f"reader {kitti.VERSION}"]
    if path.is_file():
        return [file_digest(path)]
    if format_of(path) == "labelme":
        from amodalbench.data.formats.labelme import json_files

        return [f"{file.relative_to(path).as_posix()} {file_digest(file)}" for file in json_files(path)]
    return [_parsed(path, path.absolute(), work_dir()).summary.digest]


def clear_caches() -> None:
    """Comparing a large split's files with its cache takes seconds, so it is done once until this call."""
    _parsed.cache_clear()


@lru_cache(maxsize=16)
def _parsed(folder: Path, *where: Path) -> "Parsed":
    from amodalbench.data.formats.parsed import parsed

    if not (name := format_of(folder)):
        raise BadInput(
            f"{folder}: not a dataset's folder. That holds train.json, val.json or test.json; or LabelMe's "
            "files; or CVAT's annotations.xml; or BOP's scenes; or OSD's amodal_annotation/; or DAVIS's "
            "JPEGImages/ and Annotations/; or MOVi's instance_list.npy; or MOViD-A's test_instance.txt; or "
            "KITTI's car_data/"
        )
    return parsed(folder, import_module(f"amodalbench.data.formats.{name}").layout(folder))
