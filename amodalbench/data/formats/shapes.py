"""What LabelMe's and CVAT's files share: labelled shapes, which become objects."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np

from amodalbench.data.depth import depth_notes, uncovered
from amodalbench.data.schema import Dataset, Id, Instance, class_key
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.encodings import SCALED, empty, is_scaled, placed, to_rle
from amodalbench.masks.rle import Rle
from amodalbench.masks.runs import BadMask

MAX_SHAPES = 2000  # in one image

Size = tuple[int, int]  # height, width


@dataclass
class Shape:
    frame: int  # position in Dataset.frames
    label: str
    mask: Rle
    place: str  # for messages
    group: Id | None = None
    depth: int | None = None  # smaller is nearer
    track: int | None = None
    scaled: bool = False

    def __post_init__(self) -> None:
        match = re.fullmatch(r"(.+)_(amodal|visible)", self.label.strip(), re.IGNORECASE | re.DOTALL)
        self.name, self.role = (match[1].strip(), match[2].lower()) if match else (self.label.strip(), "")


def polygon(points: Sequence[Sequence[float]], size: Size) -> Rle:
    return to_rle([[float(value) for point in points for value in point]], *size)


def rectangle(x0: float, y0: float, x1: float, y1: float, size: Size, degrees: float = 0) -> Rle:
    """From two opposite corners, turned clockwise about its centre."""
    corners = np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
    if degrees:
        corners = (corners - corners.mean(0)) @ _turn(degrees) + corners.mean(0)
    return polygon(corners.tolist(), size)


def ellipse(x: float, y: float, rx: float, ry: float, size: Size, degrees: float = 0) -> Rle:
    """The pixels whose centres lie in it."""
    if min(rx, ry) <= 0:
        return empty(*size)
    reach, ((cos, sin), _) = max(rx, ry), _turn(degrees)
    left, top = max(0, math.floor(x - reach)), max(0, math.floor(y - reach))
    dx = np.arange(left, min(size[1], math.ceil(x + reach))) + 0.5 - x
    dy = np.arange(top, min(size[0], math.ceil(y + reach)))[:, None] + 0.5 - y
    inside = ((dx * cos + dy * sin) * ry) ** 2 + ((dy * cos - dx * sin) * rx) ** 2 <= (rx * ry) ** 2
    return placed(inside, left, top, *size)


def _turn(degrees: float) -> np.ndarray:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([(cos, sin), (-sin, cos)])


def looks_scaled(points: Sequence[Sequence[float]]) -> bool:
    return is_scaled([list(point) for point in points])


def require_few(count: int) -> None:
    if count > MAX_SHAPES:
        raise BadMask(f"{count:,} shapes are more than the limit of {MAX_SHAPES:,} in one image")


def first_found(root: Path, *paths: str) -> str:
    """Of the places where an image may be, the first that has it; else the first."""
    return next((path for path in paths if (root / path).is_file()), paths[0])


def add_objects(dataset: Dataset, shapes: list[Shape], labels: Iterable[str] = ()) -> None:
    """Fill the classes and instances. `labels` are those that the file declares, which come first."""
    declared = [Shape(0, label, empty(1, 1), "") for label in labels]
    ids: dict[str, int] = {}
    for shape in declared + sorted(shapes, key=lambda shape: class_key(shape.name)):
        dataset.categories.setdefault(ids.setdefault(class_key(shape.name), len(ids) + 1), shape.name)
    tracks: dict[tuple[str, Id | None], int] = {}
    frames: dict[int, list[Shape]] = {}
    for shape in shapes:
        if shape.track is not None and shape.group is not None:  # grouped tracks are one, with the first's id
            shape.track = tracks.setdefault((class_key(shape.name), shape.group), shape.track)
        frames.setdefault(shape.frame, []).append(shape)
    # CVAT writes a z_order of 0 for everyone who never touched it, so one depth is no order.
    dataset.modal = len({shape.depth for shape in shapes}) == 1 and not any(shape.role for shape in shapes)
    by_depth = not dataset.modal and all(it.depth is not None and it.role != "visible" for it in shapes)
    for _, members in sorted(frames.items()):
        objects = _objects(members)
        shown = _shown_by_depth(objects) if by_depth else [_united(each, "visible") for each in objects]
        for region, (parts, visible) in enumerate(zip(objects, shown, strict=True), 1):
            _add(dataset, parts, ids[class_key(parts[0].name)], visible, region)
    if by_depth and shapes:
        dataset.notes += depth_notes(dataset)


def _objects(shapes: list[Shape]) -> list[list[Shape]]:
    """One image's. Users number groups within each class, so two classes are never one object."""
    objects: dict[object, list[Shape]] = {}
    for position, shape in enumerate(shapes):
        owner = shape.group if shape.track is None else shape.track
        if owner is None and shape.role == "visible":
            raise BadInput(f"{shape.place}: {shape.label!r} has no group; put it in one with its whole shape")
        objects.setdefault(position if owner is None else (class_key(shape.name), owner), []).append(shape)
    for parts in objects.values():
        if {"", "amodal"} <= {shape.role for shape in parts}:
            name = parts[0].name
            raise BadInput(
                f"{parts[0].place}: its group has both {name!r} and {name + '_amodal'!r}; "
                f"label the part that shows {name + '_visible'!r}"
            )
    halves = [parts[0] for parts in objects.values() if len({it.role == "visible" for it in parts}) == 1]
    wholes = {shape.group: shape for shape in halves if shape.role != "visible" and shape.group is not None}
    for shape in halves:
        if shape.role == "visible" and shape.group in wholes:
            other = wholes[shape.group].label
            raise BadInput(f"{shape.place}: {shape.label!r} and {other!r} share a group, but not a class")
    return list(objects.values())


def _united(parts: list[Shape], *roles: str) -> Rle | None:
    masks = [shape.mask for shape in parts if shape.role in roles]
    return rle.union(masks) if masks else None


def _shown_by_depth(objects: list[list[Shape]]) -> list[Rle | None]:
    """Each shape has its own depth, so an object can lie both before and behind another."""
    flat = [(shape.mask, shape.depth or 0, owner) for owner, parts in enumerate(objects) for shape in parts]
    rests = iter(uncovered(*zip(*flat, strict=True)))
    pieces = [[next(rests) for _ in parts] for parts in objects]
    return [None if None in each else rle.union(cast(list[Rle], each)) for each in pieces]


def _add(dataset: Dataset, parts: list[Shape], category_id: int, visible: Rle | None, region: int) -> None:
    first, amodal = parts[0], _united(parts, "", "amodal")
    depths = [shape.depth for shape in parts if shape.depth is not None]
    instance = Instance(first.frame, category_id, amodal, visible, depth_order=min(depths, default=None))
    if first.track is None:
        instance.id, instance.region = len(dataset.instances) + 1, region
    instance.track_id = first.track
    dataset.instances.append(instance)
    if scaled := next((shape for shape in parts if shape.scaled), None):
        instance.amodal = None
        problem = f"{scaled.place}, points: {SCALED}"
    elif amodal and not rle.area(amodal) and first.track is None:  # a track may drift out of view
        problem = f"{first.place}: the shape covers no pixel of the image"
    else:
        return
    dataset.unusable.append(problem.removeprefix(f"{dataset.name}: "))
