"""Write small files as LabelMe and CVAT do, and read them back."""

import json
from pathlib import Path

import numpy as np

from amodalbench import catalog
from amodalbench.catalog import Source
from amodalbench.masks import rle

REFERENCE = Path(__file__).parent / "reference"
FAULTS = REFERENCE / "faults"
ROWS, COLUMNS = np.mgrid[:64, :80] + 0.5
DISC = (COLUMNS - 40) ** 2 + (ROWS - 30) ** 2 <= 10**2
SQUARE = [(10, 10), (30, 10), (30, 30), (10, 30)]


def load(path, split="test"):
    catalog.clear_caches()
    return catalog.load(Source(str(path), split))


def areas(dataset):
    masks = ((each.amodal, each.visible) for each in dataset.instances)
    return [tuple(mask and rle.area(mask) for mask in pair) for pair in masks]


def shape(label, points, kind="polygon", group=None, **more):
    return {"label": label, "points": points, "shape_type": kind, "group_id": group, **more}


def write_labelme(path, drawn, **more):
    path.parent.mkdir(parents=True, exist_ok=True)
    sizes = {"imageHeight": 64, "imageWidth": 80}
    path.write_text(json.dumps({"shapes": drawn, "imagePath": f"{path.stem}.png", **sizes, **more}))
    return path


def write_cvat(path, body):
    path.write_text(f'<?xml version="1.0"?>\n<annotations><version>1.1</version>{body}</annotations>')
    return path


def image(body, id_=0):
    return f'<image id="{id_}" name="{id_}.png" width="80" height="64">{body}</image>'


def box(corners, label="a", **more):
    fields = dict(zip(("xtl", "ytl", "xbr", "ybr"), corners, strict=True), label=label, **more)
    return "<box " + " ".join(f'{name}="{value}"' for name, value in fields.items()) + "/>"
