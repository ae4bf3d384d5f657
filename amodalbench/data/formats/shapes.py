"""Turn the labelled shapes of LabelMe and CVAT into objects."""

import math
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from amodalbench.data.occluders import depth_notes, uncovered
from amodalbench.data.schema import Dataset, Instance, class_key
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.rle import SCALED, Rle, empty, is_scaled, placed, to_rle, without

MAX_SHAPES = 2000  # in one image

Size = Sequence[int]  # height, width


@dataclass
class DrawnShape:
    frame: int  # position in Dataset.frames
    label: str
    mask: Rle
    place: str  # for messages
    group: Hashable = None
    depth: int | None = None  # smaller is nearer
    track: int | None = None
    scaled: bool = False  # its coordinates look like shares of the image's sides
    box: bool = False  # in a group with other shapes, it is only their bounding box

    def __post_init__(self) -> None:
        match = re.fullmatch(r"(.+)_(amodal|visible)", self.label.strip(), re.IGNORECASE | re.DOTALL)
        self.name, self.role = (match[1].strip(), match[2].lower()) if match else (self.label.strip(), "")


def polygon(points: Sequence[Sequence[float]], size: Size) -> Rle:
    return to_rle([[float(value) for point in points for value in point]], *size)


def rectangle(x0: float, y0: float, x1: float, y1: float, size: Size, degrees: float = 0) -> Rle:
    """Fill the box between two opposite corners, turned clockwise about its centre."""
    corners = np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
    if degrees:
        corners = (corners - corners.mean(0)) @ _turn(degrees) + corners.mean(0)
    return polygon(corners.tolist(), size)


def ellipse(x: float, y: float, rx: float, ry: float, size: Size, degrees: float = 0) -> Rle:
    """Fill the pixels whose centres lie in the ellipse."""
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
    return is_scaled([list(point) for point in points] * 2)  # a box has only two points


def require_few(place: str, count: int) -> None:
    if count > MAX_SHAPES:
        raise BadInput(f"{place}: {count:,} shapes are more than the limit of {MAX_SHAPES:,} in one image")


def add_objects(dataset: Dataset, shapes: list[DrawnShape], background: str, labels: Iterable[str]) -> None:
    """Fill the classes and instances. `labels` are those that the file declares, which come first.

    A shape that is labelled `background` is no object, and cuts a hole in the shapes under it.
    """
    ids: dict[str, int] = {}
    drawn = sorted((it.name for it in shapes if class_key(it.name) != background), key=class_key)
    for name in [DrawnShape(0, label, empty(1, 1), "").name for label in labels] + drawn:
        id_ = ids.setdefault(class_key(name), len(ids) + 1)
        if class_key(name) != background:
            dataset.categories.setdefault(id_, name)
    frames: dict[int, list[DrawnShape]] = {}
    for shape in shapes:
        frames.setdefault(shape.frame, []).append(shape)
    holes = [shape for shape in shapes if class_key(shape.name) == background]
    dataset.leave_out(f"`{background}` is no class, and cuts holes in the shapes under it", len(holes))
    objects = [_objects(_with_holes(members, background)) for _, members in sorted(frames.items())]
    kept = [shape for frame in objects for parts in frame for shape in parts]
    # CVAT writes a z_order of 0 for everyone who never touched it, so one depth is no order.
    dataset.modal = len({shape.depth for shape in kept + holes}) == 1 and not any(it.role for it in kept)
    by_depth = not dataset.modal and all(it.depth is not None and it.role != "visible" for it in kept)
    for frame in filter(None, objects):
        shown = _shown_by_depth(frame) if by_depth else [_united(each, "visible") for each in frame]
        for region, (parts, visible) in enumerate(zip(frame, shown, strict=True), 1):
            _add(dataset, parts, ids[class_key(parts[0].name)], visible, region)
    if by_depth and kept:
        dataset.notes += depth_notes(dataset)


def _with_holes(shapes: list[DrawnShape], background: str) -> list[DrawnShape]:
    """Cut one image's holes. Within a layer, a later shape lies on top. A hole in a group cuts only that."""
    below: list[DrawnShape] = []
    for shape in sorted(shapes, key=lambda shape: -(shape.depth or 0)):
        if class_key(shape.name) != background:
            below.append(shape)
            continue
        for each in below:
            if shape.group in (None, each.group):
                each.mask = without(each.mask, shape.mask)
    return [shape for shape in shapes if class_key(shape.name) != background]


def _objects(shapes: list[DrawnShape]) -> list[list[DrawnShape]]:
    """Group one image's shapes. LabelMe's users number groups within each class."""
    objects: dict[object, list[DrawnShape]] = {}
    for position, shape in enumerate(shapes):
        owner = shape.group if shape.track is None else shape.track
        if owner is None and shape.role == "visible":
            raise BadInput(f"{shape.place}: {shape.label!r} has no group; put it in one with its whole shape")
        objects.setdefault(position if owner is None else (class_key(shape.name), owner), []).append(shape)
    for parts in objects.values():
        outlined = {shape.role == "visible" for shape in parts if not shape.box}
        parts[:] = [shape for shape in parts if not (shape.box and (shape.role == "visible") in outlined)]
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


def _united(parts: list[DrawnShape], *roles: str) -> Rle | None:
    masks = [shape.mask for shape in parts if shape.role in roles]
    return rle.union(masks) if masks else None


def _shown_by_depth(objects: list[list[DrawnShape]]) -> list[Rle | None]:
    """Return the visible masks. Each shape has a depth, so an object can lie before and behind another."""
    flat = [(shape.mask, shape.depth or 0, owner) for owner, parts in enumerate(objects) for shape in parts]
    rests = iter(uncovered(*zip(*flat, strict=True)))
    pieces = [[next(rests) for _ in parts] for parts in objects]
    return [None if None in each else rle.union(cast(list[Rle], each)) for each in pieces]


def _add(dataset: Dataset, parts: list[DrawnShape], class_id: int, visible: Rle | None, region: int) -> None:
    first, amodal = parts[0], _united(parts, "", "amodal")
    depths = [shape.depth for shape in parts if shape.depth is not None]
    instance = Instance(first.frame, class_id, amodal, visible, depth_order=min(depths, default=None))
    if first.track is None:
        instance.id, instance.region = len(dataset.instances) + 1, region
    instance.track_id = first.track
    dataset.instances.append(instance)
    if scaled := next((shape for shape in parts if shape.scaled), None):
        instance.amodal = None
        dataset.unusable.append(f"{scaled.place}, points: {SCALED}".removeprefix(f"{dataset.name}: "))
    elif amodal and not rle.area(amodal) and first.track is None:  # a track may drift out of view
        problem = f"{first.place}: the shape covers no pixel of the image"
        dataset.unusable.append(problem.removeprefix(f"{dataset.name}: "))
