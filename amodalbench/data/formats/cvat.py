"""Read CVAT's XML 1.1, "for images" and "for video", as a job, a task or a project exports it."""

from bisect import bisect_right
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar
from xml.etree.ElementTree import Element, ParseError

import msgspec
import numpy as np
from defusedxml import DefusedXmlException, ElementTree
from msgspec import Meta, Struct

from amodalbench.data.formats import shapes
from amodalbench.data.formats.jsonfile import explain, posix_path, read_bytes
from amodalbench.data.listing import ImageFinder, entries, is_image
from amodalbench.data.schema import Dataset, Frame, class_key
from amodalbench.errors import BadInput
from amodalbench.files import file_digest
from amodalbench.masks import rle
from amodalbench.masks.encodings import MAX_PIXELS, Coordinate, check_size, placed
from amodalbench.masks.rle import Rle
from amodalbench.masks.runs import BadMask

MAX_FILE_BYTES = 256 << 20  # the parsed tree takes several times as much
MAX_FRAMES = 200_000
_BACKGROUND = "background"
_NO_AREA = ("points", "polyline", "skeleton", "cuboid", "tag")
_NO_AREA_REASON = "points, lines, skeletons, cuboids and tags enclose nothing"

T = TypeVar("T")
Number = Annotated[int, Meta(ge=0, le=2**31)]
Degrees = Annotated[float, Meta(ge=-3600, le=3600)]


class _Extent(Struct):
    width: int
    height: int


class _Image(_Extent):
    id: int
    name: str
    subset: str = ""


class _Common(Struct):
    label: Annotated[str, Meta(pattern=r"\S")]
    z_order: int = 0
    group_id: int = 0  # 0 is no group
    outside: bool = False


class _Moment(Struct):
    id: int  # its track's
    frame: Number
    outside: bool = False


class _Task(Struct):
    id: str = ""
    name: str = "video"
    subset: str = "default"
    start_frame: Number = 0
    stop_frame: Number = 0
    size: Number | None = None
    frame_filter: Annotated[int, Meta(ge=1)] = 1  # the step between frames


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


def digests(subset: Path) -> list[str]:
    return [file_digest(subset.absolute().parents[1] / "annotations.xml"), subset.name]


def read(path: Path, images: Path | None) -> Dataset:
    """Read an XML file, or the one subset of an export whose folder is `path`, such as images/Train."""
    file = path.absolute().parents[1] / "annotations.xml" if path.is_dir() else path
    tree, dataset = _parse(file), Dataset(str(file), "cvat", images or file.parent, {}, [], [])
    if path.is_dir():
        for parent in (tree, *tree.findall("meta/project/tasks")):
            parent[:] = [it for it in parent if it.tag == "meta" or _subset(it) == path.absolute().name]
    if tree.find("image") is not None and tree.find("track") is not None:
        raise BadInput(f"{file} has both `image` and `track` elements; export it for images or for video")
    drawn = (_stills if tree.find("track") is None else _videos)(dataset, tree, ImageFinder(dataset.root))
    _name_groups(dataset, drawn)
    _join_tracks(drawn)
    dataset.leave_out(_NO_AREA_REASON, len(tree.findall("tag")))
    labels = [name.text for name in tree.iterfind("meta/*/labels/label/name") if (name.text or "").strip()]
    shapes.add_objects(dataset, drawn, _BACKGROUND, map(str, labels))
    if len(subsets := sorted({element.get("subset", "") for element in tree} - {""})) > 1:
        dataset.notes.insert(0, f"The project's subsets ({', '.join(subsets)}) are read as one split.")
    return dataset


def _subset(element: Element) -> str:
    """Return the folder in `images` that holds the pictures of an image, a track or a task."""
    return element.get("subset") or element.findtext("subset") or element.get("name", "").split("/")[0]


def _parse(path: Path) -> Element:
    try:
        tree = ElementTree.fromstring(read_bytes(path, MAX_FILE_BYTES), forbid_dtd=True)
    except DefusedXmlException:
        raise BadInput(f"{path}: it has a DOCTYPE, which CVAT never writes; entities are not read") from None
    except (ParseError, ValueError, LookupError) as error:
        raise BadInput(f"{path}: not valid XML, or cut short: {error}") from None
    if tree.tag != "annotations" or all(tree.find(tag) is None for tag in ("image", "track")):
        raise BadInput(f"{path}: not CVAT's XML 1.1, whose `annotations` holds `image`s or `track`s")
    return tree


