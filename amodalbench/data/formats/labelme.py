"""Read the files of LabelMe and its forks: one JSON for each image."""

import base64
import binascii
import hashlib
import io
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from PIL import Image

from amodalbench.data.formats import shapes
from amodalbench.data.formats.jsonfile import WrittenId, plain_id, posix_path, read_json
from amodalbench.data.listing import ImageFinder, by_number, is_image
from amodalbench.data.pixels import image_size
from amodalbench.data.schema import Dataset, Frame
from amodalbench.errors import BadInput
from amodalbench.files import file_digest, work_dir, write_atomic
from amodalbench.masks.rle import BadMask, Coordinate, Rle, checked_size, placed

MAX_FILES = 200_000  # of any kind, in the folder and those below it
_NO_AREA = ("point", "points", "line", "linestrip", "cuboid")
_POLYGONS = ("polygon", "oriented_rectangle", "rotation", "quadrilateral")  # the last two are X-AnyLabeling's
_POINT_COUNTS = {"rectangle": 2, "circle": 2, "mask": 2, "ellipse": 4}


class _Shape(Struct):
    label: Annotated[str, Meta(pattern=r"\S")] | int
    points: list[tuple[Coordinate, Coordinate]]
    shape_type: str | None = None
    group_id: WrittenId | None = None
    mask: str | None = None  # a PNG in base64, which fills the box of `points`


class _File(Struct, rename="camel"):
    shapes: list[_Shape] | None = None
    image_path: str | None = None
    image_data: str | None = None  # the photo in base64
    image_height: int | None = None
    image_width: int | None = None


def _json_files(folder: Path) -> list[Path]:
    """List the JSON files in and below a folder, since LabelMe opens it with all its subfolders."""
    found, seen = [], 0
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and not _is_work(Path(parent, name))]
        if (seen := seen + len(names)) > MAX_FILES:
            raise BadInput(f"{folder} holds more than the limit of {MAX_FILES:,} files")
        found += [Path(parent, name) for name in names if name[0] != "." and name.lower().endswith(".json")]
    return sorted(found, key=by_number)


def _is_work(folder: Path) -> bool:
    """Tell whether this run, or an earlier one that started among the labels, keeps its output there."""
    used = (folder / name for name in ("records", "cache", "predicted"))
    return (folder.name == "work" and any(map(Path.is_dir, used))) or folder.resolve() == work_dir().resolve()


def digests(folder: Path) -> list[str]:
    return [f"{file.relative_to(folder).as_posix()} {file_digest(file)}" for file in _json_files(folder)]


def read(path: Path, images: Path | None) -> Dataset:
    """Read one file, or a folder of them."""
    folder = path if path.is_dir() else path.parent
    dataset = Dataset(str(path), "labelme", images or folder, {}, [], [])
    finder = ImageFinder(dataset.root)
    drawn: list[shapes.DrawnShape] = []
    others, labelled = [], dict[str, Path]()
    for file in _json_files(path) if path.is_dir() else [path]:
        content = read_json(file, _File | list)
        if path.is_dir() and (isinstance(content, list) or content == _File()):
            others.append(file.name)
            continue
        dataset.frames.append(frame := _frame(file, content, folder, finder))
        if labelled.setdefault(frame.path, file) != file:
            raise BadInput(f"{file}: imagePath: {labelled[frame.path]} labels {frame.path} too")
        drawn += _shapes(dataset, file, content.shapes)
    if others:
        dataset.notes.append(f"{len(others):,} JSON file(s) are not LabelMe's; the first is {others[0]}.")
    shapes.add_objects(dataset, drawn, background="_background_", labels=())
    return dataset


