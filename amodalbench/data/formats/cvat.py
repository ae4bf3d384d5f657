"""Read CVAT's XML 1.1, "for images" and "for video", as a job, a task or a project exports it."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError

import msgspec
import numpy as np
from defusedxml import DefusedXmlException, ElementTree
from msgspec import Meta

from amodalbench.data.formats import shapes
from amodalbench.data.formats.jsonfile import explain, posix_path, read_bytes
from amodalbench.data.listing import ImageFinder, entries, is_image
from amodalbench.data.schema import Dataset, Frame, class_key
from amodalbench.errors import BadInput
from amodalbench.files import file_digest
from amodalbench.masks import rle
from amodalbench.masks.rle import BadMask, Coordinate, Rle, checked_size, placed

MAX_FILE_BYTES = 256 << 20  # the parsed tree takes several times as much
MAX_FRAMES = 200_000
_BACKGROUND = "background"
_NO_AREA = ("points", "polyline", "skeleton", "cuboid", "tag")
_NO_AREA_REASON = "points, lines, skeletons, cuboids and tags enclose nothing"

Number = Annotated[int, Meta(ge=0, le=2**31)]
Degrees = Annotated[float, Meta(ge=-3600, le=3600)]


class _Fields(NamedTuple):
    """It holds the attributes of an XML element, or the texts of its children."""

    tag: str
    texts: Mapping[str, str | None]
    place: str  # for messages

    def get(self, name: str, type_: Any, default: Any = None, separators: str = "") -> Any:
        """Convert a field, which is required if it has no default. Each separator makes a level of lists."""
        if not (text := (self.texts.get(name) or "").strip()) and not separators:
            if default is None:
                raise BadInput(f"{self.place}, {name}: it is missing")
            return default
        try:
            return msgspec.convert(_split(text, separators), type_, strict=False)
        except msgspec.ValidationError as error:
            raise BadInput(f"{self.place}, {explain(error, name)}") from None

    def size(self) -> tuple[int, int]:
        return checked_size(self.place, self.get("height", int), self.get("width", int))


def _split(text: str, separators: str) -> Any:
    if not separators:
        return text.strip()
    return [_split(part, separators[1:]) for part in text.split(separators[0]) if part.strip()]


def digests(subset: Path) -> list[str]:
    return [file_digest(subset.absolute().parents[1] / "annotations.xml"), subset.name]


def read(path: Path, images: Path | None) -> Dataset:
    """Read an XML file, or the one subset of an export whose folder is `path`, such as images/Train."""
    file = path.absolute().parents[1] / "annotations.xml" if path.is_dir() else path
    tree, dataset = _parse(file), Dataset(str(file), "cvat", images or file.parent)
    if path.is_dir():
        for parent in (tree, *tree.findall("meta/project/tasks")):
            parent[:] = [it for it in parent if it.tag == "meta" or _subset(it) == path.absolute().name]
    if tree.find("image") is not None and tree.find("track") is not None:
        raise BadInput(f"{file} has both `image` and `track` elements; export it for images or for video")
    reader = _stills if tree.find("track") is None else _videos
    drawn = list(reader(dataset, tree, ImageFinder(dataset.root)))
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


def _image_path(finder: ImageFinder, name: str, subset: str) -> str:
    """Find an image where CVAT or Datumaro exports it. A video's frames are named without a suffix."""
    places = [Path(above, folder, name).as_posix() for folder in (subset, "") for above in ("images", "")]
    return finder.find(*places) or (places[0] if subset else name)


def _stills(dataset: Dataset, tree: Element, finder: ImageFinder) -> Iterator[shapes.DrawnShape]:
    elements, seen = tree.findall("image"), set()
    images = [_Fields("image", it.attrib, f"{dataset.name}: image[{at}]") for at, it in enumerate(elements)]
    repeated = len({image.get("id", int) for image in images}) < len(images)  # each subset may count from 0
    for at, (image, element) in enumerate(zip(images, elements, strict=True)):
        name, subset = posix_path(image.get("name", str)), image.get("subset", str, "")
        place, number = f"{image.place} ({name})", image.get("id", int)
        if (id_ := f"{subset}/{number}" if repeated else number) in seen:
            raise BadInput(f"{place}, id: {number} belongs to another image too")
        seen.add(id_)
        shapes.require_few(place, len(element))
        path = finder.find(f"images/{Path(dataset.name).stem}/{name}")  # Datumaro names a file for its subset
        dataset.frames.append(Frame(id_, path or _image_path(finder, name, subset), *image.size()))
        for number, child in enumerate(element):
            shape = _Fields(child.tag, child.attrib, f"{place}, shape {number} ({child.tag})")
            yield from _shape(dataset, at, shape, scope=at)


