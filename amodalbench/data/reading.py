"""Open any supported dataset, recognising its format from the content."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Raw, Struct
from msgspec.structs import replace

from amodalbench.data import folders
from amodalbench.data.formats.coco import read_coco
from amodalbench.data.formats.detectron2 import read_detectron2
from amodalbench.data.formats.jsonfile import id_order, paused_collector, read_json
from amodalbench.data.schema import Dataset, Frame, Id, Instance, class_key
from amodalbench.errors import BadInput

_ABSENT = Raw()


class _Outline(Struct):
    format: Raw = _ABSENT
    images: Raw = _ABSENT
    annotations: Raw = _ABSENT
    categories: Raw = _ABSENT
    shapes: Raw = _ABSENT


def read_dataset(path: Path, images: Path | None = None) -> Dataset:
    """Read a file, a folder, or a folder's `test` split. The photos are in `images`, or with the labels."""
    path = folders.locate(path, "test")
    with paused_collector():
        dataset = folders.read_folder(path, images) if path.is_dir() else _read_file(path, images)
    if images is not None:
        dataset.root = images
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
    # Most readers are imported on use, so that scoring a COCO file doesn't wait for the image libraries.
    if path.suffix == ".pkl":
        return folders.reader("kitti").read_kitti(path)
    try:
        with path.open("rb") as file:
            start = file.read(256)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    if start.startswith(b"PK\x03\x04"):
        raise BadInput(f"{path} is a ZIP archive; unpack it, and name the annotations in it")
    if re.match(rb"[\xef\xbb\xbf\xfe\xff\0\s]*<", start):
        return folders.reader("cvat").read(path, images)
    outline = read_json(path, _Outline | list[_Outline])
    if isinstance(outline, list):
        if any(record.annotations for record in outline):
            return read_detectron2(path, images or path.parent)
        raise BadInput(
            f"{path}: a list, as predictions are; an annotation file has `images` and `annotations`"
        )
    if outline.format == Raw(b'"amodalbench"'):
        return folders.reader("native").read_native(path)
    if outline.shapes and not outline.annotations:
        return folders.reader("labelme").read(path, images)
    return read_coco(path, outline.images, outline.annotations, outline.categories, images)


def join(parts: Sequence[Dataset], name: str) -> Dataset:
    """Join several sets of stills, such as D2SA's two training files.

    Ids are kept if they are distinct. If image ids collide, all images are numbered afresh from 1, in
    order; likewise annotations.
    """
    root, categories = parts[0].root, dict[Id, str]()
    frames: list[Frame] = []
    instances: list[Instance] = []
    for part in parts:
        for id_, class_name in part.categories.items():
            if class_key(categories.setdefault(id_, class_name)) != class_key(class_name):
                raise BadInput(
                    f"{part.name}: categories, id {id_!r}: {class_name!r} here, "
                    f"but {categories[id_]!r} in a file that it is joined with"
                )
        folder = Path(os.path.relpath(part.root.resolve(), root.resolve()))
        instances += [replace(each, frame=each.frame + len(frames)) for each in part.instances]
        frames += [replace(frame, path=(folder / frame.path).as_posix()) for frame in part.frames]
    if len({frame.id for frame in frames}) < len(frames):
        frames = [replace(frame, id=number) for number, frame in enumerate(frames, 1)]
    if len({each.id for each in instances}) < len(instances):
        instances = [replace(each, id=number, region=None) for number, each in enumerate(instances, 1)]
    whole = Dataset(name, parts[0].format, root, categories, frames, instances)
    for part in parts:
        whole.notes += part.notes
        whole.unusable += [f"{Path(part.name).name}: {each}" for each in part.unusable]
        whole.same_class |= part.same_class
        whole.as_written |= part.as_written
        for reason, count in part.left_out.items():
            whole.leave_out(reason, count)
    whole.modal = all(part.modal for part in parts)
    _merge_spellings(whole)
    return whole
