"""Generate each test split afresh, in one process, and print its statistics and cost.

python benchmarks/scenes.py [--tier mini] [--scenes N]
"""

import argparse
import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np
from tabulate import tabulate

from amodalbench.data.reading import read_dataset
from amodalbench.masks import rle
from amodalbench.scenes.config import NAMES, read_recipe
from amodalbench.scenes.export import write_split


def measure(name: str, tier: str, limit: int | None) -> dict[str, object]:
    recipe = read_recipe(name, tier, "test")
    count = min(limit or recipe.scenes, recipe.scenes)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        start = time.process_time()
        write_split(msgspec.structs.replace(recipe, scenes=count), root / "annotations.json", jobs=1)
        seconds = time.process_time() - start
        size = sum(file.stat().st_size for file in root.rglob("*") if file.is_file())
        dataset = read_dataset(root / "annotations.json")
    masks = [(each.visible, each.amodal) for each in dataset.instances if each.visible and each.amodal]
    shares = np.array([rle.area(visible) / rle.area(amodal) for visible, amodal in masks])
    boxes = np.array([rle.box(amodal) for _, amodal in masks])
    sides = np.percentile((boxes[:, 2:] - boxes[:, :2]).max(1), [5, 50, 95])
    return {
        "Set": f"`{name}`",
        "Objects a frame": len(masks) / len(dataset.frames),
        "Mean visible share, %": 100 * shares.mean(),
        "At least 15% hidden, %": 100 * (shares <= 0.85).mean(),
        "Over 90% hidden, %": 100 * (shares < 0.1).mean(),
        "Longer side, px (5th, 50th, 95th percentile)": ", ".join(f"{side:.0f}" for side in sides),
        "CPU ms a scene": round(1000 * seconds / count),
        "kB a scene": round(size / 1000 / count),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tier", default="mini")
    parser.add_argument("--scenes", type=int, help="only the first N scenes of each test split")
    options = parser.parse_args()
    rows = [measure(name, options.tier, options.scenes) for name in NAMES]
    print(tabulate(rows, "keys", "github", floatfmt=".1f"))
