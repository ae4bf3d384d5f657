"""LabelMe's files: one JSON for each image."""

import base64
import binascii
import io
import math
import os
from pathlib import Path, PurePosixPath
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from PIL import Image

from amodalbench.data.folders import by_number
from amodalbench.data.formats import shapes
from amodalbench.data.formats.jsonfile import WrittenId, plain_id, posix_path, read_json
from amodalbench.data.pixels import checked_size, image_size
from amodalbench.data.schema import Dataset, Frame
from amodalbench.errors import BadInput
from amodalbench.masks.encodings import Coordinate, check_size, placed
from amodalbench.masks.rle import Rle
from amodalbench.masks.runs import BadMask

MAX_FILES = 200_000  # of any kind, in the folder and those below it
_NO_AREA = ("point", "points", "line", "linestrip")
_NO_CLASS = ("__ignore__", "_background_")  # LabelMe's own examples reserve these
_POLYGONS = ("polygon", "oriented_rectangle", "rotation")  # the last is X-AnyLabeling's


class _Shape(Struct):
    label: Annotated[str, Meta(pattern=r"\S")] | int
    points: list[tuple[Coordinate, Coordinate]]
    shape_type: str | None = None
    group_id: WrittenId | None = None
    mask: str | None = None  # a PNG in base64, which fills the box of `points`


class _File(Struct, rename="camel"):
    shapes: list[_Shape] | None = None
    image_path: str | None = None
    image_height: int | None = None
    image_width: int | None = None


def json_files(folder: Path) -> list[Path]:
    """LabelMe opens a folder with all below it, and saves beside each image."""
    found, seen = [], 0
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        if (seen := seen + len(names)) > MAX_FILES:
            raise BadInput(f"{folder} holds more than the limit of {MAX_FILES:,} files")
        found += [Path(parent, name) for name in names if name[0] != "." and name.lower().endswith(".json")]
    return sorted(found, key=lambda path: by_number(path.as_posix()))


def read_labelme(path: Path, images: Path | None) -> Dataset:
    """One file, or a folder of them."""
    folder = path if path.is_dir() else path.parent
    dataset = Dataset(str(path), "labelme", images or folder, {}, [], [])
    drawn: list[shapes.Shape] = []
    others, labelled = [], dict[str, Path]()
    for file in json_files(path) if path.is_dir() else [path]:
        content = read_json(file, _File | list)
        if path.is_dir() and (isinstance(content, list) or content == _File()):
            others.append(file.name)
            continue
        dataset.frames.append(frame := _frame(file, content, folder, dataset.root))
        if labelled.setdefault(frame.path, file) != file:
            raise BadInput(f"{file}: imagePath: {labelled[frame.path]} labels {frame.path} too")
        drawn += _shapes(dataset, file, content.shapes)
    if others:
        dataset.notes.append(f"{len(others):,} JSON file(s) are not LabelMe's; the first is {others[0]}.")
    shapes.add_objects(dataset, drawn)
    return dataset


def _frame(file: Path, content: _File, folder: Path, root: Path) -> Frame:
    if content.shapes is None or not content.image_path:
        raise BadInput(f"{file}: {'shapes' if content.shapes is None else 'imagePath'}: it is missing")
    own, written = file.relative_to(folder), PurePosixPath(posix_path(content.image_path))
    # The path starts from the file, on the machine where it was saved.
    places = (own.parent / written, own.parent / written.name, written.name)
    image = shapes.first_found(root, *(posix_path(os.path.normpath(place)) for place in places))
    if content.image_height is None or content.image_width is None:  # old versions didn't write them
        if not (root / image).is_file():
            raise BadInput(f"{file}: imageHeight, imageWidth: missing, and there is no image {root / image}")
        content.image_height, content.image_width = image_size(root / image)
    size = checked_size(file, content.image_height, content.image_width)
    return Frame(own.with_suffix("").as_posix(), image, *size)


def _shapes(dataset: Dataset, file: Path, written: list[_Shape]) -> list[shapes.Shape]:
    frame, found, place = dataset.frames[-1], [], f"{file}: shapes"
    try:
        shapes.require_few(len(written))
        for number, shape in enumerate(written):
            kind, label = (shape.shape_type or "polygon").strip().lower(), str(shape.label)
            place = f"{file}: shapes[{number}] ({label})"
            if kind in _NO_AREA:
                dataset.leave_out("points and lines enclose nothing")
            elif label.strip().lower() in _NO_CLASS:
                dataset.leave_out(f"`{label.strip().lower()}` is no class")
            else:
                mask = _mask(shape, kind, (frame.height, frame.width))
                found.append(made := shapes.Shape(len(dataset.frames) - 1, label, mask, place))
                group = "" if shape.group_id is None else str(plain_id(shape.group_id)).strip()
                made.group, made.scaled = group or None, shapes.looks_scaled(shape.points * 2)
    except BadMask as error:
        raise BadInput(f"{place}: {error}") from None
    return found


def _mask(shape: _Shape, kind: str, size: shapes.Size) -> Rle:
    if kind in _POLYGONS or (kind == "rectangle" and len(shape.points) == 4):
        return shapes.polygon(shape.points, size)
    if kind not in ("rectangle", "circle", "mask"):
        raise BadMask(f"shape_type: {kind!r} is not polygon, rectangle, circle, mask, a point or a line")
    if len(shape.points) != 2:
        raise BadMask(f"points: a {kind} has 2, and this one has {len(shape.points)}")
    (x0, y0), (x1, y1) = shape.points
    if kind == "rectangle":
        return shapes.rectangle(x0, y0, x1, y1, size)
    if kind == "circle":
        radius = math.hypot(x1 - x0, y1 - y0)
        return shapes.ellipse(x0, y0, radius, radius, size)
    try:
        with Image.open(io.BytesIO(base64.b64decode(shape.mask or ""))) as image:
            check_size(image.height, image.width)
            return placed(np.asarray(image.convert("L")) > 0, int(min(x0, x1)), int(min(y0, y1)), *size)
    except (OSError, SyntaxError, binascii.Error, Image.DecompressionBombError):
        raise BadMask("mask: not a picture in base64") from None
