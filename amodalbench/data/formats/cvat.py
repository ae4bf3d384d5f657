"""CVAT's XML 1.1, "for images" and "for video"."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, TypeVar
from xml.etree.ElementTree import Element, ParseError

import msgspec
import numpy as np
from defusedxml import DefusedXmlException, ElementTree
from msgspec import Meta, Struct

from amodalbench.data.formats import shapes
from amodalbench.data.formats.jsonfile import explain, posix_path
from amodalbench.data.schema import Dataset, Frame
from amodalbench.errors import BadInput
from amodalbench.masks.encodings import MAX_PIXELS, Coordinate, check_size, placed
from amodalbench.masks.rle import Rle
from amodalbench.masks.runs import BadMask

MAX_FILE_BYTES = 256 << 20  # the parsed tree takes several times as much
MAX_FRAMES = 200_000
_NO_AREA = ("points", "polyline", "skeleton", "cuboid", "tag")

T = TypeVar("T")
Number = Annotated[int, Meta(ge=0, le=2**31)]
Degrees = Annotated[float, Meta(ge=-3600, le=3600)]


class _Image(Struct):
    id: int
    name: str
    width: int
    height: int
    subset: str = ""


class _Extent(Struct):
    width: int
    height: int


class _Common(Struct):
    label: Annotated[str, Meta(pattern=r"\S")]
    z_order: int = 0
    group_id: int = 0  # 0 is no group


class _Moment(Struct):
    id: int  # its track's
    frame: Number
    outside: bool = False


class _Span(Struct):
    start_frame: Number = 0
    stop_frame: Number = 0
    step: Annotated[int, Meta(ge=1)] = 1


class _Box(Struct):
    xtl: Coordinate
    ytl: Coordinate
    xbr: Coordinate
    ybr: Coordinate
    rotation: Degrees = 0


class _Ellipse(Struct):
    cx: Coordinate
    cy: Coordinate
    rx: Coordinate
    ry: Coordinate
    rotation: Degrees = 0


class _Polygon(Struct):
    points: list[tuple[Coordinate, Coordinate]]


class _Brush(_Extent):
    left: Coordinate
    top: Coordinate
    rle: list[Annotated[int, Meta(ge=0, le=MAX_PIXELS)]]  # along the box's rows, from the background


def read_cvat(path: Path, root: Path) -> Dataset:
    tree = _parse(path)
    dataset = Dataset(str(path), "cvat", root, {}, [], [])
    if tree.find("image") is not None and tree.find("track") is not None:
        raise BadInput(f"{path} has both `image` and `track` elements; export it for images or for video")
    drawn = _stills(dataset, tree) if tree.find("track") is None else _video(dataset, tree)
    dataset.leave_out("points, lines, skeletons, cuboids and tags enclose nothing", len(tree.findall("tag")))
    labels = [name.text for name in tree.iterfind("meta/*/labels/label/name") if (name.text or "").strip()]
    shapes.add_objects(dataset, drawn, map(str, labels))
    return dataset


def _parse(path: Path) -> Element:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise BadInput(f"{path}: the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    try:
        tree = ElementTree.parse(path, forbid_dtd=True).getroot()
    except DefusedXmlException:
        raise BadInput(f"{path}: it has a DOCTYPE, which CVAT never writes; entities are not read") from None
    except (ParseError, ValueError, LookupError) as error:
        raise BadInput(f"{path}: not valid XML, or cut short: {error}") from None
    if tree is None or tree.tag != "annotations" or all(tree.find(tag) is None for tag in ("image", "track")):
        raise BadInput(f"{path}: not CVAT's XML 1.1, whose `annotations` holds `image`s or `track`s")
    return tree


def _typed(fields: dict[str, Any], type_: type[T], place: str) -> T:
    """XML has only text, so spaces around a number mean nothing."""
    tidy = {key: value.strip() if isinstance(value, str) else value for key, value in fields.items()}
    try:
        return msgspec.convert({key: it for key, it in tidy.items() if it != ""}, type_, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"{place}, {explain(error).replace('top level: object ', '')}") from None


def _check(place: str, height: int, width: int, count: int) -> None:
    try:
        check_size(height, width)
        shapes.require_few(count)
    except BadMask as error:
        raise BadInput(f"{place}: {error}") from None


def _stills(dataset: Dataset, tree: Element) -> list[shapes.Shape]:
    elements, drawn = tree.findall("image"), []
    images = [_typed(it.attrib, _Image, f"{dataset.name}: image[{at}]") for at, it in enumerate(elements)]
    if len(subsets := sorted({image.subset for image in images})) > 1:
        dataset.notes.append(f"The project's subsets ({', '.join(subsets)}) are read as one split.")
    repeated = len({image.id for image in images}) < len(images)  # each subset may count from 0
    seen = set()
    for at, (image, element) in enumerate(zip(images, elements, strict=True)):
        name, id_ = posix_path(image.name), f"{image.subset}/{image.id}" if repeated else image.id
        place = f"{dataset.name}: image[{at}] ({name})"
        if id_ in seen:
            raise BadInput(f"{place}, id: {image.id} belongs to another image too")
        seen.add(id_)
        _check(place, image.height, image.width, len(element))
        exported = Path("images", image.subset, name).as_posix()
        path = shapes.first_found(
            dataset.root, name, exported, f"images/{name}", f"{image.subset or '.'}/{name}"
        )
        dataset.frames.append(Frame(id_, path, image.height, image.width))
        for number, child in enumerate(element):
            drawn += _shape(dataset, at, child.tag, child.attrib, f"{place}, shape {number} ({child.tag})")
    return drawn


def _video(dataset: Dataset, tree: Element) -> list[shapes.Shape]:
    """An export lists every frame of a track, the interpolated ones too."""
    sizes = tree.findall("meta//original_size")
    if len(sizes) != 1:
        raise BadInput(
            f"{dataset.name}: meta has {len(sizes)} `original_size`s, so this is not one video; "
            "export each video's task by itself, and a task of images as CVAT for images"
        )
    size = _typed({it.tag: it.text for it in sizes[0]}, _Extent, f"{dataset.name}: meta, original_size")
    marks, ids = [], set()
    for at, track in enumerate(tree.findall("track")):
        for number, child in enumerate(track):
            place = f"{dataset.name}: track[{at}], shape {number} ({child.tag})"
            fields = track.attrib | child.attrib
            if child.tag != "attribute" and not (moment := _typed(fields, _Moment, place)).outside:
                if (moment.id, moment.frame) in ids:
                    raise BadInput(f"{place}, frame: track {moment.id} has frame {moment.frame} twice")
                ids.add((moment.id, moment.frame))
                marks.append((moment, child.tag, fields, place))
    counts = Counter(moment.frame for moment, *_ in marks)
    _check(f"{dataset.name}: meta", size.height, size.width, max(counts.values(), default=0))
    numbers = _frame_numbers(dataset, tree, set(counts))
    video = (tree.findtext("meta/task/name") or "").strip() or "video"
    files = {it.stem: it for folder in ("images", "") for it in (dataset.root / folder).glob("frame_*")}
    for index, number in enumerate(numbers):
        file = files.get(stem := f"frame_{number:06d}", dataset.root / "images" / f"{stem}.png")
        path = file.relative_to(dataset.root).as_posix()
        dataset.frames.append(Frame(f"{video}/{index}", path, size.height, size.width, video, index))
    position, drawn = {number: at for at, number in enumerate(numbers)}, []
    for moment, tag, fields, place in marks:
        drawn += _shape(dataset, position[moment.frame], tag, fields, place, moment.id)
    return drawn


def _frame_numbers(dataset: Dataset, tree: Element, used: set[int]) -> list[int]:
    """The task's frames, those without a shape included."""
    fields = {name: tree.findtext(f"meta/*/{name}", "") for name in ("start_frame", "stop_frame")}
    fields["step"] = tree.findtext("meta/*/frame_filter", "").replace("step=", "")
    span = _typed(fields, _Span, f"{dataset.name}: meta")
    stated = range(span.start_frame, span.stop_frame + 1, span.step)
    if max(len(stated), len(used)) > MAX_FRAMES:
        raise BadInput(f"{dataset.name}: the video has more than the limit of {MAX_FRAMES:,} frames")
    return list(stated) if all(number in stated for number in used) else sorted(used)


