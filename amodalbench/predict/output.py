"""Write the output of `predict`: masks, overlays and attention maps."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from amodalbench.data.pixels import Rgb, encode_image, read_rgb
from amodalbench.data.schema import Dataset, Frame, Id
from amodalbench.engine.infer import Predictions
from amodalbench.masks import rle
from amodalbench.masks.patch import Patch, crop_image
from amodalbench.masks.rle import Box
from amodalbench.predict.exports import NO_CLASS, Labelled, class_ids
from amodalbench.predict.model import Model, Predicted, with_progress
from amodalbench.report.drawing import Shape, colour, overlay, sheet
from amodalbench.scoring.order import order_of

SMALLEST_OVERLAY = 512  # its longer side; a smaller image is enlarged, so that outlines and labels fit
THREADS = 4  # OpenCV releases Python's lock while it draws and encodes
_UNFILTERED = cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE  # faster and smaller for a mask
TILE = 224  # the side of an attention map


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


def with_order(objects: list[Predicted]) -> list[Predicted]:
    """Fill in `layer` and `behind` for one frame's objects, if they have visible masks."""
    visible = [each.visible for each in objects if each.visible]
    if len(visible) < len(objects):
        return objects
    in_front = order_of(visible, [each.amodal for each in objects]) == 1
    layers, placed = np.full(len(objects), -1), np.zeros(len(objects), np.bool_)
    while not placed.all():
        # Next comes an object whose occluders are all placed; where they form a ring, the one with fewest.
        at = np.where(placed, len(objects), in_front[~placed].sum(axis=0)).argmin()
        layers[at], placed[at] = 1 + layers[in_front[:, at]].max(initial=-1), True
    numbers = np.array([each.number for each in objects])
    return [
        each._replace(layer=int(layers[at]), behind=tuple(numbers[in_front[:, at]].tolist()))
        for at, each in enumerate(objects)
    ]


def write_pictures(folder: Path, dataset: Dataset, labelled: Labelled, *, visible: bool) -> None:
    """Write each frame's amodal masks and overlay, and with `visible` its visible masks."""

    def write_frame(frame: Frame, objects: Sequence[Predicted]) -> None:
        rgb, shapes = read_rgb(dataset, frame), []
        for each in sorted(objects, key=lambda each: -(each.layer or 0)):  # from far to near
            shapes.append(shape := _shape(each))
            # Amodal masks overlap, so each object has a folder of its own.
            levels = np.asarray(shape.amodal).view(np.uint8) * 255
            _save(folder / f"masks/{each.number}/{frame.id}.png", levels, *_UNFILTERED)
        drawn = overlay(rgb, shapes, max(SMALLEST_OVERLAY, *rgb.shape[:2]))
        _save(folder / f"overlays/{frame.id}.jpg", drawn, cv2.IMWRITE_JPEG_QUALITY, 92)
        if visible:
            _write_visible(folder / f"visible/{frame.id}.png", frame, objects)

    with ThreadPoolExecutor(THREADS) as pool:
        list(with_progress(pool.map(write_frame, *zip(*labelled, strict=True)), len(labelled), "draw"))


def _shape(predicted: Predicted) -> Shape:
    """Return it as it is drawn: only what the method predicted, even if that misses visible pixels."""
    amodal, visible = Patch.from_rle(predicted.amodal), None
    if predicted.visible:
        visible = Patch.from_rle(rle.intersection([predicted.visible, predicted.amodal]))
    label = f"{predicted.number} {predicted.category or ''}".strip()
    if predicted.score is not None:
        label += f" {predicted.score:.2f}"
    if predicted.behind:
        label += f"\nbehind {', '.join(map(str, predicted.behind))}"
    return Shape(amodal, visible, colour(predicted.number - 1), label)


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


def _save(path: Path, pixels: Rgb, *options: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_image(pixels, path.suffix, *options))


@torch.no_grad()
def write_attention(folder: Path, model: Model, dataset: Dataset, labelled: Labelled) -> None:
    """Draw where a mask head's queries look: a sheet for each frame, with a row for each object."""
    module: Any = model.module
    items: Any = model.adapter.test(module, dataset, model.labels)[1]

    def attention(position: int) -> Iterator[tuple[Box, dict[str, Tensor]]]:
        """Yield each object's box, and each query's weights (h, w) over it."""
        if model.task == "detection":
            for box, maps in module.attention(items[position]):
                x0, y0, x1, y1 = box.round().int().tolist()
                yield (x0, y0, max(x1, x0 + 1), max(y1, y0 + 1)), maps
            return
        for instance in dataset.by_frame[position]:
            network, track = module.method, items.reader.track([instance])
            windows = network.windows(track)
            crops = torch.from_numpy(network.prepare(track, windows, module.crop)["rgb"]).to(model.device)
            maps = network.head.attention_maps(network.regions(crops)[0])
            yield windows[0], {name: each[0] for name, each in maps.items()}

    for position, (frame, objects) in enumerate(labelled):
        rgb, tiles, captions = read_rgb(dataset, frame), [], []
        for shape, (box, maps) in zip(map(_shape, objects), attention(position), strict=False):
            tiles += _row(rgb, shape, box, maps)
            captions += [shape.label.partition("\n")[0], *(f"{name} query" for name in maps)]
        if objects:
            _save(folder / f"attention/{frame.id}.png", sheet(tiles, captions, len(tiles) // len(objects)))


def _row(rgb: Rgb, shape: Shape, box: Box, maps: dict[str, Tensor]) -> list[Rgb]:
    """Draw the region with its prediction, and then each query's map, scaled to its own peak."""
    zoom = TILE / max(box[2] - box[0], box[3] - box[1])
    size = max(1, round((box[3] - box[1]) * zoom)), max(1, round((box[2] - box[0]) * zoom))
    region = crop_image(rgb, box, size)
    amodal, visible = (None if mask is None else Patch.of(mask).crop(box, size) for mask in shape[:2])
    row = [overlay(region, [Shape(amodal, visible, shape.colour)])]
    for weights in maps.values():
        levels = cv2.resize((255 * weights / weights.max()).float().cpu().numpy(), size[::-1])
        heat = cv2.applyColorMap(levels.astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]
        row.append((0.4 * region + 0.6 * heat).astype(np.uint8))
    # A narrow region would cut its caption short.
    return [np.pad(tile, ((0, 0), (0, TILE - size[1]), (0, 0)), constant_values=255) for tile in row]
