"""Small truths and predictions for the evaluator's tests."""

import json
from pathlib import Path

import numpy as np

from amodalbench.data.schema import Dataset, Frame, Instance
from amodalbench.masks.rle import encode

REFERENCE = Path(__file__).parent / "reference" / "scoring"
HEIGHT, WIDTH = 30, 40


def rectangle(x0, y0, x1, y1, height=HEIGHT, width=WIDTH):
    mask = np.zeros((height, width), bool)
    mask[y0:y1, x0:x1] = True
    return mask


def code(*box, **size):
    return encode(rectangle(*box, **size))


def polygon(x0, y0, x1, y1):
    return [x0, y0, x1, y0, x1, y1, x0, y1]


def uncompressed(mask):
    edges = np.flatnonzero(np.diff(mask.ravel("F").astype(int), prepend=0))
    return {"size": list(mask.shape), "counts": np.diff(edges, prepend=0, append=mask.size).tolist()}


def write(path, content):
    path.write_text(json.dumps(content))
    return path


# Amodal and visible boxes of two half-hidden objects, one on each image.
BOXES = [((0, 0, 10, 10), (0, 0, 5, 10)), ((20, 10, 40, 30), (20, 10, 40, 20))]


def truth():
    return {
        "images": [{"id": n, "file_name": f"{n}.png", "height": HEIGHT, "width": WIDTH} for n in (1, 2)],
        "categories": [{"id": 1, "name": "cyclist"}, {"id": 4, "name": "car"}],
        "annotations": [
            {
                "id": 10 + n,
                "image_id": n,
                "category_id": n * n,
                "segmentation": code(*a),
                "visible_mask": code(*v),
            }
            for n, (a, v) in enumerate(BOXES, 1)
        ],
    }


def detections():
    return [
        {"image_id": n, "category_id": n * n, "score": 0.9, "segmentation": code(*amodal)}
        for n, (amodal, _) in enumerate(BOXES, 1)
    ]


def completions():
    return [
        {"annotation_id": 10 + n, "segmentation": code(*amodal)} for n, (amodal, _) in enumerate(BOXES, 1)
    ]


def video_set(rows):
    """From (video, track, frame, amodal, visible) with dense masks; amodal may be None."""
    moments = sorted({(video, index) for video, _, index, _, _ in rows})
    size = rows[0][4].shape
    frames = [Frame(n, "", *size, video, index) for n, (video, index) in enumerate(moments, 1)]
    instances = [
        Instance(
            moments.index((video, index)), 1, None if a is None else encode(a), encode(v), track_id=track
        )
        for video, track, index, a, v in rows
    ]
    return Dataset("videos", "amodalbench", Path(), {1: "object"}, frames, instances)


def video_completion(video, track, index, mask):
    return {"video_id": video, "track_id": track, "frame": index, "segmentation": encode(mask)}


def random_box(rng, height=HEIGHT, width=WIDTH):
    """On a coarse grid, so that equal IoUs and IoUs exactly at a threshold are common. Some are empty."""
    x, y = 5 * rng.integers(0, 3, 2)
    w, h = 5 * rng.choice([0, 2, 3, 4, 5], 2, p=[0.04, 0.16, 0.3, 0.3, 0.2])
    return rectangle(x, y, x + w, y + h, height, width)
