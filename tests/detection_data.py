"""Small datasets of overlapping ellipses, and small detectors, for the detection tests."""

import csv
from pathlib import Path

import cv2
import msgspec
import numpy as np
import yaml
from reference import weights

from amodalbench.data.schema import Dataset, Frame, Instance
from amodalbench.files import configs_dir
from amodalbench.masks import rle
from amodalbench.tasks.detection.detector import Detector

CATEGORIES = {3: "red", 7: "green", 8: "blue"}
REFERENCE, SEED = Path(weights.__file__).parent, 7


def ellipses(root, counts=(3, 3), height=64, width=96, seed=0):
    """A frame for each count of objects. Object i is drawn in colour channel i % 3, over earlier ones."""
    rng = np.random.default_rng(seed)
    root.mkdir(parents=True, exist_ok=True)
    frames, instances = [], []
    for position, count in enumerate(counts):
        owner, amodal = np.full((height, width), -1), []
        for number in range(count):
            centre = rng.uniform(0.2, 0.8, 2) * (width, height)
            axes = rng.uniform(0.25, 0.5, 2) * min(height, width)
            shape = tuple(centre), tuple(axes), rng.uniform(0, 180)
            amodal.append(cv2.ellipse(np.zeros((height, width), np.uint8), shape, 1, -1) > 0)
            owner[amodal[-1]] = number
        rgb = np.zeros((height, width, 3), np.uint8)
        for number, mask in enumerate(amodal):
            rgb[owner == number, number % 3] = 255
            masks = rle.encode(mask), rle.encode(owner == number)
            instances.append(Instance(position, list(CATEGORIES)[number % 3], *masks, id=len(instances)))
        cv2.imwrite(str(root / f"{position}.png"), rgb[..., ::-1])
        frames.append(Frame(100 + position, f"{position}.png", height, width))
    return Dataset("ellipses", "test", root, CATEGORIES, frames, instances)


def _filled(table, fill, prefix=""):
    with (REFERENCE / table).open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    shapes = {row["key"]: [int(side) for side in row["shape"].split("x")] for row in rows}
    return {prefix + key: fill(key, shape, SEED) for key, shape in shapes.items()}


def authors_state():
    """The stand-in weights of the references: a whole AISFormer, as arrays under the authors' names."""
    head = _filled("aisformer_head_keys.tsv", weights.weight, "roi_heads.mask_head.mask_head_model.")
    return _filled("aisformer_detector_keys.tsv", weights.detector_weight) | head


def tier_config(tier):
    return yaml.safe_load((configs_dir() / "detection" / f"{tier}.yaml").read_bytes())


def detector_of(tier="smoke", **changes):
    return msgspec.convert(tier_config(tier)["detector"] | changes, Detector)