def _typed(fields: dict[str, Any], type_: type[T], place: str) -> T:
    """Convert the texts to a struct's types. Spaces around them mean nothing."""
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


def _image_path(finder: ImageFinder, name: str, subset: str) -> str:
    """Find an image where CVAT or Datumaro exports it. A video's frames are named without a suffix."""
    places = [Path(above, folder, name).as_posix() for folder in (subset, "") for above in ("images", "")]
    return finder.find(*places) or (places[0] if subset else name)


def _stills(dataset: Dataset, tree: Element, finder: ImageFinder) -> list[shapes.DrawnShape]:
    elements, drawn = tree.findall("image"), []
    images = [_typed(it.attrib, _Image, f"{dataset.name}: image[{at}]") for at, it in enumerate(elements)]
    repeated = len({image.id for image in images}) < len(images)  # each subset may count from 0
    seen = set()
    for at, (image, element) in enumerate(zip(images, elements, strict=True)):
        name, id_ = posix_path(image.name), f"{image.subset}/{image.id}" if repeated else image.id
        place = f"{dataset.name}: image[{at}] ({name})"
        if id_ in seen:
            raise BadInput(f"{place}, id: {image.id} belongs to another image too")
        seen.add(id_)
        _check(place, image.height, image.width, len(element))
        path = finder.find(
            f"images/{Path(dataset.name).stem}/{name}"
        )  # Datumaro names the file for its subset
        path = path or _image_path(finder, name, image.subset)
        dataset.frames.append(Frame(id_, path, image.height, image.width))
        for number, child in enumerate(element):
            drawn += _shape(
                dataset, at, child.tag, child.attrib, f"{place}, shape {number} ({child.tag})", at
            )
    return drawn


class _Mark(NamedTuple):
    """One shape of a track."""

    track: int
    frame: int  # as the file numbers it
    tag: str
    fields: dict[str, str]
    place: str


def _videos(dataset: Dataset, tree: Element, finder: ImageFinder) -> list[shapes.DrawnShape]:
    """Read a video for each task. An export lists every frame of a track, the interpolated ones too."""
    elements = tree.findall("meta//task") + tree.findall("meta/job")
    texts = [{it.tag: (it.text or "").replace("step=", "") for it in element} for element in elements]
    tasks = [_typed(fields, _Task, f"{dataset.name}: meta") for fields in texts]
    owners = elements if len(tasks) > 1 else [tree]  # a job's size stands beside it, and not in it
    sizes = [{it.tag: it.text for it in owner.iterfind(".//original_size/*")} for owner in owners]
    if not tasks or not all(sizes):
        raise BadInput(
            f"{dataset.name}: meta gives a task no `original_size`, so that is not a video; "
            "export a task of images as CVAT for images"
        )
    names, marks = Counter(task.name for task in tasks), _marks(dataset, tree, [task.id for task in tasks])
    offsets, drawn = Counter[str](), []  # a project numbers its frames through each subset
    for at, task in enumerate(tasks):
        size = _typed(sizes[at], _Extent, f"{dataset.name}: meta, original_size")
        counts = Counter(mark.frame for mark in marks[at])
        _check(f"{dataset.name}: meta", size.height, size.width, max(counts.values(), default=0))
        first, last = task.start_frame + offsets[task.subset], task.stop_frame + offsets[task.subset]
        stated = range(first, last + 1, task.frame_filter)[: task.size]
        offsets[task.subset] += task.start_frame + task.frame_filter * len(stated)
        if len(dataset.frames) + max(len(stated), len(counts)) > MAX_FRAMES:
            raise BadInput(f"{dataset.name}: the video has more than the limit of {MAX_FRAMES:,} frames")
        numbers = stated if all(number in stated for number in counts) else sorted(counts)
        position = {number: len(dataset.frames) + index for index, number in enumerate(numbers)}
        video = task.name if names[task.name] == 1 else f"{task.name}-{task.id}"
        paths = [f"images/{file.name}" for file in entries(finder.root / "images") if is_image(file)]
        if len(tasks) > 1 or len(paths) != len(numbers):  # or else they are its frames, whatever their names
            paths = [_image_path(finder, f"frame_{number:06d}", task.subset) for number in numbers]
        for index, path in enumerate(paths):
            dataset.frames.append(Frame(f"{video}/{index}", path, size.height, size.width, video, index))
        starts = (_typed({"size": it.text}, _Task, dataset.name).size for it in elements[at].iter("start"))
        jobs = sorted(first + task.frame_filter * (start or 0) for start in starts)
        for mark in marks[at]:
            job = video, bisect_right(jobs, mark.frame)
            drawn += _shape(dataset, position[mark.frame], mark.tag, mark.fields, mark.place, job, mark.track)
    return drawn


