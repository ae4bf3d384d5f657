"""Masks into and out of a region's M×M grid. Boxes are x0, y0, x1, y1, with pixel edges at integers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import roi_align

from amodalbench.masks import rle
from amodalbench.masks.rle import Rle
from amodalbench.tasks.detection.samples import TrainingImage


def cut_targets(
    image: TrainingImage, boxes: Tensor, objects: Tensor, names: Sequence[str], size: int
) -> dict[str, Tensor]:
    """0-or-1 float targets (N, M, M) for input-frame boxes (N, 4), each matched to one of `objects` (N,)."""
    cut = boxes.new_zeros((len(boxes), len(image.mask_names), size, size))
    windows = image.windows[objects].view(-1, 2, 2)
    in_window = (boxes.view(-1, 2, 2) - windows[:, :1]) / windows.diff(dim=1)  # 0 to 1 spans the patch
    for index in set(objects.tolist()):
        patch, rows = image.patches[index], objects == index
        in_patch = (in_window[rows] * boxes.new_tensor([patch.shape[2], patch.shape[1]])).view(-1, 4)
        cut[rows] = roi_align(patch[None].float(), F.pad(in_patch, (1, 0)), (size, size), aligned=True)
    masks = dict(zip(image.mask_names, (cut >= 0.5).unbind(1), strict=True))
    if "invisible" in names:
        masks["invisible"] = masks["amodal"] ^ masks["visible"]
    return {name: masks[name].float() for name in names}


def paste_rle(probabilities: NDArray[np.float32], box: Sequence[float], height: int, width: int) -> Rle:
    """Stretch (M, M) probabilities over a box of the frame, bilinearly, and keep those of 0.5 or more.

    Unlike `amodalbench.masks.crop.paste`, the box is not rounded: half a pixel matters on small objects.
    """
    rows, down = _stretch(box[1], box[3], probabilities.shape[0], height)
    columns, across = _stretch(box[0], box[2], probabilities.shape[1], width)
    mask = np.zeros((height, width), np.uint8, order="F")
    mask[rows, columns] = down @ probabilities @ across.T >= 0.5
    return rle.encode(mask)


def _stretch(start: float, end: float, cells: int, limit: int) -> tuple[slice, NDArray[np.float32]]:
    """The pixels that a span touches on one axis, and each one's weights (pixels, cells)."""
    first = max(int(start), 0)
    pixels = np.arange(first, min(int(end) + 1, limit), dtype=np.float32)
    in_cells = (pixels + 0.5 - start) * (cells / max(end - start, 1e-6)) - 0.5
    weights = np.maximum(1 - np.abs(in_cells[:, None] - np.arange(cells, dtype=np.float32)), 0)
    return slice(first, first + len(pixels)), weights
