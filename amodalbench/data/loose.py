"""Photos or frames with no annotation file, and visible masks saved as images beside them."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps

from amodalbench.data.pixels import image_size, open_image
from amodalbench.data.schema import Dataset, Frame, Id, Instance
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.encodings import check_size
from amodalbench.masks.runs import BadMask

SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
MAX_OBJECTS = 64  # in one mask file; soft edges and photos have more values than this
_VOID = 255  # in a palette, DAVIS's and VOC's mark for pixels that belong to no object


def read_frames(path: Path, categories: Mapping[Id, str], video: bool) -> Dataset:
    """One image, or a folder's in the order of their numbers. A frame's id is its file's stem."""
    frames: list[Frame] = []
    for time, (stem, file) in enumerate(_images(path).items()):
        height, width = image_size(file)
        try:
            check_size(height, width)
        except BadMask as error:
            raise BadInput(f"{file}: {error}") from None
        if video and frames and (height, width) != (frames[0].height, frames[0].width):
            raise BadInput(
                f"{file} is {width}x{height}, but the video's first frame is "
                f"{frames[0].width}x{frames[0].height}. If these are separate photos, add --stills."
            )
        video_id = path.resolve().name if video else None
        frames.append(Frame(stem, file.name, height, width, video_id, time if video else 0))
    return Dataset(str(path), "images", path if path.is_dir() else path.parent, dict(categories), frames, [])


def add_masks(dataset: Dataset, path: Path, category_id: Id) -> list[Frame]:
    """Add each object of each frame's mask file. Returns the frames that have no such file.

    An object's number is its `track_id` in a video, and its `region` in a still.
    """
    files = _images(path)
    if not path.is_dir():
        if len(dataset.frames) > 1:
            raise BadInput(f"{path} is one mask, and {dataset.name} has many frames; give a folder of masks")
        files = {str(dataset.frames[0].id): path}
    absent = [frame for frame in dataset.frames if frame.id not in files]
    if len(absent) == len(dataset.frames):
        raise BadInput(f"{path}: no mask is named like its image, such as {absent[0].id}.png")
    for position, frame in enumerate(dataset.frames):
        if file := files.get(str(frame.id)):
            numbers = _object_numbers(file, frame)
            for number in np.unique(numbers[numbers != 0]).tolist():
                instance = Instance(position, category_id, None, rle.encode(numbers == number))
                setattr(instance, "region" if frame.video_id is None else "track_id", number)
                dataset.instances.append(instance)
    if not dataset.instances:
        raise BadInput(f"{path}: every mask is empty, so there is nothing to complete")
    return absent


def _images(path: Path) -> dict[str, Path]:
    if not path.is_dir():
        image_size(path)  # says what is wrong with a missing or unreadable file
        return {path.stem: path}
    files: dict[str, Path] = {}
    for file in sorted(path.iterdir(), key=_by_number):
        is_image = file.suffix.lower() in SUFFIXES and not file.name.startswith(".")
        if is_image and files.setdefault(file.stem, file) != file:
            raise BadInput(f"{file} and {files[file.stem].name} differ only in suffix; keep one here")
    if not files:
        raise BadInput(f"{path} holds no images ({', '.join(SUFFIXES)}); subfolders are not searched")
    return files


def _by_number(file: Path) -> list[int | str]:
    """Puts 2.png before 10.png."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", file.name))]


def _object_numbers(path: Path, frame: Frame) -> NDArray[np.int64]:
    """(H, W): 0 is background. White is object 1, and another colour's number is 0xRRGGBB."""
    if (size := image_size(path)) != (frame.height, frame.width):
        raise BadInput(f"{path} is {size[1]}x{size[0]}, but {frame.path} is {frame.width}x{frame.height}")
    with open_image(path) as image:
        if image.format == "JPEG":
            raise BadInput(f"{path}: JPEG blurs a mask's values; save it as PNG")
        ImageOps.exif_transpose(image, in_place=True)
        mode, raw, rgba = image.mode, np.asarray(image), np.asarray(image.convert("RGBA")).astype(np.int64)
    opaque = rgba[..., 3:] > 127
    rgb = rgba[..., :3] * opaque
    if not opaque.all() and not rgb.any():  # painted in black on a clear layer
        return opaque[..., 0].astype(np.int64)
    grey = (rgb == rgb[..., :1]).all()
    if mode == "F":
        raise BadInput(f"{path}: a mask holds whole numbers, and this one holds floats")
    if mode.startswith("I"):
        numbers = np.where(raw == 2**16 - 1, 255, raw).astype(np.int64)
    elif mode == "P" and not (grey and np.isin(rgb, (0, 255)).all()):  # or its indices are in any order
        return _limited(path, np.where(raw == _VOID, 0, raw).astype(np.int64))
    elif grey:
        numbers = rgb[..., 0]
    else:
        colours = rgb @ np.array([2**16, 2**8, 1])
        return _limited(path, np.where(colours == 0xFFFFFF, 1, colours))
    levels = np.unique(numbers[numbers != 0]).tolist()
    if len(levels) > 1 and levels[-1] == 255:
        raise BadInput(
            f"{path} has white and {len(levels) - 1} other grey level(s), which could be soft edges or "
            "objects. Save it as 0 and 255, or number the objects from 1."
        )
    return _limited(path, numbers // 255 if levels == [255] else numbers)


def _limited(path: Path, numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    if (count := len(np.unique(numbers[numbers != 0]))) > MAX_OBJECTS:
        raise BadInput(f"{path} has {count} values, and a mask file may hold {MAX_OBJECTS} objects")
    return numbers
