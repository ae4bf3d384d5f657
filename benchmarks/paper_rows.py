"""The trainings behind the `paper` tables, and made-up data of the official sizes to try them on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from msgspec.structs import replace

from amodalbench.data.schema import Dataset, Frame, Instance
from amodalbench.files import key_of
from amodalbench.masks import rle
from amodalbench.runs.plan import make_plan
from amodalbench.runs.splits import split_of
from amodalbench.runs.steps import Training
from amodalbench.store.request import Request
from amodalbench.tables.spec import load_table, table_names
from amodalbench.tasks.adapter import Adapter


class Look(NamedTuple):
    height: int
    width: int
    frames: int  # in a video; 1 for stills
    classes: int
    intrinsics: tuple[float, float, float, float] | None = None


MOVI = Look(256, 256, 24, 1, (280, 280, 128, 128))
PHOTOS = Look(384, 640, 1, 80)  # as wide as a detector lets an image be
LOOKS = {
    **dict.fromkeys(("movi-b", "movi-d", "orbit-simple", "orbit-complex"), MOVI),
    "kitti": Look(375, 1242, 30, 1, (721.5, 721.5, 609.6, 172.9)),
    "kins": Look(375, 1242, 1, 7),
    "d2sa": Look(1440, 1920, 1, 60),
}
# Settings that change no tensor's size.
SIZELESS = (
    "train.",
    "prior.",
    "model.released_tilt",
    "model.released_paste",
    "model.visible_weight",
    "detector.labels",
)
BATCH = ("train.batch_size", "train.device_batch", "train.optimizer")
ON_REQUEST = {"silhouette": {"model.weights": "scratch"}}


@dataclass
class Case:
    """A training, or several that cost the same."""

    adapter: Adapter
    look: Look
    rows: list[str]  # TABLE/DATASET/ROW

    def __str__(self) -> str:
        return f"{self.adapter.name} for {self.rows[0]}" + f" and {len(self.rows) - 1} more" * (
            len(self.rows) > 1
        )


def cases(cost: Callable[[Training, Look], object]) -> list[Case]:
    """One for each value of `cost`, which is `memory_cost` or `batch_cost`."""
    found: dict[str, Case] = {}
    for row, step in _trainings():
        look = LOOKS.get(split_of(step).source.name, PHOTOS)
        key = key_of(step.adapter.name, step.adapter.task, cost(step, look))
        found.setdefault(key, Case(step.adapter, look, [])).rows.append(row)
    return list(found.values())


def memory_cost(step: Training, look: Look) -> object:
    """Crops have one size whatever the frame's, and a batch has as many of them on stills as on video."""
    values = {key: it for key, it in step.settings.items() if key in BATCH or not key.startswith(SIZELESS)}
    return values, look if step.adapter.task == "detection" else None


def batch_cost(step: Training, look: Look) -> object:
    values = {key: it for key, it in step.settings.items() if key.startswith(("crop.", "train.batch_size"))}
    return values, sorted(step.adapter.inputs), look


@cache
def _trainings() -> list[tuple[str, Training]]:
    """Of each table's rows, and of each method that trains only when asked to."""
    requests = {
        f"{table}/{column.title('paper')}/{row.name}": spec.request(row, column, "paper", 0, "standard")
        for table in table_names()
        for spec in [load_table(table)]
        for column in spec.columns
        for row in spec.rows
    }
    for method, settings in ON_REQUEST.items():
        requests[f"no table/kins/{method}"] = Request(
            method=method, test="kins", tier="paper", overrides=settings
        )
    found = []
    for row, request in requests.items():
        if request and request.train:  # the test set shapes no training, and need not be here
            request = replace(request, test="tabletop")
        found += [(row, step) for step in (make_plan(request, fingerprints={}).trainings if request else [])]
    return found


def many_scenes(look: Look) -> int:
    """Enough for 2 GiB of decoded frames, which outgrow their cache as an official set's do."""
    return 2**31 // (3 * look.height * look.width * look.frames)


def stand_in(look: Look, folder: Path, objects: int, scenes: int = 1) -> Dataset:
    """Discs in rows, each a little behind the next.

    All frames share one image file. Each is decoded anew, but its estimated flow is cached after the first.
    """
    height, width = look.height, look.width
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    smooth = cv2.resize(rng.integers(0, 240, (height // 16, width // 16, 3), np.uint8), (width, height))
    cv2.imwrite(str(folder / "frame.png"), smooth + rng.integers(0, 8, smooth.shape, np.uint8))

    across = int(np.ceil(np.sqrt(objects * width / height)))
    pitch, nearer, masks = width / (across + 1), np.zeros((height, width), np.bool_), []
    for number in range(objects):
        row, column = divmod(number, across)
        centre = round((column + 1) * pitch), round((row + 1) * height / (-(-objects // across) + 1))
        disc = cv2.circle(np.zeros((height, width), np.uint8), centre, round(0.6 * pitch), 1, -1) > 0
        masks.append((rle.encode(disc), rle.encode(disc & ~nearer)))
        nearer |= disc

    video = look.frames > 1
    frames, instances = [], []
    for position in range(scenes * look.frames):
        scene, index = divmod(position, look.frames)
        video_id = str(scene) if video else None
        frames.append(Frame(position, "frame.png", height, width, video_id, index, look.intrinsics))
        for number, (amodal, visible) in enumerate(masks):
            identity = {"track_id": number} if video else {"id": position * objects + number}
            instances.append(Instance(position, number % look.classes, amodal, visible, **identity))
    categories = {number: f"class {number}" for number in range(look.classes)}
    return Dataset("stand-in", "amodalbench", folder, categories, frames, instances)
