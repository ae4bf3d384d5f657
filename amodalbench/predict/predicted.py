"""What `predict` writes: masks, overlays, attention maps and a predictions file."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import msgspec
import numpy as np
from PIL import Image

from amodalbench.data.mask_images import MAX_OBJECTS
from amodalbench.data.pixels import Rgb, read_rgb
from amodalbench.data.schema import Dataset
from amodalbench.masks import rle
from amodalbench.masks.crop import crop_image
from amodalbench.masks.patch import Patch
from amodalbench.predict.applying import Predicted, Predictor, by_frame, shown
from amodalbench.predict.attention import AttentionMaps, attention_by_frame
from amodalbench.predict.mask_png import mask_png
from amodalbench.report.drawing import Shape, colour, overlay, png, sheet

SMALLEST_OVERLAY = 512  # its longer side; a smaller image is enlarged, so that outlines and labels fit
TILE = 224


def write_output(
    folder: Path, predictor: Predictor, dataset: Dataset, min_score: float, *, visible: bool, attention: bool
) -> int:
    """Predict, and return how many masks were written. With `visible`, the input masks are written too."""
    records = predictor.predict(dataset, f"predict {predictor.adapter.name}")
    (folder / "predictions.json").write_bytes(msgspec.json.encode(records))
    if predictor.adapter.task == "detection":
        (folder / "classes.json").write_bytes(msgspec.json.encode(list(dataset.categories.items())))
    found, maps = by_frame(dataset, records, min_score), attention_by_frame(predictor, dataset)
    for frame, objects in shown(zip(dataset.frames, found, strict=True), len(found), "draw"):
        stem, rgb = str(frame.id), read_rgb(dataset, frame)
        _write_frame(folder, stem, rgb, objects)
        if visible:
            _write_visible(folder / "visible" / f"{stem}.png", rgb, objects)
        if attention:
            _write_attention(folder, stem, rgb, zip(objects, next(maps), strict=False))
    return sum(map(len, found))


def _write_frame(folder: Path, stem: str, rgb: Rgb, objects: Sequence[Predicted]) -> None:
    """Amodal masks overlap, so each object has a folder of its own."""
    shapes = [_shape(each) for each in objects]
    for each, shape in zip(objects, shapes, strict=True):
        assert isinstance(shape.amodal, Patch)
        _save(folder / "masks" / str(each.number) / f"{stem}.png", mask_png(shape.amodal))
    drawn = overlay(rgb, shapes, max(SMALLEST_OVERLAY, *rgb.shape[:2]))
    jpeg = cv2.imencode(
        ".jpg", cv2.cvtColor(drawn, cv2.COLOR_RGB2BGR, drawn), [cv2.IMWRITE_JPEG_QUALITY, 92]
    )[1]
    _save(folder / "overlays" / f"{stem}.jpg", jpeg.tobytes())


def _write_visible(path: Path, rgb: Rgb, objects: Sequence[Predicted]) -> None:
    """As DAVIS stores them, so that they can be corrected and given back with `--masks`."""
    numbers = np.zeros(rgb.shape[:2], np.uint8)
    for each in objects:
        assert each.visible
        numbers[rle.decode(each.visible)] = each.number
    image = Image.fromarray(numbers)
    image.putpalette([0, 0, 0, *(level for number in range(MAX_OBJECTS) for level in colour(number))])
    path.parent.mkdir(exist_ok=True)
    image.save(path, compress_level=1)


def _write_attention(
    folder: Path, stem: str, rgb: Rgb, objects: Iterable[tuple[Predicted, AttentionMaps]]
) -> None:
    """A row per object: its region with the prediction, then each query's map, scaled to its own peak."""
    tiles, captions, columns = [], [], 1
    for found, (box, maps) in objects:
        zoom = TILE / max(box[2] - box[0], box[3] - box[1])
        size = max(1, round((box[3] - box[1]) * zoom)), max(1, round((box[2] - box[0]) * zoom))
        region, shape = crop_image(rgb, box, size), _shape(found)
        amodal, visible = (None if mask is None else Patch.of(mask).crop(box, size) for mask in shape[:2])
        row = [overlay(region, [Shape(amodal, visible, shape.colour)])]
        for weights in maps.values():
            levels = cv2.resize(255 * weights / weights.max(), size[::-1], interpolation=cv2.INTER_LINEAR)
            heat = cv2.applyColorMap(levels.astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]
            row.append((0.4 * region + 0.6 * heat).astype(np.uint8))
        # A narrow region would cut its caption short.
        tiles += [np.pad(tile, ((0, 0), (0, TILE - size[1]), (0, 0)), constant_values=255) for tile in row]
        captions += [_label(found), *(f"{name} query" for name in maps)]
        columns = len(row)
    if tiles:
        _save(folder / "attention" / f"{stem}.png", png(sheet(tiles, captions, columns)))


def _shape(found: Predicted) -> Shape:
    amodal, visible = Patch.from_rle(found.amodal), None
    # Only what the method predicted is drawn, even where it misses part of the visible mask.
    if found.visible:
        pixels = Patch.from_rle(found.visible).within(amodal.box) & amodal.pixels
        visible = Patch(pixels, amodal.box, amodal.height, amodal.width)
    return Shape(amodal, visible, colour(found.number - 1), _label(found))


def _label(found: Predicted) -> str:
    return f"{found.number}" if found.score is None else f"{found.number}: {found.category} {found.score:.2f}"


def _save(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
