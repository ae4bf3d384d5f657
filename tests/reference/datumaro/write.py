"""Write the exports in this folder, and the objects that Datumaro reads from them. It needs datumaro 1.13."""

import json
from pathlib import Path

import datumaro as dm
import numpy as np
from datumaro.util.annotation_util import find_group_leader, find_instances
from pycocotools import mask as coco

HERE, SIZE, CLASSES = Path(__file__).parent, (48, 64), ["cup", "hose", "lid"]


def scene(shift):
    rows, columns = np.mgrid[: SIZE[0], : SIZE[1]]
    ring = abs(np.hypot(rows - 34, columns - 14 - shift) - 7) < 2.5
    drawn = [
        dm.Polygon([4 + shift, 4, 24.5, 6, 20, 22.25, 6, 18], label=0, z_order=1),
        dm.Polygon([16, 2, 30, 2, 30, 12, 16, 12], label=1, z_order=2, group=1),
        dm.Polygon([36, 14, 44, 14, 40, 22], label=1, z_order=2, group=1),
        dm.Bbox(16, 2, 28, 20, label=1, z_order=2, group=1),
        dm.Mask(ring, label=2, z_order=3),
        dm.Bbox(48, 4, 10, 8, label=2, z_order=4),
        dm.Polygon([34, 30, 50, 30, 50, 44, 34, 44], label=0, z_order=5, group=2),
        dm.Polygon([50, 34, 56, 34, 56, 40, 50, 40], label=2, z_order=5, group=2),
        dm.PolyLine([1, 46, 60, 46], label=1),
    ]
    for number, shape in enumerate(drawn, 1):
        shape.id, shape.attributes["occluded"] = number, False
    return drawn


def pixels(shape):
    if isinstance(shape, dm.Mask):
        return shape.image.astype(bool)
    return coco.decode(coco.frPyObjects([shape.as_polygon()], *SIZE))[..., 0].astype(bool)


def objects(item):
    for group in find_instances(it for it in item.annotations if not isinstance(it, dm.PolyLine)):
        outlines = [shape for shape in group if not isinstance(shape, dm.Bbox)] or group
        mask = np.asfortranarray(np.any([pixels(shape) for shape in outlines], axis=0), np.uint8)
        yield [CLASSES[find_group_leader(group).label], coco.encode(mask)["counts"].decode()]


photo = dm.Image.from_numpy(np.zeros((*SIZE, 3), np.uint8), ext=".png")
items = [
    dm.DatasetItem(name, subset=subset, media=photo, annotations=scene(shift))
    for name, subset, shift in (("a", "train", 0), ("b", "test", 3))
]
expected = {}
for name in ("cvat", "coco_instances"):
    dm.Dataset.from_iterable(items, categories=CLASSES).export(str(HERE / name), name, save_media=True)
    again = dm.Dataset.import_from(str(HERE / name), name)
    expected[name] = {item.subset: sorted(objects(item)) for item in again}
(HERE / "expected.json").write_text(json.dumps(expected, sort_keys=True))
