"""What `predict` writes for a frame: masks, an overlay and attention maps."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from amodalbench.data.pixels import Rgb
from amodalbench.masks import rle
from amodalbench.masks.crop import crop_image, crop_mask
from amodalbench.report.drawing import Shape, colour, overlay, sheet
from amodalbench.runs.applying import Found, Looked

SMALLEST_OVERLAY = 512  # its longer side; a smaller image is enlarged, so that outlines and labels fit
TILE = 224


def write_frame(folder: Path, stem: str, rgb: Rgb, objects: Sequence[Found]) -> None:
    """Amodal masks overlap, so each object has a folder of its own."""
    shapes = [_shape(each) for each in objects]
    for each, shape in zip(objects, shapes, strict=True):
        assert shape.amodal is not None
        _save(folder / "masks" / str(each.number) / f"{stem}.png", shape.amodal * np.uint8(255))
    _save(folder / "overlays" / f"{stem}.jpg", overlay(rgb, shapes, max(SMALLEST_OVERLAY, *rgb.shape[:2])))


def write_attention(folder: Path, stem: str, rgb: Rgb, objects: Iterable[tuple[Found, Looked]]) -> None:
    """A row per object: its region with the prediction, then each query's map, scaled to its own peak."""
    tiles, captions, columns = [], [], 1
    for found, (box, maps) in objects:
        zoom = TILE / max(box[2] - box[0], box[3] - box[1])
        size = max(1, round((box[3] - box[1]) * zoom)), max(1, round((box[2] - box[0]) * zoom))
        region, shape = crop_image(rgb, box, size), _shape(found)
        amodal, visible = (None if mask is None else crop_mask(mask, box, size) for mask in shape[:2])
        row = [overlay(region, [Shape(amodal, visible, shape.colour)])]
        for weights in maps.values():
            levels = cv2.resize(255 * weights / weights.max(), size[::-1], interpolation=cv2.INTER_LINEAR)
            heat = cv2.applyColorMap(levels.astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]
            row.append((0.4 * region + 0.6 * heat).astype(np.uint8))
        # A narrow region would cut its caption short.
        tiles += [np.pad(tile, ((0, 0), (0, TILE - size[1]), (0, 0)), constant_values=255) for tile in row]
        captions += [found.label, *(f"{name} query" for name in maps)]
        columns = len(row)
    if tiles:
        _save(folder / "attention" / f"{stem}.png", sheet(tiles, captions, columns))


def _shape(found: Found) -> Shape:
    amodal = rle.decode(found.amodal)
    # Only what the method predicted is drawn, even where it misses part of the visible mask.
    visible = rle.decode(found.visible) & amodal if found.visible else None
    return Shape(amodal, visible, colour(found.number - 1), found.label)


def _save(path: Path, pixels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, quality=92)
