"""Open any supported dataset: find a folder's splits, and recognise each one's format from its content."""

import dataclasses
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from functools import lru_cache
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from amodalbench.data.formats.coco import TopLevel, read_coco, read_detectron2
from amodalbench.data.formats.jsonfile import id_order, paused_collector, read_bytes, read_json
from amodalbench.data.listing import is_image
from amodalbench.data.schema import SPLITS, Dataset, Id, class_key
from amodalbench.errors import BadInput
from amodalbench.files import file_digest, work_dir

READERS_VERSION = 2  # of LabelMe, CVAT and COCO's `ignore`; raise it when the same file gives another result
_SPLIT_NAME = re.compile(r"(?:instances_)?(train|val|test)(?:ing|id|idation|\d{4})?", re.IGNORECASE)
_ONE_FILE = ("annotations.xml", "_annotations.coco.json", "annotations/instances_*.json", "default.xml")
PICTURED = ("movi", "bop", "osd-amodal", "davis")  # the formats whose masks are picture files
_FILES_TRIED = 20  # to tell a folder of LabelMe's files


def read_dataset(path: Path, images: Path | None = None) -> Dataset:
    """Read a file, a folder, or a folder's `test` split. The photos are in `images`, or with the labels."""
    path = locate(path, "test")
    with paused_collector():
        if not path.is_dir():
            dataset = _read_file(path, images)
        elif (format_ := _require_format(path)) in PICTURED:
            dataset = copy(parsed_split(format_, path.absolute(), work_dir())[0])
            dataset.name, dataset.root, dataset.notes = str(path), path, []
        else:
            dataset = _reader(format_).read(path, images)
    dataset.root = images or dataset.root
    _merge_spellings(dataset)
    return dataset


def _merge_spellings(dataset: Dataset) -> None:
    """Make `Disc` and `disc ` one class. It keeps the first of its ids that an object has."""
    if len(set(map(class_key, dataset.categories.values()))) == len(dataset.categories):
        return
    used, kept = {each.category_id for each in dataset.instances}, dict[str, Id]()
    for id_ in sorted(dataset.categories, key=lambda id_: (id_ not in used, id_order(id_))):
        if (first := kept.setdefault(class_key(dataset.categories[id_]), id_)) != id_:
            dataset.same_class[id_] = first
    dataset.categories = {id_: name for id_, name in dataset.categories.items() if id_ in kept.values()}
    for each in dataset.instances:
        each.category_id = dataset.same_class.get(each.category_id, each.category_id)
    for cached in ("category_ids", "labels"):
        vars(dataset).pop(cached, None)


def _read_file(path: Path, images: Path | None) -> Dataset:
    if path.suffix == ".pkl":
        return _reader("kitti").read(path)
    start = read_bytes(path, count=256)
    if start.startswith(b"PK\x03\x04"):
        raise BadInput(f"{path} is a ZIP archive; unpack it, and name the annotations in it")
    if re.match(rb"[\xef\xbb\xbf\xfe\xff\0\s]*<", start):
        return _reader("cvat").read(path, images)
    outline = read_json(path, TopLevel | list[TopLevel])
    if isinstance(outline, list):
        if any(record.annotations is not None for record in outline):
            return read_detectron2(path, images or path.parent)
        raise BadInput(f"{path}: a list, as predictions are; ground truth has `images` and `annotations`")
    if outline.format == Raw(b'"amodalbench"'):
        return _reader("native").read_native(path)
    if outline.shapes and not outline.annotations:
        return _reader("labelme").read(path, images)
    return read_coco(path, outline, images)


def join(parts: Sequence[Dataset], name: str) -> Dataset:
    """Join several sets of stills, such as D2SA's two training files.

    Ids are kept if they are distinct. If image ids collide, all images are numbered afresh from 1, in
    order; likewise annotations.
    """
    whole = Dataset(name, parts[0].format, parts[0].root, modal=all(part.modal for part in parts))
    for part in parts:
        for id_, class_name in part.categories.items():
            if class_key(earlier := whole.categories.setdefault(id_, class_name)) != class_key(class_name):
                place = f"{part.name}: categories, id {id_!r}"
                raise BadInput(f"{place}: {class_name!r} here, but {earlier!r} in the other file")
        folder = Path(os.path.relpath(part.root.resolve(), whole.root.resolve()))
        frames = [replace(frame, path=(folder / frame.path).as_posix()) for frame in part.frames]
        unusable = [f"{Path(part.name).name}: {each}" for each in part.unusable]
        whole.extend(dataclasses.replace(part, frames=frames, unusable=unusable))
    if len({frame.id for frame in whole.frames}) < len(whole.frames):
        whole.frames = [replace(frame, id=number) for number, frame in enumerate(whole.frames, 1)]
    if len({each.id for each in whole.instances}) < len(whole.instances):
        whole.instances = [replace(it, id=id_, region=None) for id_, it in enumerate(whole.instances, 1)]
    _merge_spellings(whole)
    return whole


