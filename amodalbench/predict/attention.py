"""Where a mask head's queries look, for `predict --attention`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from amodalbench.data.schema import Dataset
from amodalbench.masks.rle import Box
from amodalbench.predict.applying import Predictor


class AttentionMaps(NamedTuple):
    """For one object."""

    box: Box
    maps: dict[str, NDArray[np.float32]]  # by query, (h, w) over the box


def attention_by_frame(predictor: Predictor, dataset: Dataset) -> Iterator[Iterator[AttentionMaps]]:
    """In the order of `by_frame`'s objects. The head must have `attention_maps`."""
    items = predictor.test(dataset)[1]
    for frame, instances in enumerate(dataset.by_frame):
        if predictor.adapter.task == "detection":
            yield _of_detections(predictor.model, items[frame])
        else:
            yield (_of_track(predictor.model, items.reader.track([each])) for each in instances)  # type: ignore[attr-defined]


def _of_detections(model: Any, image: Any) -> Iterator[AttentionMaps]:
    seen = model.attention(image)
    for row, box in enumerate(seen.boxes.tolist()):
        x0, y0, x1, y1 = map(round, box)
        maps = {name: each[row].float().numpy() for name, each in seen.maps.items()}
        yield AttentionMaps((x0, y0, max(x1, x0 + 1), max(y1, y0 + 1)), maps)


@torch.no_grad()
def _of_track(model: Any, track: Any) -> AttentionMaps:
    network, device = model.method, next(model.parameters()).device
    windows = network.windows(track)
    rgb = torch.from_numpy(network.prepare(track, windows, model.crop)["rgb"]).to(device)
    maps = network.head.attention_maps(network.regions(rgb)[0])
    return AttentionMaps(windows[0], {name: each[0].float().cpu().numpy() for name, each in maps.items()})
