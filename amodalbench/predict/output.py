"""Write the output of `predict`: masks, overlays, the order and a predictions file."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import cv2
import msgspec
import numpy as np
from PIL import Image

from amodalbench.data.pixels import read_rgb
from amodalbench.data.schema import Dataset, Frame, Id
from amodalbench.engine.infer import BackgroundPool, Predictions
from amodalbench.masks import rle
from amodalbench.masks.patch import Patch
from amodalbench.predict.attention import attention_sheets
from amodalbench.predict.exports import NO_CLASS, Labelled, class_ids
from amodalbench.predict.predictor import Predicted, Predictor, with_progress
from amodalbench.report.drawing import colour, overlay, png

SMALLEST_OVERLAY = 512  # its longer side; a smaller image is enlarged, so that outlines and labels fit
THREADS = 4  # OpenCV releases Python's lock while it draws and encodes


def write_predictions_file(
    folder: Path, records: Predictions, classes: Mapping[Id, str] | None = None
) -> None:
    """With `classes`, the records are detections."""
    _save(folder / "predictions.json", msgspec.json.encode(records))
    if classes:
        _save(folder / "classes.json", msgspec.json.encode(list(classes.items())))


def as_detections(labelled: Labelled) -> tuple[Predictions, dict[Id, str]]:
    """Return records that `evaluate` matches by overlap, for objects whose numbers no ground truth shares."""
    ids = class_ids(labelled)
    records = [
        {
            "image_id": frame.id,
            "object" if frame.video_id is None else "track_id": each.number,
            "category_id": ids[each.category or NO_CLASS],
            "score": 1.0 if each.score is None else each.score,
            "segmentation": each.amodal,
            "visible_segmentation": each.visible,
        }
        for frame, objects in labelled
        for each in objects
    ]
    return records, {id_: name for name, id_ in ids.items()}


def write_order(folder: Path, labelled: Labelled) -> None:
    images = {
        str(frame.id): [{"object": it.number, "layer": it.layer, "behind": it.behind} for it in objects]
        for frame, objects in labelled
    }
    _save(folder / "order.json", msgspec.json.encode({"format_version": 1, "images": images}))


def write_attention(folder: Path, predictor: Predictor, dataset: Dataset, labelled: Labelled) -> None:
    for frame, sheet in attention_sheets(predictor, dataset, [objects for _, objects in labelled]):
        _save(folder / "attention" / f"{frame.id}.png", png(sheet))


def write_pictures(folder: Path, dataset: Dataset, labelled: Labelled, *, visible: bool) -> None:
    """Write each frame's amodal masks and overlay, and with `visible` its visible masks."""
    jobs = (partial(_write_frame, folder, dataset, frame, objects, visible) for frame, objects in labelled)
    with closing(BackgroundPool(THREADS)) as pool:
        list(with_progress(pool.results(jobs), len(labelled), "draw"))


def _write_frame(
    folder: Path, dataset: Dataset, frame: Frame, objects: Sequence[Predicted], visible: bool
) -> None:
    rgb, shapes = read_rgb(dataset, frame), [each.shape() for each in objects]
    for each, shape in zip(objects, shapes, strict=True):
        assert isinstance(shape.amodal, Patch)
        # Amodal masks overlap, so each object has a folder of its own.
        (x0, y0, x1, y1), levels = shape.amodal.box, np.zeros(rgb.shape[:2], np.uint8)
        levels[y0:y1, x0:x1] = shape.amodal.pixels * np.uint8(255)
        content = cv2.imencode(".png", levels)[1]
        _save(folder / "masks" / str(each.number) / f"{frame.id}.png", content.tobytes())
    far_to_near = sorted(range(len(objects)), key=lambda at: -(objects[at].layer or 0))
    drawn = overlay(rgb, [shapes[at] for at in far_to_near], max(SMALLEST_OVERLAY, *rgb.shape[:2]))
    content = cv2.imencode(".jpg", cv2.cvtColor(drawn, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 92])[1]
    _save(folder / "overlays" / f"{frame.id}.jpg", content.tobytes())
    if visible:
        _write_visible(folder / "visible" / f"{frame.id}.png", frame, objects)


def _write_visible(path: Path, frame: Frame, objects: Sequence[Predicted]) -> None:
    """Write a palette of ids, as DAVIS does, which can be corrected and given back with `--masks`."""
    fits_palette = all(each.number < 255 for each in objects)  # a long video's numbers may not
    numbers = np.zeros((frame.height, frame.width), np.uint8 if fits_palette else np.uint16)
    for each in objects:
        assert each.visible
        numbers[rle.decode(each.visible)] = each.number
    image = Image.fromarray(numbers)
    if fits_palette:
        image.putpalette([0, 0, 0, *(level for number in range(254) for level in colour(number))])
    path.parent.mkdir(exist_ok=True)
    image.save(path, compress_level=1)


def _save(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