def _frame(file: Path, content: _File, folder: Path, finder: ImageFinder) -> Frame:
    if content.shapes is None or not content.image_path:
        raise BadInput(f"{file}: {'shapes' if content.shapes is None else 'imagePath'}: it is missing")
    own, written = file.relative_to(folder), PurePosixPath(posix_path(content.image_path))
    # The path starts from the file, on the machine where it was saved.
    places = [os.path.normpath(own.parent / it) for it in (written, written.name)] + [written.name]
    # Renaming the files leaves `imagePath` stale, so the photo in the file and its namesake come first.
    name = file.stem + written.suffix if is_image(written) else file.stem
    namesake = finder.find(*(str(Path(place).parent / name) for place in places))
    if namesake and written.stem == file.stem:
        image = namesake
    else:
        image = _embedded(file, content, name) or namesake or finder.find(*places) or places[0]
    if content.image_height is None or content.image_width is None:  # old versions didn't write them
        if not (path := finder.root / image).is_file():
            raise BadInput(f"{file}: imageHeight, imageWidth: missing, and there is no image {path}")
        content.image_height, content.image_width = image_size(path)
    size = checked_size(file, content.image_height, content.image_width)
    return Frame(own.with_suffix("").as_posix(), image, *size)


def _embedded(file: Path, content: _File, name: str) -> str | None:
    """Copy the photo that the file holds into the cache, and return its path."""
    try:
        photo = base64.b64decode(content.image_data or "")
    except ValueError:
        raise BadInput(f"{file}: imageData: not a picture in base64") from None
    path = work_dir() / "cache" / "labelme" / hashlib.sha256(photo).hexdigest()[:16] / name
    if photo and not path.is_file():
        write_atomic(path, photo)
    return str(path) if photo else None


def _shapes(dataset: Dataset, file: Path, written: list[_Shape]) -> Iterator[shapes.DrawnShape]:
    """Yield the shapes of the dataset's last frame."""
    shapes.require_few(str(file), len(written))
    at, size = len(dataset.frames) - 1, (dataset.frames[-1].height, dataset.frames[-1].width)
    for number, shape in enumerate(written):
        kind, label = (shape.shape_type or "polygon").strip().lower(), str(shape.label)
        place = f"{file}: shapes[{number}] ({label})"
        group = "" if shape.group_id is None else str(plain_id(shape.group_id)).strip()
        if kind in _NO_AREA:
            dataset.leave_out("points, lines and cuboids enclose nothing")
        elif label.strip().lower() == "__ignore__":
            dataset.leave_out("`__ignore__` is no class")
        else:
            try:
                mask, scaled = _mask(shape, kind, size, place), shapes.looks_scaled(shape.points)
            except BadMask as error:
                raise BadInput(f"{place}: {error}") from None
            yield shapes.DrawnShape(at, label, mask, place, group or None, scaled=scaled)


def _mask(shape: _Shape, kind: str, size: shapes.Size, place: str) -> Rle:
    if kind in _POLYGONS or (kind == "rectangle" and len(shape.points) == 4):
        return shapes.polygon(shape.points, size)
    if kind not in _POINT_COUNTS:
        raise BadMask(f"shape_type: {kind!r} is not in: {', '.join([*_POLYGONS, *_POINT_COUNTS, *_NO_AREA])}")
    if len(shape.points) != _POINT_COUNTS[kind]:
        raise BadMask(f"points: a {kind} has {_POINT_COUNTS[kind]}, and this one has {len(shape.points)}")
    (x0, y0), (x1, y1) = shape.points[:2]
    if kind == "ellipse":  # X-AnyLabeling gives the corners of the turned box around it
        x, y = np.mean(shape.points, axis=0)
        rx, ry = (math.dist(shape.points[1], corner) / 2 for corner in shape.points[::2])
        return shapes.ellipse(x, y, rx, ry, size, math.degrees(math.atan2(y1 - y0, x1 - x0)))
    if kind == "rectangle":
        return shapes.rectangle(x0, y0, x1, y1, size)
    if kind == "circle":
        radius = math.hypot(x1 - x0, y1 - y0)
        return shapes.ellipse(x0, y0, radius, radius, size)
    try:
        with Image.open(io.BytesIO(base64.b64decode(shape.mask or ""))) as image:
            checked_size(place, image.height, image.width)
            return placed(np.asarray(image.convert("L")) > 0, int(min(x0, x1)), int(min(y0, y1)), *size)
    except (OSError, SyntaxError, binascii.Error, Image.DecompressionBombError):
        raise BadMask("mask: not a picture in base64") from None
