"""Make up scenes of an official set's size, to estimate costs where the set itself is absent."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from amodalbench.data.schema import Dataset, Frame, Instance
from amodalbench.masks import rle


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


def look_of(name: str) -> Look:
    return LOOKS.get(name, PHOTOS)


def stand_in(look: Look, folder: Path, objects: int, scenes: int = 1) -> Dataset:
    """Draw discs in rows, each a little behind the next.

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
    dataset = Dataset("stand-in", "amodalbench", folder, {at: f"class {at}" for at in range(look.classes)})
    frames, instances = dataset.frames, dataset.instances
    for position in range(scenes * look.frames):
        scene, index = divmod(position, look.frames)
        video_id = str(scene) if video else None
        frames.append(Frame(position, "frame.png", height, width, video_id, index, look.intrinsics))
        for number, (amodal, visible) in enumerate(masks):
            id_, track_id = (None, number) if video else (len(instances), None)
            instances.append(Instance(position, number % look.classes, amodal, visible, id_, None, track_id))
    return dataset