def _shape(
    dataset: Dataset, frame: int, tag: str, fields: dict[str, Any], place: str, track: int | None = None
) -> list[shapes.Shape]:
    if tag in _NO_AREA:
        dataset.leave_out("points, lines, skeletons, cuboids and tags enclose nothing")
        return []
    common = _typed(fields, _Common, place)
    try:
        mask, scaled = _mask(tag, fields, (dataset.frames[frame].height, dataset.frames[frame].width), place)
    except BadMask as error:
        raise BadInput(f"{place}: {error}") from None
    group = common.group_id or None
    return [shapes.Shape(frame, common.label, mask, place, group, -common.z_order, track, scaled)]


def _mask(tag: str, fields: dict[str, Any], size: shapes.Size, place: str) -> tuple[Rle, bool]:
    """And whether its coordinates look like shares of the image's sides."""
    if tag == "polygon":
        pairs = [_split(pair, ",") for pair in _split(fields.get("points", ""), ";")]
        points = _typed({"points": pairs}, _Polygon, place).points
        return shapes.polygon(points, size), shapes.looks_scaled(points)
    if tag == "box":
        box = _typed(fields, _Box, place)
        corners = box.xtl, box.ytl, box.xbr, box.ybr
        return shapes.rectangle(*corners, size, box.rotation), shapes.looks_scaled([corners] * 2)
    if tag == "ellipse":
        oval = _typed(fields, _Ellipse, place)
        return shapes.ellipse(oval.cx, oval.cy, oval.rx, oval.ry, size, oval.rotation), False
    if tag != "mask":
        raise BadMask("it is not a polygon, box, ellipse or mask")
    brush = _typed(fields | {"rle": _split(fields.get("rle", ""), ",")}, _Brush, place)
    check_size(brush.height, brush.width)
    if sum(brush.rle) != brush.height * brush.width:
        raise BadMask(f"`rle` covers {sum(brush.rle)} pixels, but its box has {brush.height * brush.width}")
    pixels = np.repeat(np.arange(len(brush.rle)) % 2 == 1, brush.rle).reshape(brush.height, brush.width)
    return placed(pixels, int(brush.left), int(brush.top), *size), False


def _split(text: str, separator: str) -> list[str]:
    return [part.strip() for part in text.split(separator) if part.strip()]
