"""Write a synthetic test set of KINS's size and shape, with a detector's results, for timing.

python benchmarks/scoring_workload.py FOLDER [IMAGES]
"""

import sys
from pathlib import Path

import msgspec
import numpy as np
from pycocotools import mask as coco

IMAGES, HEIGHT, WIDTH = 7517, 375, 1242
OBJECTS_PER_IMAGE, DETECTIONS_PER_OBJECT, CORNERS = 12.3, 2.5, 24
CLASS_SHARES = {1: 0.04, 2: 0.11, 4: 0.68, 5: 0.01, 6: 0.02, 7: 0.07, 8: 0.07}


def rasterise(polygons: np.ndarray) -> list[dict]:
    """(N, corners, 2) to RLE."""
    codes = coco.frPyObjects(polygons.reshape(len(polygons), -1).tolist(), HEIGHT, WIDTH)
    return [{"size": [HEIGHT, WIDTH], "counts": code["counts"].decode()} for code in codes]


def outlines(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Rough ellipses along the horizon, and the same with the right side of about half of them hidden."""
    turns = np.exp(2j * np.pi * np.sort(rng.random((count, CORNERS))))
    spokes = turns * rng.lognormal(3.1, 0.7, (count, 1)) * rng.uniform(0.85, 1.15, turns.shape)
    centres = rng.uniform((150, 150), (WIDTH - 150, 260), (count, 1, 2))
    amodal = (centres + np.stack([1.5 * spokes.real, spokes.imag], -1)).clip(0, (WIDTH, HEIGHT)).round(1)
    last_seen = np.where(rng.random(count) < 0.54, rng.integers(5, 21, count), CORNERS - 1)
    visible = amodal.copy()
    visible[..., 0] = np.minimum(amodal[..., 0], np.sort(amodal[..., 0])[np.arange(count), last_seen, None])
    return amodal, visible


def write_workload(folder: Path, images: int = IMAGES) -> None:
    """gt_kins.json (KINS 2020's layout), gt_coco.json (its amodal masks as plain COCO) and results.json."""
    rng = np.random.default_rng(0)
    kins, plain, results = [], [], []
    for image in range(1, images + 1):
        amodal, visible = outlines(rng, max(1, rng.poisson(OBJECTS_PER_IMAGE)))
        classes = rng.choice(list(CLASS_SHARES), len(amodal), p=list(CLASS_SHARES.values())).tolist()
        for whole, seen, code, class_ in zip(amodal, visible, rasterise(amodal), classes, strict=True):
            ids = {"id": len(kins) + 1, "image_id": image, "category_id": class_}
            polygon, area, box = [whole.ravel().tolist()], int(coco.area(code)), coco.toBbox(code).tolist()
            kins.append(
                ids | {"a_segm": polygon, "i_segm": [seen.ravel().tolist()], "a_area": area, "a_bbox": box}
            )
            plain.append(ids | {"segmentation": polygon, "area": area, "bbox": box, "iscrowd": 0})
        aimed_at = rng.integers(len(amodal), size=max(1, rng.poisson(DETECTIONS_PER_OBJECT * len(amodal))))
        error = rng.uniform(0.02, 0.3, len(aimed_at))
        shifts = rng.normal(0, error[:, None] * amodal[aimed_at].std(axis=1))
        scores = rng.normal(1 - 2.5 * error, 0.1).clip(0.05, 1).round(3).tolist()
        for at, code, score in zip(
            aimed_at, rasterise(amodal[aimed_at] + shifts[:, None]), scores, strict=True
        ):
            results.append(
                {"image_id": image, "category_id": classes[at], "segmentation": code, "score": score}
            )
    head = {
        "info": {},
        "images": [
            {"id": n, "file_name": f"{n}.png", "height": HEIGHT, "width": WIDTH} for n in range(1, images + 1)
        ],
        "categories": [{"id": id_, "name": f"class {id_}"} for id_ in CLASS_SHARES],
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in (
        ("gt_kins", head | {"annotations": kins}),
        ("gt_coco", head | {"annotations": plain}),
        ("results", results),
    ):
        (folder / f"{name}.json").write_bytes(msgspec.json.encode(content))


if __name__ == "__main__":
    write_workload(Path(sys.argv[1]), *map(int, sys.argv[2:]))
