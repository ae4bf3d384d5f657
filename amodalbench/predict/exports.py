"""Write predictions as draft labels, in the forms that labelling tools and our own readers open."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy.spatial import KDTree

from amodalbench.data.schema import Frame
from amodalbench.masks import rle
from amodalbench.masks.patch import Patch
from amodalbench.masks.rle import Rle
from amodalbench.predict.model import Predicted

IMAGES = "images"  # the folder, beside the labels, that holds the pictures
NO_CLASS = "object"
MIN_IOU = 0.985  # of an object's polygons and its mask
_TOLERANCES = (2, 1.5, 1.2, 1, 0.8, 0.65, 0.5, 0)  # in pixels; the last is exact
# COCO fills the pixels whose centres lie inside a polygon, and LabelMe also those that its outline crosses.
# An outline that is traced on an enlarged mask lies just within the pixels' edges, and so suits both.
_ZOOM = 3

Labelled = Sequence[tuple[Frame, Sequence[Predicted]]]
Polygon = NDArray[np.float64]  # corners (N, 2) as x, y, in pixels


def write_export(format_: str, folder: Path, labelled: Labelled, numbers: range) -> None:
    """Write the labels. `numbers` are the frames' positions in their video file or folder."""
    labelled = [(frame, list(_as_labels(objects))) for frame, objects in labelled]
    if format_ == "coco":
        write_json(folder / "coco.json", _coco(labelled))
    elif format_ == "cvat":
        indent(root := _cvat(labelled, numbers))
        ElementTree(root).write(folder / "cvat.xml", "utf-8", xml_declaration=True)
    else:
        (folder / "labelme").mkdir()
        for frame, objects in labelled:
            write_json(folder / "labelme" / f"{frame.id}.json", _labelme(frame, objects))


def write_json(path: Path, content: Any) -> None:
    path.write_bytes(msgspec.json.encode(content))


def class_ids(labelled: Labelled) -> dict[str, int]:
    names = {each.category or NO_CLASS for _, objects in labelled for each in objects} or {NO_CLASS}
    return {name: id_ for id_, name in enumerate(sorted(names), 1)}


def _as_labels(objects: Sequence[Predicted]) -> Iterator[Predicted]:
    """Give each a class, and a whole shape that holds its visible part, even if the method's doesn't."""
    for each in objects:
        amodal = rle.union([each.amodal, each.visible or each.amodal])
        if rle.area(amodal):
            yield each._replace(amodal=amodal, category=each.category or NO_CLASS)


def _shapes(labelled: Predicted) -> Iterator[tuple[str, int, Polygon]]:
    """Yield each polygon with its label, and its position among the pieces of that label."""
    for suffix, mask in (("", labelled.amodal), ("_visible", labelled.visible)):
        for piece, polygon in enumerate(to_polygons(mask) if mask and rle.area(mask) else []):
            yield f"{labelled.category}{suffix}", piece, polygon


def _coco(labelled: Labelled) -> dict[str, Any]:
    classes, images, annotations = class_ids(labelled), [], list[dict[str, Any]]()
    for id_, (frame, objects) in enumerate(labelled, 1):
        images.append({"id": id_, "file_name": frame.path, "height": frame.height, "width": frame.width})
        for each in objects:
            x0, y0, x1, y1 = rle.box(each.amodal)
            annotation = {
                "id": len(annotations) + 1,
                "image_id": id_,
                "category_id": classes[str(each.category)],
                "segmentation": each.amodal,
                "visible_mask": each.visible,
                "bbox": [x0, y0, x1 - x0, y1 - y0],
                "area": rle.area(each.amodal),
                "iscrowd": 0,
                "depth_order": each.layer,
                "track_id": None if frame.video_id is None else each.number,
                "score": each.score,
            }
            annotations.append({key: value for key, value in annotation.items() if value is not None})
    return {
        "info": {"description": "Model-labelled by amodalbench predict"},
        "licenses": [],
        "images": images,
        "annotations": annotations,
        "categories": [{"id": id_, "name": name} for name, id_ in classes.items()],
    }


def _labelme(frame: Frame, objects: Sequence[Predicted]) -> dict[str, Any]:
    shapes = [
        {
            "label": label,
            "points": polygon.tolist(),
            "group_id": each.number,
            "description": "" if each.layer is None else f"layer {each.layer}",
            "shape_type": "polygon",
            "flags": {},
        }
        for each in objects
        for label, _, polygon in _shapes(each)
    ]
    return {
        "version": "5.0.0",
        "flags": {},
        "shapes": shapes,
        "imagePath": f"../{IMAGES}/{frame.path}",
        "imageData": None,
        "imageHeight": frame.height,
        "imageWidth": frame.width,
    }


