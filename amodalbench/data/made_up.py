"""Make up small datasets: the cases that break methods, and scenes of an official set's size."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import msgspec
import numpy as np
from PIL import Image

from amodalbench.data.formats.native import write_native
from amodalbench.data.schema import Dataset, Frame, Id, Instance
from amodalbench.files import write_atomic
from amodalbench.masks import rle
from amodalbench.masks.rle import Mask

HEIGHT, WIDTH = 45, 70  # no multiple of any stride


def write_awkward(
    folder: Path, *, video: bool, changed: Collection[str] = (), classes: Sequence[str] = ()
) -> Path:
    """Write the cases that break methods: in our own format as video, or in COCO's with boxes as stills.

    `changed` may hold `amodal` (the amodal masks, and every box and area in the file), `rgb`, `category`,
    `intrinsics`, `visible_mask` (each is filled out to its box) and `scene` (mirrored, in other colours).
    All else stays as it is. `classes` replaces the names of its two classes.
    """
    folder.mkdir(parents=True, exist_ok=True)
    categories: dict[Id, str] = {3 + 4 * at: name for at, name in enumerate(classes or ("round", "square"))}
    dataset = Dataset("awkward", "amodalbench", folder, categories)
    rng = np.random.default_rng(2 if "scene" in changed else int("rgb" in changed))
    for position in range(4):
        # The last frame is a video of its own, without objects.
        video_id, time = ("crowded", position) if position < 3 else ("empty", 0)
        focal = 200.0 if "intrinsics" in changed else 70.0
        camera = focal, focal, WIDTH / 2, HEIGHT / 2
        dataset.frames.append(Frame(position, f"{position}.png", HEIGHT, WIDTH, video_id, time, camera))
        rgb = rng.integers(0, 80, (HEIGHT, WIDTH, 3), np.uint8)
        covered = np.zeros((HEIGHT, WIDTH), np.bool_)
        for track, amodal in _nearest_first(time).items() if position < 3 else ():
            if "scene" in changed:
                amodal = np.fliplr(amodal)
            visible, covered = amodal & ~covered, covered | amodal
            rgb[visible] = rng.integers(100, 255, 3)
            if "visible_mask" in changed:
                visible = _box(*rle.box(rle.encode(visible)))
                amodal = amodal | visible  # or the file would be refused
            if "amodal" in changed:
                amodal = visible | np.roll(amodal, (7, -9), (0, 1))
            category = dataset.category_ids[(track + ("category" in changed)) % len(categories)]
            masks = rle.encode(amodal), rle.encode(visible)
            dataset.instances.append(Instance(position, category, *masks, track_id=track))
        Image.fromarray(rgb).save(folder / dataset.frames[-1].path)
    path, write = folder / "annotations.json", write_native if video else _write_coco
    write(dataset, path)
    return path


def _nearest_first(time: int) -> dict[int, Mask]:
    """Return the amodal masks by track."""
    disc = cv2.circle(np.zeros((HEIGHT, WIDTH), np.uint8), (22 + 12 * time, 22), 13, 1, cv2.FILLED) > 0
    masks = {
        0: disc,
        1: _box(0, 26, 40, HEIGHT),  # partly hidden, and on the frame's edge
        2: _box(30, 18, 38, 25),  # fully hidden in the middle of its track
        3: _box(20 + 12 * time, 12, 24 + 12 * time, 16),  # never seen
    }
    if time == 0:
        masks[4] = _box(WIDTH - 1, 0, WIDTH, 1)  # one pixel in a corner, for one frame
    return masks


def _box(x0: int, y0: int, x1: int, y1: int) -> Mask:
    mask = np.zeros((HEIGHT, WIDTH), np.bool_)
    mask[y0:y1, x0:x1] = True
    return mask


def _write_coco(dataset: Dataset, path: Path) -> None:
    annotations = []
    for number, instance in enumerate(dataset.instances):
        assert instance.amodal is not None
        x0, y0, x1, y1 = rle.box(instance.amodal)
        ids = {"id": number, "image_id": instance.frame, "category_id": instance.category_id}
        masks = {"segmentation": instance.amodal, "visible_mask": instance.visible}
        # Some official files store the amodal box as the visible one.
        boxes = dict.fromkeys(("bbox", "visible_bbox", "inmodal_bbox"), (x0, y0, x1 - x0, y1 - y0))
        annotations.append({**ids, **masks, "area": rle.area(instance.amodal), **boxes})
    images = [{"id": it.id, "file_name": it.path, "height": HEIGHT, "width": WIDTH} for it in dataset.frames]
    categories = [{"id": id_, "name": name} for id_, name in dataset.categories.items()]
    content = {"images": images, "categories": categories, "annotations": annotations}
    write_atomic(path, msgspec.json.encode(content))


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
    """Draw discs in rows, each a little behind the next, to estimate costs where a set itself is absent.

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
