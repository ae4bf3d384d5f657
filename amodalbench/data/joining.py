"""Join the downloaded parts of a public sample into the annotation file that was measured."""

import json
from pathlib import Path
from typing import Any

from amodalbench.data.cards import cards
from amodalbench.data.pixels import image_size
from amodalbench.files import data_dir, write_atomic


def join_sample(name: str) -> None:
    """Write a sample's annotation file, if it is joined from public parts and is not there yet."""
    join = {"cocoa-sample": _cocoa_sample, "cocoa-cls-heavy": _cocoa_cls_heavy}.get(name)
    if join and not (path := data_dir() / cards()[name].splits["test"].annotations[0]).exists():
        # With json's default spacing, these are the very bytes that the shipped records were measured on.
        write_atomic(path, json.dumps(join(path.parent)).encode())


def _cocoa_sample(folder: Path) -> dict[str, Any]:
    """PCNet's demo has one record for each photo, and no list of images."""
    records = [json.loads(path.read_bytes()) for path in sorted(folder.glob("parts/*.json"))]
    images = []
    for record in records:
        name = f"COCO_val2014_{record['image_id']:012}.jpg"
        height, width = image_size(folder / "val2014" / name)
        images.append({"id": record["image_id"], "file_name": name, "height": height, "width": width})
    return {"images": images, "annotations": records}


def _cocoa_cls_heavy(folder: Path) -> dict[str, Any]:
    """One file has the whole masks of the heavily hidden objects, and the other every visible mask."""
    heavy, every = (json.loads((folder / f"parts/{it}.json").read_bytes()) for it in ("occluded", "visible"))
    amodal = {each["id"]: each["segmentation"] for each in heavy["annotations"]}
    frame_of = {id_: at for at, id_ in enumerate(sorted({it["image_id"] for it in heavy["annotations"]}))}
    images = {each["id"]: each for each in every["images"]}
    objects = (each for each in every["annotations"] if each["image_id"] in frame_of)
    return {
        "format": "amodalbench",
        "version": 1,
        "categories": [{"id": each["id"], "name": each["name"]} for each in every["categories"]],
        "frames": [
            {"id": it["id"], "path": it["file_name"], "height": it["height"], "width": it["width"]}
            for it in map(images.__getitem__, frame_of)
        ],
        "instances": [
            {
                "id": each["id"],
                "frame": frame_of[each["image_id"]],
                "category_id": each["category_id"],
                "amodal": amodal.get(each["id"]),
                "visible": each["segmentation"],
            }
            for each in sorted(objects, key=lambda each: (each["image_id"], each["id"]))
        ],
    }