def _cvat(labelled: Labelled, numbers: range) -> Element:
    root, first = Element("annotations"), labelled[0][0]
    _add_fields(root, version="1.1")
    task = SubElement(SubElement(root, "meta"), "task")
    labels = SubElement(task, "labels")
    for name in class_ids(labelled):
        for label in (name, f"{name}_visible"):
            _add_fields(SubElement(labels, "label"), name=label)
    if first.video_id is not None and any(objects for _, objects in labelled):
        _add_fields(task, name=first.video_id, size=len(numbers), mode="interpolation")
        _add_fields(task, start_frame=numbers[0], stop_frame=numbers[-1], frame_filter=f"step={numbers.step}")
        _add_fields(SubElement(task, "original_size"), width=first.width, height=first.height)
        _add_tracks(root, labelled, numbers)
        return root
    for id_, (frame, objects) in zip(numbers, labelled, strict=True):
        image = _add(root, "image", id=id_, name=frame.path, width=frame.width, height=frame.height)
        for each in objects:
            for label, _, polygon in _shapes(each):
                _add(image, "polygon", label=label, group_id=each.number, **_polygon_fields(each, polygon))
    return root


def _add_tracks(root: Element, labelled: Labelled, numbers: range) -> None:
    """A track holds one polygon in a frame, and no masks. So an object is a group of tracks."""
    tracks: dict[tuple[int, str, int], dict[int, dict[str, Any]]] = {}
    for number, (_, objects) in zip(numbers, labelled, strict=True):
        for each in objects:
            for label, piece, polygon in _shapes(each):
                tracks.setdefault((each.number, label, piece), {})[number] = _polygon_fields(each, polygon)
    spare_ids, started = count(1 + max((key[0] for key in tracks), default=0)), set()
    for (group, label, _), shapes in tracks.items():
        id_ = next(spare_ids) if group in started else group
        track = _add(root, "track", id=id_, label=label, group_id=group)
        started.add(group)
        for number, fields in shapes.items():
            _add(track, "polygon", frame=number, keyframe=1, outside=0, **fields)
            if (following := number + numbers.step) in numbers and following not in shapes:
                _add(track, "polygon", frame=following, keyframe=1, outside=1, **fields)  # or it would linger


def _polygon_fields(labelled: Predicted, polygon: Polygon) -> dict[str, Any]:
    points = ";".join(f"{x},{y}" for x, y in polygon.tolist())
    return {"occluded": int(bool(labelled.behind)), "z_order": -(labelled.layer or 0), "points": points}


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    return SubElement(parent, tag, {name: str(value) for name, value in attributes.items()})


def _add_fields(parent: Element, **fields: object) -> None:
    for tag, value in fields.items():
        SubElement(parent, tag).text = str(value)


def to_polygons(mask: Rle) -> list[Polygon]:
    """Outline each piece of a non-empty mask, largest first, with as few corners as `MIN_IOU` allows."""
    patch = Patch.from_rle(mask)
    enlarged = patch.pixels.view(np.uint8).repeat(_ZOOM, 0).repeat(_ZOOM, 1)
    outlines, tree = cv2.findContours(enlarged, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    parents = tree[0, :, 3].tolist()
    for tolerance in _TOLERANCES:
        simple = [(cv2.approxPolyDP(each, _ZOOM * tolerance, True)[:, 0] + 0.5) / _ZOOM for each in outlines]
        pieces = {at: each for at, each in enumerate(simple) if parents[at] < 0 and len(each) > 2}
        for hole, parent in zip(simple, parents, strict=True):
            if parent in pieces and len(hole) > 2:
                pieces[parent] = _with_hole(pieces[parent], hole)
        if pieces and _least_iou(list(pieces.values()), patch) >= MIN_IOU:
            break
    by_size = sorted(pieces, key=lambda at: -cv2.contourArea(outlines[at]))
    return [(pieces[at] + patch.box[:2]).round(2) for at in by_size]


def _with_hole(outline: Polygon, hole: Polygon) -> Polygon:
    """A polygon has no holes, so the outline goes in along a slit, around the hole, and back."""
    distances, nearest = KDTree(outline).query(hole)
    inner, outer = distances.argmin(), nearest[distances.argmin()]
    return np.concatenate([outline[: outer + 1], hole[inner:], hole[: inner + 1], outline[outer:]])


def _least_iou(polygons: list[Polygon], patch: Patch) -> float:
    """Fill the polygons as COCO and as LabelMe do, and return the lower IoU with the patch."""
    flat: list[Any] = [each.ravel().tolist() for each in polygons]
    drawn = Image.new("1", patch.pixels.shape[::-1])
    for each in flat:
        ImageDraw.Draw(drawn).polygon(each, fill=1, outline=1)
    filled = rle.decode(rle.to_rle(flat, *patch.pixels.shape)), np.array(drawn)
    return min(np.count_nonzero(it & patch.pixels) / np.count_nonzero(it | patch.pixels) for it in filled)
