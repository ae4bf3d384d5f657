"""Read photos or frames that have no annotation file, and visible masks that were saved as images."""

from collections.abc import Mapping
from pathlib import Path

from amodalbench.data.listing import SUFFIXES, images_in
from amodalbench.data.mask_images import read_masks
from amodalbench.data.pixels import image_size, open_image, require_size
from amodalbench.data.schema import Dataset, Frame, Id, Instance
from amodalbench.errors import BadInput
from amodalbench.masks.rle import Rle


def read_frames(path: Path, categories: Mapping[Id, str], video: bool) -> Dataset:
    """Read one image, or a folder's in the order of their numbers. A frame's id is its file's stem."""
    frames: list[Frame] = []
    for time, (stem, file) in enumerate(_images(path).items()):
        size = image_size(file)
        with open_image(file) as image:  # a phone's MPO has a depth map as its second frame
            if image.format != "MPO" and getattr(image, "is_animated", False):
                raise BadInput(f"{file} holds several frames; save each as a file of its own, in one folder")
        if video and frames:
            first, advice = (
                (frames[0].height, frames[0].width),
                ". If these are separate photos, add --stills",
            )
            require_size(file, size, "the video's first frame", first, advice)
        video_id = path.resolve().name if video else None
        frames.append(Frame(stem, file.name, *size, video_id, time if video else 0))
    return Dataset(str(path), "images", path if path.is_dir() else path.parent, dict(categories), frames)


def add_masks(dataset: Dataset, path: Path, category_id: Id) -> list[str]:
    """Add each object of each frame's mask file. Return sentences about the files that have no partner."""
    files = _images(path)
    if not path.is_dir():
        if len(dataset.frames) > 1:
            raise BadInput(f"{path} is one mask, and {dataset.name} has many frames; give a folder of masks")
        files = {str(dataset.frames[0].id): path}
    absent = [frame for frame in dataset.frames if frame.id not in files]
    if len(absent) == len(dataset.frames):
        raise BadInput(f"{path}: no mask is named like its image, such as {absent[0].id}.png")
    masked = {at: files[str(frame.id)] for at, frame in enumerate(dataset.frames) if frame.id in files}
    for position, file in masked.items():
        frame = dataset.frames[position]
        require_size(file, image_size(file), frame.path, (frame.height, frame.width))
    if dataset.frames[0].video_id is None:
        read = [read_masks([file])[0] for file in masked.values()]
    else:
        read = read_masks(list(masked.values()))
    for position, objects in zip(masked, read, strict=True):
        add_objects(dataset, position, objects, category_id)
    if not dataset.instances:
        raise BadInput(f"{path}: every mask is empty, so there is nothing to complete")
    notes, stems = [], {frame.id for frame in dataset.frames}
    if absent:
        notes.append(f"{len(absent)} image(s) have no mask file and so no objects, first {absent[0].path}.")
    # One photo may well take its mask from a folder of many.
    if len(stems) > 1 and (unused := [file for stem, file in files.items() if stem not in stems]):
        notes.append(f"{len(unused)} mask file(s) have no image of their name, first {unused[0]}.")
    return notes


def add_objects(dataset: Dataset, position: int, visible: Mapping[int, Rle], category_id: Id) -> None:
    """Add a frame's objects. An object's number is its `track_id` in a video, and its `region` in a still."""
    field = "region" if dataset.frames[position].video_id is None else "track_id"
    for number, mask in visible.items():
        dataset.instances.append(instance := Instance(position, category_id, None, mask))
        setattr(instance, field, number)


def _images(path: Path) -> dict[str, Path]:
    if not path.is_dir():
        image_size(path)  # says what is wrong with a missing or unreadable file
        return {path.stem: path}
    if not (files := images_in(path)):
        raise BadInput(f"{path} holds no images ({', '.join(SUFFIXES)}); subfolders are not searched")
    return files
