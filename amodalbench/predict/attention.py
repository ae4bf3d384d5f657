"""Draw where a mask head's queries look, for `predict --attention`."""

from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from amodalbench.data.pixels import Rgb, read_rgb
from amodalbench.data.schema import Dataset, Frame
from amodalbench.masks.patch import Patch, crop_image
from amodalbench.masks.rle import Box
from amodalbench.predict.predictor import Predicted, Predictor
from amodalbench.report.drawing import Shape, overlay, sheet

TILE = 224

Attention = tuple[Box, dict[str, Tensor]]
"""One object's box, and each query's weights (h, w) over it."""


def attention_sheets(
    predictor: Predictor, dataset: Dataset, found: Sequence[Sequence[Predicted]]
) -> Iterator[tuple[Frame, Rgb]]:
    """Yield a sheet for each frame that has objects, with one row for each object."""
    model, items = predictor.model, predictor.test(dataset)[1]
    for position, (frame, objects) in enumerate(zip(dataset.frames, found, strict=True)):
        if not objects:
            continue
        if predictor.adapter.task == "detection":
            attention = _in_detections(model, items[position])
        else:
            tracks = (items.reader.track([each]) for each in dataset.by_frame[position])  # type: ignore[attr-defined]
            attention = (_in_track(model, track) for track in tracks)
        rgb, tiles, captions = read_rgb(dataset, frame), [], []
        for each, (box, maps) in zip(objects, attention, strict=False):
            shape = each.shape()
            tiles += _row(rgb, shape, box, maps)
            captions += [shape.label.partition("\n")[0], *(f"{name} query" for name in maps)]
        yield frame, sheet(tiles, captions, len(tiles) // len(objects))


def _in_detections(model: Any, image: Any) -> Iterator[Attention]:
    seen = model.attention(image)
    for row, box in enumerate(seen.boxes.tolist()):
        x0, y0, x1, y1 = map(round, box)
        yield (x0, y0, max(x1, x0 + 1), max(y1, y0 + 1)), {name: it[row] for name, it in seen.maps.items()}


@torch.no_grad()
def _in_track(model: Any, track: Any) -> Attention:
    network, device = model.method, next(model.parameters()).device
    windows = network.windows(track)
    rgb = torch.from_numpy(network.prepare(track, windows, model.crop)["rgb"]).to(device)
    maps = network.head.attention_maps(network.regions(rgb)[0])
    return windows[0], {name: each[0] for name, each in maps.items()}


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
