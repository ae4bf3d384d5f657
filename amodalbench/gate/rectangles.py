"""Score fixed rectangles, on which every protocol gives another number, so that a changed rule shows.

No method can supply them: at `smoke` every detector scores 0.
"""

import random
import tempfile
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from amodalbench.data.schema import Dataset, Frame, Instance
from amodalbench.masks import rle
from amodalbench.scoring import evaluate
from amodalbench.scoring.scores import Task

VIDEOS, FRAMES, TRACKS, SIDE = 8, 4, 8, 64


def score_rectangles(protocol: str, task: Task) -> dict[str, float | None]:
    truth, predictions = _rectangles()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "predictions.json")).write_bytes(msgspec.json.encode(predictions[task]))
        return evaluate(truth, path, protocol, task=task).metrics


def _rectangles() -> tuple[Dataset, dict[Task, list[dict[str, Any]]]]:
    """Draw rectangles that hide each other, and guesses that are exact, shifted, repeated or missing."""
    chance = random.Random(0).random  # the one stream that Python promises never to change
    truth = Dataset("the gate's rectangles", "native", Path(), {0: "even", 1: "odd"}, [], [])
    predictions: dict[Task, list[dict[str, Any]]] = {"completion": [], "detection": []}
    for at in range(VIDEOS * FRAMES):
        truth.frames.append(Frame(at, "", SIDE, SIDE, str(at // FRAMES), at % FRAMES))
        taken = np.zeros((SIDE, SIDE), np.bool_)
        for track in range(TRACKS):
            x, y, width, height = (int(6 + 28 * chance()) for _ in range(4))
            whole = np.zeros_like(taken)
            whole[y : y + height, x : x + width] = True
            instance = Instance(at, track % 2, rle.encode(whole), rle.encode(whole & ~taken), track_id=track)
            truth.instances.append(instance)
            guesses = [np.roll(whole, int(6 * chance()), axis=n % 2) for n in range(int(0.9 + 2 * chance()))]
            for guess in guesses[:1]:
                predictions["completion"].append(
                    {**truth.address(instance), "segmentation": rle.encode(guess)}
                )
            for guess in guesses:
                masks = {
                    "segmentation": rle.encode(guess),
                    "visible_segmentation": rle.encode(guess & ~taken),
                }
                predictions["detection"].append(
                    {"image_id": at, "category_id": track % 2, "score": chance(), **masks}
                )
            taken |= whole
    return truth, predictions
