"""Read and write our own annotation file, which is the in-memory schema as versioned JSON."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from amodalbench.data.formats.jsonfile import posix_path, read_json
from amodalbench.data.occluders import derive_visible
from amodalbench.data.schema import Dataset, Frame, Id, Instance
from amodalbench.errors import BadInput
from amodalbench.files import write_atomic
from amodalbench.masks.rle import BadMask, checked_areas, checked_size

VERSION = 1


class _Category(Struct):
    id: Id
    name: str


class _Header(Struct):
    format: Literal["amodalbench"]
    version: int


class _File(_Header):
    categories: list[_Category]
    frames: list[Frame]
    instances: list[Instance]


def encode(dataset: Dataset) -> bytes:
    categories = [_Category(id_, name) for id_, name in dataset.categories.items()]
    return msgspec.json.encode(_File("amodalbench", VERSION, categories, dataset.frames, dataset.instances))


def write_native(dataset: Dataset, path: Path) -> None:
    """Write the frames' paths as they are, so `dataset.root` should be the file's folder."""
    write_atomic(path, encode(dataset))


def read_native(path: Path) -> Dataset:
    if (version := read_json(path, _Header).version) != VERSION:
        raise BadInput(f"{path}: version: it is {version}, and this amodalbench reads version {VERSION}")
    file = read_json(path, _File)
    _refuse_repeats(path, "categories", "id", [category.id for category in file.categories])
    categories = {category.id: category.name for category in file.categories}
    dataset = Dataset(str(path), "amodalbench", path.parent, categories, file.frames, file.instances)
    _refuse_repeats(path, "frames", "id", [frame.id for frame in file.frames])
    moments = [it.id if it.video_id is None else (it.video_id, it.index) for it in file.frames]
    _refuse_repeats(path, "frames", "index", moments)
    for position, frame in enumerate(file.frames):
        frame.path = posix_path(frame.path)
        frame.flow = frame.flow and replace(frame.flow, path=posix_path(frame.flow.path))
        checked_size(f"{path}: frames[{position}]", frame.height, frame.width)
    _check_instances(path, dataset)
    derive_visible(dataset)
    return dataset


def _refuse_repeats(path: Path, section: str, field: str, keys: Sequence[Hashable]) -> None:
    first: dict[Hashable, int] = {}
    for position, key in enumerate(keys):
        if first.setdefault(key, position) != position:
            raise BadInput(f"{path}: {section}[{position}].{field}: the same as in {section}[{first[key]}]")


def _check_instances(path: Path, dataset: Dataset) -> None:
    masks = {}
    for position, instance in enumerate(dataset.instances):
        place = f"{path}: instances[{position}]"
        if not 0 <= instance.frame < len(dataset.frames):
            raise BadInput(f"{place}.frame: {instance.frame} is not a position in `frames`")
        if instance.category_id not in dataset.categories:
            raise BadInput(f"{place}.category_id: {instance.category_id!r} is not in `categories`")
        frame = dataset.frames[instance.frame]
        if instance.track_id is not None and frame.video_id is None:
            raise BadInput(f"{place}.track_id: its frame has no `video_id`")
        if instance.id is None and instance.region is None and instance.track_id is None:
            raise BadInput(f"{place}.id: an object needs an `id`, or in a video a `track_id`")
        for field in ("amodal", "visible", "others_visible"):
            if (mask := getattr(instance, field)) is not None:
                if mask["size"] != (size := [frame.height, frame.width]):
                    raise BadInput(f"{place}.{field}: `size` is {mask['size']}, but its frame's is {size}")
                masks[position, field] = mask
    addresses = [tuple(dataset.address(instance).values()) for instance in dataset.instances]
    _refuse_repeats(path, "instances", "id (or track_id and frame)", addresses)
    try:
        area = dict(zip(masks, checked_areas(list(masks.values())).tolist(), strict=True))
    except BadMask as error:
        position, field = list(masks)[error.position]
        raise BadInput(f"{path}: instances[{position}].{field}: {error}") from None
    for position, instance in enumerate(dataset.instances):
        out_of_view = instance.track_id is not None and not area.get((position, "visible"))
        if area.get((position, "amodal")) == 0 and not out_of_view and not instance.crowd:
            dataset.unusable.append(f"instances[{position}].amodal: the mask is empty; null means no label")
