"""The score of the true mask, shrunk to a method's mask size within its window and stretched back.

python benchmarks/mask_ceiling.py [DATASET ...]

A network could do a little better by sharpening its output, but it can't draw outside its window.
"""

import sys
from collections.abc import Iterator

import cv2
import numpy as np
from tabulate import tabulate

import amodalbench
from amodalbench import catalog
from amodalbench.data.schema import Dataset, Instance
from amodalbench.masks import rle
from amodalbench.masks.patch import doubled, paste

SETS = ("orbit-simple", "orbit-complex", "street", "tabletop")
COMPLETION_SIZES = (16, 41)  # at `mini`: the mask heads; EoRaS and BiLSTM


def squeezed(truth: rle.Rle, window: rle.Box, size: int) -> rle.Rle:
    x0, y0, x1, y1 = window
    whole = rle.decode(truth).astype(np.float32)
    small = cv2.resize(whole[y0:y1, x0:x1], (size, size), interpolation=cv2.INTER_AREA)
    return rle.encode(paste(small, window, *truth["size"]))


def seen(dataset: Dataset) -> Iterator[tuple[Instance, rle.Rle, rle.Rle]]:
    for each in dataset.instances:
        if each.amodal and each.visible and rle.area(each.visible):
            yield each, each.amodal, each.visible


def ceilings(name: str) -> list[str]:
    dataset, cells = catalog.load(catalog.Source.parse(name)), [name]
    for size in COMPLETION_SIZES:
        completions = [
            dataset.address(each)
            | {"segmentation": squeezed(amodal, doubled(rle.box(visible), *visible["size"]), size)}
            for each, amodal, visible in seen(dataset)
        ]
        metrics = amodalbench.evaluate(name, completions).metrics
        cells.append(f"{metrics['mIoU_full']:.1f} / {metrics['mIoU_occ']:.1f}")
    return cells


if __name__ == "__main__":
    headers = ["Set", *(f"mIoU_full / mIoU_occ at {size}" for size in COMPLETION_SIZES)]
    print(tabulate(map(ceilings, sys.argv[1:] or SETS), headers, "pipe"))
