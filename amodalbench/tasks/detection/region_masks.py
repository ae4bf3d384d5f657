"""Cut masks into a region's M×M grid, and paste them back.

Boxes are x0, y0, x1, y1, with pixel edges at integers.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import roi_align

from amodalbench.data.schema import Id
from amodalbench.masks import rle
from amodalbench.masks.rle import Rle
from amodalbench.tasks.detection.detector import Detector
from amodalbench.tasks.detection.polygons import rasterise
from amodalbench.tasks.detection.samples import TrainingImage

RESULT_FIELDS = {"amodal": "segmentation", "visible": "visible_segmentation"}


def cut_targets(
    image: TrainingImage, boxes: Tensor, objects: Tensor, names: Sequence[str], size: int
) -> dict[str, Tensor]:
    """Cut 0-or-1 float targets (N, M, M) at input-frame boxes (N, 4), each of one of `objects` (N,)."""
    cut = boxes.new_zeros((len(boxes), len(image.mask_names), size, size))
    windows = image.windows[objects].view(-1, 2, 2)
    in_window = (boxes.view(-1, 2, 2) - windows[:, :1]) / windows.diff(dim=1)  # 0 to 1 spans the patch
    for index in set(objects.tolist()):
        patch, rows = image.patches[index], objects == index
        if image.polygons:
            filled = [
                [rasterise(each, box, size) for each in image.polygons[index]] for box in boxes[rows].tolist()
            ]
            cut[rows] = cut.new_tensor(np.array(filled))
            continue
        in_patch = (in_window[rows] * boxes.new_tensor([patch.shape[2], patch.shape[1]])).view(-1, 4)
        cut[rows] = roi_align(patch[None].float(), F.pad(in_patch, (1, 0)), (size, size), aligned=True)
    return {name: each.float() for name, each in _named(cut >= 0.5, image, names).items()}


def full_targets(image: TrainingImage, names: Sequence[str]) -> dict[str, Tensor]:
    """Return boolean targets (G, H, W) of the whole input frame."""
    height, width = image.pixels.shape[:2]
    full = image.boxes.new_zeros((len(image.boxes), len(image.mask_names), height, width), dtype=torch.bool)
    for masks, patch, window in zip(full, image.patches, image.windows.view(-1, 2, 2), strict=True):
        pixels = window.round()  # those whose centres the patch covers
        x0, y0, x1, y1 = pixels.flatten().int().tolist()
        if x1 > x0 and y1 > y0:
            scale = window.new_tensor([patch.shape[2], patch.shape[1]]) / window.diff(dim=0)
            box = F.pad(((pixels - window[0]) * scale).view(1, 4), (1, 0))
            sampled = roi_align(patch[None].float(), box, (y1 - y0, x1 - x0), aligned=True)
            masks[:, y0:y1, x0:x1] = sampled[0] >= 0.5
    return _named(full, image, names)


def _named(stacked: Tensor, image: TrainingImage, names: Sequence[str]) -> dict[str, Tensor]:
    masks = dict(zip(image.mask_names, stacked.unbind(1), strict=True))
    if "invisible" in names:
        masks["invisible"] = masks["amodal"] ^ masks["visible"]
    return {name: masks[name] for name in names}


def paste_rle(probabilities: NDArray[np.float32], box: Sequence[float], height: int, width: int) -> Rle:
    """Stretch (M, M) probabilities over a box of the frame, bilinearly, and keep those of 0.5 or more.

    Unlike `amodalbench.masks.crop.paste`, the box is not rounded: half a pixel matters on small objects.
    """
    rows, down = _stretch(box[1], box[3], probabilities.shape[0], height)
    columns, across = _stretch(box[0], box[2], probabilities.shape[1], width)
    mask = np.zeros((height, width), np.uint8, order="F")
    mask[rows, columns] = down @ probabilities @ across.T >= 0.5
    return rle.encode(mask)


def coco_result(
    image_id: Id, category_id: Id, score: float, masks: dict[str, Rle], detector: Detector
) -> dict[str, Any]:
    if detector.labels == "visible":  # a modal detector's one mask answers both questions
        masks.setdefault("visible", masks["amodal"])
    fields = {RESULT_FIELDS[name]: mask for name, mask in masks.items()}
    return {"image_id": image_id, "category_id": category_id, "score": score, **fields}


def _stretch(start: float, end: float, cells: int, limit: int) -> tuple[slice, NDArray[np.float32]]:
    """Return the pixels that a span touches on one axis, and each one's weights (pixels, cells)."""
    first = max(int(start), 0)
    pixels = np.arange(first, min(int(end) + 1, limit), dtype=np.float32)
    in_cells = (pixels + 0.5 - start) * (cells / max(end - start, 1e-6)) - 0.5
    weights = np.maximum(1 - np.abs(in_cells[:, None] - np.arange(cells, dtype=np.float32)), 0)
    return slice(first, first + len(pixels)), weights
