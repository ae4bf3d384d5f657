"""Write predictions as draft labels, in the forms that labelling tools and our own readers open."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import msgspec

from amodalbench.data.schema import Frame
from amodalbench.masks import rle
from amodalbench.predict.polygons import Polygon, to_polygons
from amodalbench.predict.predictor import Predicted

IMAGES = "images"  # the folder, beside the labels, that holds the pictures
NO_CLASS = "object"

Labelled = Sequence[tuple[Frame, Sequence[Predicted]]]


def write_export(format_: str, folder: Path, labelled: Labelled, numbers: range) -> None:
    """`numbers` are the frames' numbers in their video file, or else count from 0."""
    labelled = [(frame, list(_as_labels(objects))) for frame, objects in labelled]
    if format_ == "coco":
        (folder / "coco.json").write_bytes(msgspec.json.encode(_coco(labelled)))
    elif format_ == "cvat":
        indent(root := _cvat(labelled, numbers))
        ElementTree(root).write(folder / "cvat.xml", "utf-8", xml_declaration=True)
    else:
        (folder / "labelme").mkdir()
        for frame, objects in labelled:
            content = msgspec.json.encode(_labelme(frame, objects))
            (folder / "labelme" / f"{frame.id}.json").write_bytes(content)


def class_ids(labelled: Labelled) -> dict[str, int]:
    names = {each.category or NO_CLASS for _, objects in labelled for each in objects} or {NO_CLASS}
    return {name: id_ for id_, name in enumerate(sorted(names), 1)}


def _as_labels(objects: Sequence[Predicted]) -> Iterator[Predicted]:
    """A label has a class, and its whole shape holds its visible part, even where the method's doesn't."""
    for each in objects:
        amodal = rle.union([each.amodal, each.visible or each.amodal])
        if rle.area(amodal):
            yield each._replace(amodal=amodal, category=each.category or NO_CLASS)


def _shapes(labelled: Predicted) -> Iterator[tuple[str, int, Polygon]]:
    """Yield each polygon with its label, and its position among the pieces of that label."""
    for suffix, mask in (("", labelled.amodal), ("_visible", labelled.visible)):
        for piece, polygon in enumerate(to_polygons(mask) if mask else []):
            yield f"{labelled.category}{suffix}", piece, polygon


def _coco(labelled: Labelled) -> dict[str, Any]:
    classes, images, annotations = class_ids(labelled), [], list[dict[str, Any]]()
    for image_id, (frame, objects) in enumerate(labelled, 1):
        path = f"{IMAGES}/{frame.path}"
        images.append({"id": image_id, "file_name": path, "height": frame.height, "width": frame.width})
        for each in objects:
            x0, y0, x1, y1 = rle.box(each.amodal)
            annotation = {
                "id": len(annotations) + 1,
                "image_id": image_id,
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
    for id_, (frame, objects) in enumerate(labelled):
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
        track = _add(
            root, "track", id=next(spare_ids) if group in started else group, label=label, group_id=group
        )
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
