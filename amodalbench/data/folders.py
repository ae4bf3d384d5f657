"""Recognise a dataset's folder: which splits it holds, and in which format."""

import re
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Raw, Struct

from amodalbench.data.formats.jsonfile import read_bytes, read_json
from amodalbench.data.listing import is_image
from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput
from amodalbench.files import file_digest, work_dir

SPLITS = ("train", "val", "test")
READERS_VERSION = 2  # of LabelMe, CVAT and COCO's `ignore`; raise it when the same file gives another result
_SPLIT_NAME = re.compile(r"(?:instances_)?(train|val|test)(?:ing|id|idation|\d{4})?", re.IGNORECASE)
_ONE_FILE = ("annotations.xml", "_annotations.coco.json", "annotations/instances_*.json", "default.xml")
_FILES_TRIED = 20  # to tell a folder of LabelMe's files


class _Format(NamedTuple):
    """A format whose split is a folder. Its name is that of the module in `formats` that reads it."""

    sign: str  # for messages
    recognises: Callable[[Path], object]
    parsed: bool = True  # its masks are pictures, so the module gives a `layout` and the result is cached


class _LabelMeFile(Struct):
    shapes: Raw = Raw()


def movi_list(folder: Path) -> Path | None:
    lists = (folder / "instance_list.npy", folder.parent / f"{folder.name}_instance.txt")
    return next(filter(Path.is_file, lists), None)


def _is_bop(folder: Path) -> bool:
    return any(folder.glob("scene_gt*.json")) or any(folder.glob("*/scene_gt*.json"))


def _is_cvat_subset(folder: Path) -> bool:
    return folder.parent.name == "images" and (folder.parents[1] / "annotations.xml").is_file()


def _is_labelme(folder: Path) -> bool:
    for above in ("", "[!.]*/"):
        for file in islice(folder.glob(f"{above}[!.]*.[jJ][sS][oO][nN]"), _FILES_TRIED):
            try:
                if read_json(file, _LabelMeFile).shapes:
                    return True
            except BadInput:
                continue
    return False


_FORMATS = {
    "movi": _Format("MOVi's instance_list.npy or MOViD-A's test_instance.txt", movi_list),
    "osd": _Format("OSD's amodal_annotation/", lambda folder: (folder / "amodal_annotation").is_dir()),
    "davis": _Format(
        "DAVIS's JPEGImages/ and Annotations/",
        lambda folder: (folder / "Annotations").is_dir() and (folder / "JPEGImages").is_dir(),
    ),
    "bop": _Format("BOP's scenes", _is_bop),
    "cvat": _Format("a CVAT export", _is_cvat_subset, parsed=False),
    "labelme": _Format("LabelMe's files", _is_labelme, parsed=False),
}


def _format_of(folder: Path) -> str | None:
    return next((name for name, each in _FORMATS.items() if each.recognises(folder.absolute())), None)


def reader(name: str) -> Any:
    """Import a reader on use, so that scoring a JSON file doesn't wait for the image libraries."""
    return import_module(f"amodalbench.data.formats.{name}")


def _only_file(folder: Path) -> Path | None:
    """Return the annotation file of a folder as CVAT, Datumaro or Roboflow export it."""
    files = [file for pattern in _ONE_FILE for file in folder.glob(pattern)]
    return files[0] if len(files) == 1 else None


def splits_of(folder: Path) -> dict[str, Path]:
    """Return where each split's annotations are. Anything but a folder of splits has none."""
    found: dict[str, Path] = {}
    for place in _named_like_splits(folder):
        labels = place if place.is_file() else _only_file(place)
        if labels is None and _format_of(place):
            labels = place
        if labels and (match := _SPLIT_NAME.fullmatch(place.stem)):
            found.setdefault(match[1].lower(), labels)
    for split in (each for each in SPLITS if each not in found):
        if (file := folder / f"car_data/{split}_data.pkl").is_file():
            found[split] = file
        elif movi_list(folder / split):
            found[split] = folder / split
        elif len(variants := [it for it in folder.glob(f"{split}_*") if _is_bop(it)]) == 1:
            found[split] = variants[0]  # such as T-LESS's test_primesense
    return {split: found[split] for split in SPLITS if split in found}


def _named_like_splits(folder: Path) -> list[Path]:
    """List the files and then the folders. An export of a single subset is no folder of splits."""
    named = sorted(entry for entry in folder.glob("*") if _SPLIT_NAME.fullmatch(entry.stem))
    photos = {entry.stem for entry in named if is_image(entry)}  # LabelMe saves test.json for test.jpg
    files = [it for it in named if it.suffix.lower() in (".json", ".xml") and it.stem not in photos]
    pattern = "images/*" if (folder / "annotations.xml").is_file() else "annotations/instances_*.json"
    subsets = sorted(entry for entry in folder.glob(pattern) if _SPLIT_NAME.fullmatch(entry.stem))
    places = files + list(filter(Path.is_dir, named))
    return places + [it for it in subsets if not is_image(it)] if len(subsets) > 1 else places


def locate(path: Path, split: str) -> Path:
    """Return one split of a folder that holds splits. Any other path is its own only split."""
    splits = splits_of(path)
    if splits and split not in splits:
        raise BadInput(f"{path} has no split {split!r}; it has {', '.join(splits)}")
    return splits.get(split) or _only_file(path) or path


def read_folder(folder: Path, images: Path | None) -> Dataset:
    if _FORMATS[name := _require_format(folder)].parsed:
        return _parsed(name, folder, folder.absolute(), work_dir()).read()
    return reader(name).read(folder, images)


def content(path: Path) -> list[str]:
    """Return digests that together cover one split's annotations, and the way that they are read."""
    if path.suffix == ".pkl":
        return reader("kitti").digests(path)
    if path.is_file():
        # The official files have none of these marks, so their results stay current.
        text = read_bytes(path)
        changed = any(mark in text for mark in (b'"shapes"', b"<annotations", b'"ignore"'))
        return [file_digest(path), f"reader {READERS_VERSION}"] if changed else [file_digest(path)]
    if _FORMATS[name := _require_format(path)].parsed:
        return [_parsed(name, path, path.absolute(), work_dir()).summary.digest]
    return [*reader(name).digests(path), f"reader {READERS_VERSION}"]


def clear_caches() -> None:
    """Forget the parsed splits. Comparing a large one's files with its cache takes seconds."""
    _parsed.cache_clear()


def _require_format(folder: Path) -> str:
    if not (name := _format_of(folder)):
        signs = [
            "train.json, val.json or test.json",
            "a Roboflow export in COCO's format",
            "KITTI's car_data/",
        ]
        signs += [each.sign for each in _FORMATS.values()]
        raise BadInput(f"{folder}: not a dataset's folder. That holds {'; or '.join(signs)}")
    return name


@lru_cache(maxsize=16)
def _parsed(name: str, folder: Path, *where: Path) -> Any:
    return reader("parsed").parse(folder, reader(name).layout(folder))