def movi_list(folder: Path) -> Path | None:
    lists = (folder / "instance_list.npy", folder.parent / f"{folder.name}_instance.txt")
    return next(filter(Path.is_file, lists), None)


def _is_bop(folder: Path) -> bool:
    return any(folder.glob("scene_gt*.json")) or any(folder.glob("*/scene_gt*.json"))


def _is_labelme(folder: Path) -> bool:
    for above in ("", "[!.]*/"):
        for file in islice(folder.glob(f"{above}[!.]*.[jJ][sS][oO][nN]"), _FILES_TRIED):
            with suppress(BadInput):
                if read_json(file, TopLevel).shapes:
                    return True
    return False


def _format_of(folder: Path) -> str | None:
    """Return the format of a folder that is one split."""
    folder = folder.absolute()
    if movi_list(folder):
        return "movi"
    if (folder / "amodal_annotation").is_dir():
        return "osd-amodal"
    if (folder / "Annotations").is_dir() and (folder / "JPEGImages").is_dir():
        return "davis"
    if _is_bop(folder):
        return "bop"
    if folder.parent.name == "images" and (folder.parents[1] / "annotations.xml").is_file():
        return "cvat"
    return "labelme" if _is_labelme(folder) else None


def _require_format(folder: Path) -> str:
    if not (name := _format_of(folder)):
        raise BadInput(
            f"{folder}: not a dataset's folder. That holds train.json, val.json or test.json; an export of "
            "Roboflow (as COCO), CVAT or LabelMe; BOP's scenes; KITTI's car_data/; OSD's amodal_annotation/; "
            "DAVIS's JPEGImages/ and Annotations/; MOVi's instance_list.npy; or MOViD-A's test_instance.txt"
        )
    return name


def _reader(name: str) -> Any:
    """Import a reader on use, so that scoring a JSON file doesn't wait for the image libraries."""
    return import_module(f"amodalbench.data.formats.{name}")


def _only_file(folder: Path) -> Path | None:
    """Return the annotation file of a folder as CVAT, Datumaro or Roboflow export it."""
    files = [file for pattern in _ONE_FILE for file in folder.glob(pattern)]
    return files[0] if len(files) == 1 else None


def splits_of(folder: Path) -> dict[str, Path]:
    """Return where each split's annotations are. Anything but a folder of splits has none."""
    found: dict[str, Path] = {}
    named: dict[str, Path] = {}
    for place in _named_like_splits(folder):
        labels = place if place.is_file() else _only_file(place) or (place if _format_of(place) else None)
        if labels and (match := _SPLIT_NAME.fullmatch(place.stem)):
            first = named.setdefault(split := match[1].lower(), place)
            if first.stem != place.stem:
                raise BadInput(f"both {first} and {place} could be the {split} split; name the one you mean")
            found.setdefault(split, labels)
    for split in (each for each in SPLITS if each not in found):
        if (file := folder / f"car_data/{split}_data.pkl").is_file():
            found[split] = file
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


def label_digests(path: Path) -> list[str]:
    """Return digests that together cover one split's annotations, and the way that they are read."""
    if path.suffix == ".pkl":
        return _reader("kitti").digests(path)
    if path.is_file():
        # The official files have none of these marks, so their results stay current.
        text = read_bytes(path)
        changed = any(mark in text for mark in (b'"shapes"', b"<annotations", b'"ignore"'))
        return [file_digest(path), f"reader {READERS_VERSION}"] if changed else [file_digest(path)]
    if (name := _require_format(path)) in PICTURED:
        return [parsed_split(name, path.absolute(), work_dir())[1]]
    return [*_reader(name).digests(path), f"reader {READERS_VERSION}"]


@lru_cache(maxsize=16)
def parsed_split(format_: str, folder: Path, work: Path) -> tuple[Dataset, str]:
    """Return a split and its digest. They are kept, since comparing many files with the cache is slow."""
    return _reader("mask_folders").read(format_, folder)
