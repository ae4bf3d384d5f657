"""Write the output of `predict`: masks, overlays and a predictions file."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import cv2
import msgspec
import numpy as np
from PIL import Image

from amodalbench.data.mask_images import MAX_OBJECTS
from amodalbench.data.pixels import read_rgb
from amodalbench.data.schema import Dataset, Frame
from amodalbench.engine.infer import BackgroundPool
from amodalbench.masks import rle
from amodalbench.masks.patch import Patch
from amodalbench.predict.attention import attention_sheets
from amodalbench.predict.predictor import Predicted, Predictor, by_frame, with_progress
from amodalbench.report.drawing import colour, overlay, png

SMALLEST_OVERLAY = 512  # its longer side; a smaller image is enlarged, so that outlines and labels fit
THREADS = 4  # OpenCV releases Python's lock while it draws and encodes


def write_output(
    folder: Path, predictor: Predictor, dataset: Dataset, min_score: float, *, visible: bool, attention: bool
) -> int:
    """Predict, and return how many masks were written. With `visible`, the input masks are written too."""
    records = predictor.predict(dataset, f"predict {predictor.adapter.name}")
    (folder / "predictions.json").write_bytes(msgspec.json.encode(records))
    if predictor.adapter.task == "detection":
        (folder / "classes.json").write_bytes(msgspec.json.encode(list(dataset.categories.items())))
    found = by_frame(dataset, records, min_score)
    frames = zip(dataset.frames, found, strict=True)
    jobs = (partial(_write_frame, folder, dataset, frame, objects, visible) for frame, objects in frames)
    with closing(BackgroundPool(THREADS)) as pool:
        list(with_progress(pool.results(jobs), len(found), "draw"))
    if attention:
        for frame, sheet in attention_sheets(predictor, dataset, found):
            _save(folder / "attention" / f"{frame.id}.png", png(sheet))
    return sum(map(len, found))


def _write_frame(
    folder: Path, dataset: Dataset, frame: Frame, objects: Sequence[Predicted], visible: bool
) -> None:
    rgb, shapes = read_rgb(dataset, frame), [each.shape() for each in objects]
    for each, shape in zip(objects, shapes, strict=True):
        assert isinstance(shape.amodal, Patch)
        # Amodal masks overlap, so each object has a folder of its own.
        content = cv2.imencode(".png", shape.amodal.mask() * np.uint8(255))[1]
        _save(folder / "masks" / str(each.number) / f"{frame.id}.png", content.tobytes())
    drawn = overlay(rgb, shapes, max(SMALLEST_OVERLAY, *rgb.shape[:2]))
    content = cv2.imencode(".jpg", cv2.cvtColor(drawn, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 92])[1]
    _save(folder / "overlays" / f"{frame.id}.jpg", content.tobytes())
    if visible:
        _write_visible(folder / "visible" / f"{frame.id}.png", frame, objects)


def _write_visible(path: Path, frame: Frame, objects: Sequence[Predicted]) -> None:
    """Write a palette of ids, as DAVIS does, which can be corrected and given back with `--masks`."""
    numbers = np.zeros((frame.height, frame.width), np.uint8)
    for each in objects:
        assert each.visible
        numbers[rle.decode(each.visible)] = each.number
    image = Image.fromarray(numbers)
    image.putpalette([0, 0, 0, *(level for number in range(MAX_OBJECTS) for level in colour(number))])
    path.parent.mkdir(exist_ok=True)
    image.save(path, compress_level=1)


def _save(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