def _marks(dataset: Dataset, tree: Element, task_ids: list[str]) -> list[list[_Mark]]:
    """Return each task's shapes."""
    marks: list[list[_Mark]] = [[] for _ in task_ids]
    seen = set()
    for at, track in enumerate(tree.findall("track")):
        task_id = track.get("task_id", "").strip() if len(task_ids) > 1 else task_ids[0]
        if task_id not in task_ids:
            raise BadInput(f"{dataset.name}: track[{at}], task_id: {task_id!r} is not a task in meta")
        for number, child in enumerate(track):
            place = f"{dataset.name}: track[{at}], shape {number} ({child.tag})"
            fields = track.attrib | child.attrib
            if child.tag != "attribute" and not (moment := _typed(fields, _Moment, place)).outside:
                if (task_id, moment.id, moment.frame) in seen:
                    raise BadInput(f"{place}, frame: track {moment.id} has frame {moment.frame} twice")
                seen.add((task_id, moment.id, moment.frame))
                marks[task_ids.index(task_id)].append(
                    _Mark(moment.id, moment.frame, child.tag, fields, place)
                )
    return marks


def _join_tracks(drawn: list[shapes.DrawnShape]) -> None:
    """Give the tracks of a group the first one's id."""
    of_group: dict[object, int | None] = {}
    of_track: dict[int | None, int | None] = {}
    for shape in drawn:
        if shape.group and shape.track is not None:
            key = shape.group, class_key(shape.name)
            shape.track = of_track.setdefault(shape.track, of_group.get(key, shape.track))
            of_group.setdefault(key, shape.track)


def _name_groups(dataset: Dataset, drawn: list[shapes.DrawnShape]) -> None:
    """Give a group of plain labels the class of its largest shape, as CVAT's COCO export does."""
    groups: dict[object, list[shapes.DrawnShape]] = {}
    for shape in drawn:
        if shape.group and class_key(shape.name) != _BACKGROUND:
            groups.setdefault(shape.group, []).append(shape)
    plain = (group for group in groups.values() if not any(shape.role for shape in group))
    mixed = [group for group in plain if len({class_key(shape.name) for shape in group}) > 1]
    for group in mixed:
        name = max(group, key=lambda shape: rle.area(shape.mask)).name
        for shape in group:
            shape.name = name
    if mixed:
        dataset.notes.append(
            f"{len(mixed):,} group(s) mix classes. Each is one object, named by its largest shape."
        )


def _shape(
    dataset: Dataset,
    frame: int,
    tag: str,
    fields: dict[str, Any],
    place: str,
    scope: object,
    track: int | None = None,
) -> list[shapes.DrawnShape]:
    """Return the shape, if it has an area. A group's number counts within a `scope`: an image, or a job."""
    if tag in _NO_AREA:
        dataset.leave_out(_NO_AREA_REASON)
        return []
    if (common := _typed(fields, _Common, place)).outside:
        return []
    try:
        mask, scaled = _mask(tag, fields, (dataset.frames[frame].height, dataset.frames[frame].width), place)
    except BadMask as error:
        raise BadInput(f"{place}: {error}") from None
    group = (scope, common.group_id) if common.group_id else None
    return [
        shapes.DrawnShape(
            frame, common.label, mask, place, group, -common.z_order, track, scaled, tag == "box"
        )
    ]


def _mask(tag: str, fields: dict[str, Any], size: shapes.Size, place: str) -> tuple[Rle, bool]:
    """Return the mask, and whether its coordinates look like shares of the image's sides."""
    if tag == "polygon":
        pairs = [_split(pair, ",") for pair in _split(fields.get("points", ""), ";")]
        points = _typed({"points": pairs}, _Polygon, place).points
        return shapes.polygon(points, size), shapes.looks_scaled(points)
    if tag == "box":
        box = _typed(fields, _Box, place)
        corners = box.xtl, box.ytl, box.xbr, box.ybr
        return shapes.rectangle(*corners, size, box.rotation), shapes.looks_scaled([corners])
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