def _videos(dataset: Dataset, tree: Element, finder: ImageFinder) -> Iterator[shapes.DrawnShape]:
    """Read a video for each task. An export lists every frame of a track, the interpolated ones too."""
    elements, meta = tree.findall("meta//task") + tree.findall("meta/job"), f"{dataset.name}: meta"
    texts = [{it.tag: (it.text or "").replace("step=", "") for it in element} for element in elements]
    tasks = [_Fields("task", each, meta) for each in texts]
    owners = elements if len(tasks) > 1 else [tree]  # a job's size stands beside it, and not in it
    sizes = [{it.tag: it.text for it in owner.iterfind(".//original_size/*")} for owner in owners]
    if not tasks or not all(sizes):
        advice = "export a task of images as CVAT for images"
        raise BadInput(f"{meta} gives a task no `original_size`, so that is not a video; {advice}")
    ids, names = [it.get("id", str, "") for it in tasks], [it.get("name", str, "video") for it in tasks]
    offsets = Counter[str]()  # a project numbers its frames through each subset
    for at, (task, marks) in enumerate(zip(tasks, _track_shapes(dataset, tree, ids), strict=True)):
        video = names[at] if names.count(names[at]) == 1 else f"{names[at]}-{ids[at]}"
        size, subset = _Fields("size", sizes[at], meta).size(), task.get("subset", str, "default")
        counts = Counter(frame for _, frame in marks)
        shapes.require_few(meta, max(counts.values(), default=0))
        start, stop = task.get("start_frame", Number, 0), task.get("stop_frame", Number, 0)
        step = task.get("frame_filter", Annotated[int, Meta(ge=1)], 1)
        stated = range(start + offsets[subset], stop + offsets[subset] + 1, step)
        stated = stated[: task.get("size", Number, len(stated))]
        offsets[subset] += start + step * len(stated)
        if len(dataset.frames) + max(len(stated), len(counts)) > MAX_FRAMES:
            raise BadInput(f"{dataset.name}: the video has more than the limit of {MAX_FRAMES:,} frames")
        numbers = stated if all(number in stated for number in counts) else sorted(counts)
        if numbers is not stated:
            why = f"The video {video} has shapes outside the frames that `meta` states"
            dataset.notes.append(f"{why}, so `frame` counts only its frames with shapes.")
        position = {number: len(dataset.frames) + index for index, number in enumerate(numbers)}
        paths = [f"images/{file.name}" for file in entries(finder.root / "images") if is_image(file)]
        if len(tasks) > 1 or len(paths) != len(numbers):  # or else they are its frames, whatever their names
            paths = [_image_path(finder, f"frame_{number:06d}", subset) for number in numbers]
        dataset.frames += [Frame(f"{video}/{t}", path, *size, video, t) for t, path in enumerate(paths)]
        segments = (_Fields("job", {"start": it.text}, meta) for it in elements[at].iter("start"))
        jobs = sorted(stated.start + step * segment.get("start", Number, 0) for segment in segments)
        for (track, frame), shape in marks.items():
            yield from _shape(dataset, position[frame], shape, (video, bisect_right(jobs, frame)), track)


def _track_shapes(dataset: Dataset, tree: Element, ids: list[str]) -> list[dict[tuple[int, int], _Fields]]:
    """Return the shapes of the tasks with these ids, by their track and the file's number of their frame."""
    marks: list[dict[tuple[int, int], _Fields]] = [{} for _ in ids]
    for at, track in enumerate(tree.findall("track")):
        if (task_id := track.get("task_id", "").strip() if len(ids) > 1 else ids[0]) not in ids:
            raise BadInput(f"{dataset.name}: track[{at}], task_id: {task_id!r} is not a task in meta")
        for number, child in enumerate(track):
            place = f"{dataset.name}: track[{at}], shape {number} ({child.tag})"
            shape = _Fields(child.tag, track.attrib | child.attrib, place)
            if child.tag != "attribute" and not shape.get("outside", bool, False):
                id_, frame = shape.get("id", int), shape.get("frame", Number)
                if marks[ids.index(task_id)].setdefault((id_, frame), shape) is not shape:
                    raise BadInput(f"{place}, frame: track {id_} has frame {frame} twice")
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
        dataset.notes.append(f"{len(mixed):,} group(s) mix classes. Each takes its largest shape's class.")


def _shape(
    dataset: Dataset, frame: int, shape: _Fields, scope: object, track: int | None = None
) -> Iterator[shapes.DrawnShape]:
    """Yield the shape, if it has an area. A group's number counts within a `scope`: an image, or a job."""
    if shape.tag in _NO_AREA:
        dataset.leave_out(_NO_AREA_REASON)
    elif not shape.get("outside", bool, False):
        label, depth = shape.get("label", str), -shape.get("z_order", int, 0)
        group = (scope, number) if (number := shape.get("group_id", int, 0)) else None
        try:
            mask, scaled = _mask(shape, (dataset.frames[frame].height, dataset.frames[frame].width))
        except BadMask as error:
            raise BadInput(f"{shape.place}: {error}") from None
        is_box = shape.tag == "box"
        yield shapes.DrawnShape(frame, label, mask, shape.place, group, depth, track, scaled, is_box)


def _mask(shape: _Fields, size: shapes.Size) -> tuple[Rle, bool]:
    """Return the mask, and whether its coordinates look like shares of the image's sides."""
    if shape.tag == "polygon":
        points = shape.get("points", list[tuple[Coordinate, Coordinate]], separators=";,")
        return shapes.polygon(points, size), shapes.looks_scaled(points)
    if shape.tag == "box":
        x0, y0, x1, y1 = corners = [shape.get(name, Coordinate) for name in ("xtl", "ytl", "xbr", "ybr")]
        mask = shapes.rectangle(x0, y0, x1, y1, size, shape.get("rotation", Degrees, 0))
        return mask, shapes.looks_scaled([corners])
    if shape.tag == "ellipse":
        x, y, rx, ry = (shape.get(name, Coordinate) for name in ("cx", "cy", "rx", "ry"))
        return shapes.ellipse(x, y, rx, ry, size, shape.get("rotation", Degrees, 0)), False
    if shape.tag != "mask":
        raise BadMask("it is not a polygon, box, ellipse or mask")
    height, width = shape.size()
    runs = shape.get("rle", list[Number], separators=",")  # along the box's rows, from the background
    if sum(runs) != height * width:
        raise BadMask(f"`rle` covers {sum(runs)} pixels, but its box has {height * width}")
    pixels = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
    return placed(pixels, int(shape.get("left", Coordinate)), int(shape.get("top", Coordinate)), *size), False
