"""Carry out `amodalbench predict`: from a photo, a folder or a video file to an output folder.

The output is written as a draft, and takes its place once it is whole.
"""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock
from PIL.ExifTags import Base

from amodalbench.data.listing import SUFFIXES, images_in
from amodalbench.data.mask_images import VOID, read_masks
from amodalbench.data.pixels import image_size, open_image, read_image, require_size
from amodalbench.data.schema import Dataset, Frame, Id
from amodalbench.engine.processes import say
from amodalbench.errors import BadInput
from amodalbench.files import key_of, stamps, work_dir
from amodalbench.predict import output
from amodalbench.predict.exports import IMAGES, Labelled, write_export, write_json
from amodalbench.predict.finder import FOUND, Found, Wanted
from amodalbench.predict.model import UNKNOWN, Model
from amodalbench.predict.video import VIDEOS, extract_frames, save_photo, write_video
from amodalbench.report.drawing import colour

_DRAFT_PREFIX, _FINGERPRINT = ".unfinished-", ".fingerprint"
_CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini"}  # file browsers leave these
_NOT_TEXT = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff]")  # XML can't hold these, nor JSON the last


@dataclass(frozen=True, kw_only=True)
class Options(Wanted):
    """Each field is the command's option of that name."""

    images: Path
    masks: Path | None
    video: bool | None
    frames: slice  # it has a start, and the stride as its step
    attention: bool
    export: str | None
    out: Path | None


def predict_files(model: Model, options: Options) -> tuple[Path, Labelled]:
    """Return the output's folder, and each image with its objects."""
    if options.attention and not hasattr(model.adapter.method, "attention_maps"):
        raise BadInput(f"--attention needs a mask head with `attention_maps`, and {model.name} has none")
    if not (images := options.images).exists():
        raise BadInput(f"{images}: no such file or folder")
    found = Found.beside(options.masks) if options.masks else Found()
    with draft_folder(options.out) as draft:
        is_video = images.suffix.lower() in VIDEOS and images.is_file()
        rate = extract_frames(images, draft / IMAGES, options.frames) if is_video else None
        dataset = _read(draft / IMAGES if rate else images, model, options, found)
        if options.masks:
            for sentence in _add_masks(dataset, options.masks, found, model.category_id(options.category)):
                say(sentence)
        elif model.task == "completion":
            found = model.find_objects(dataset, options)
            if missing := options.what_is_missing(found):
                say(missing)
        labelled = _predict_and_write(draft, model, dataset, found, options)
        if rate:
            overlays = (draft / "overlays" / f"{frame.id}.jpg" for frame in dataset.frames)
            write_video(draft / "overlay.mp4", overlays, rate)
        elif options.export:  # with its pictures, an export opens anywhere
            (draft / IMAGES).mkdir()
            for frame in dataset.frames:
                _copy_upright(dataset.root / frame.path, draft / IMAGES / frame.path)
        folder = move_to(draft, options.out) if options.out else _move_to_default(draft, model, options)
    return folder, labelled


def _copy_upright(photo: Path, copy: Path) -> None:
    """Apply a camera's EXIF rotation, which Datumaro and many training scripts ignore."""
    with open_image(photo) as image:
        turned = image.format in ("JPEG", "MPO") and image.getexif().get(Base.Orientation) in range(2, 9)
    if turned:
        save_photo(copy, read_image(photo))
    else:
        shutil.copyfile(photo, copy)


def _read(path: Path, model: Model, options: Options, found: Found) -> Dataset:
    """Return the chosen frames. `path` holds the user's images, or those extracted from a video file."""
    extracted, video = path != options.images, options.video
    if video is None:
        video = extracted or bool(options.prompts or (options.masks and found.video))
    video = video and path.is_dir() and model.task == "completion"
    name = (options.images.stem if extracted else path.resolve().name) if video else None
    if not (files := list(_images(path).values())[slice(None) if extracted else options.frames]):
        raise BadInput(f"{path} ends before frame {options.frames.start}")
    names = name or "", options.category or "", *(file.name for file in files)
    if text := next(filter(_NOT_TEXT.search, names), ""):
        raise BadInput(f"the name {text!r} has a control character or is not UTF-8; change it")
    frames: list[Frame] = []
    for time, file in enumerate(files):
        size = image_size(file)
        with open_image(file) as image:  # a phone's MPO has a depth map as its second frame
            if image.format != "MPO" and getattr(image, "is_animated", False):
                raise BadInput(f"{file} holds several frames; save each as a file of its own, in one folder")
        if video and frames:
            advice = ". If these are separate photos, add --stills"
            require_size(file, size, "the video's first frame", (frames[0].height, frames[0].width), advice)
        frames.append(Frame(file.stem, file.name, *size, name, time if video else 0))
    return Dataset(str(options.images), "images", files[0].parent, dict(model.categories), frames)


def _predict_and_write(
    folder: Path, model: Model, dataset: Dataset, found: Found, options: Options
) -> Labelled:
    records, objects = model.apply(dataset, found, options, f"predict {model.name}")
    labelled = list(zip(dataset.frames, map(output.with_order, objects), strict=True))
    first, step = options.frames.start, options.frames.step
    numbers = range(first, first + step * len(labelled), step)  # in the whole video or folder
    classes: dict[Id, str] = {}  # only detections have them
    if model.task == "detection":
        classes = dataset.categories
        if not any(objects):
            say("No detection scores enough; --min-score lowers the bar.")
    elif options.export or not (options.masks or options.prompts or options.everything):
        records, classes = output.as_detections(labelled)
    elif dataset.frames[0].video_id is not None:
        records = [each | {"frame": numbers[each["frame"]]} for each in records]
    if model.adapter.uses_classes and {each.category_id for each in dataset.instances} == {UNKNOWN}:
        say(f"{model.name} does best with a --category: {', '.join(model.classes)}.")
    write_json(folder / "predictions.json", records)
    if classes:
        write_json(folder / "classes.json", list(classes.items()))
    order = {
        str(frame.id): [{"object": it.number, "layer": it.layer, "behind": it.behind} for it in each]
        for frame, each in labelled
    }
    write_json(folder / "order.json", {"format_version": 1, "images": order})
    finds = model.task == "completion" and not options.masks
    output.write_pictures(folder, dataset, labelled, visible=finds)
    if finds:
        write_json(folder / "visible" / FOUND, found)
    if options.attention:
        output.write_attention(folder, model, dataset, labelled)
    if options.export:
        write_export(options.export, folder, labelled, numbers)
    return labelled


@contextmanager
def draft_folder(out: Path | None) -> Iterator[Path]:
    """Yield an empty folder on the disk that the output goes to. What is not moved out of it is deleted."""
    if out:
        _require_empty(out)
        near = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    else:
        near = work_dir() / "predicted"
        near.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=_DRAFT_PREFIX, dir=near) as temporary:
        (draft := Path(temporary, "new")).mkdir()
        yield draft


def move_to(draft: Path, out: Path) -> Path:
    """Move the draft's content, since `out` may be a link, a mounted volume or the current folder."""
    _require_empty(out)
    out.mkdir(parents=True, exist_ok=True)
    for path in sorted(draft.iterdir()):
        path.rename(out / path.name)
    return out


def _require_empty(out: Path) -> None:
    names = (path.name for path in out.glob("*") if not path.name.startswith(_DRAFT_PREFIX))
    if out.is_file() or set(names) - _CLUTTER:
        raise BadInput(f"{out} is a file, or is not empty; choose another --out")


def _move_to_default(draft: Path, model: Model, options: Options) -> Path:
    """Take the first default name that is free, or that holds untouched output for the same frames."""
    images, parent = options.images.resolve(), work_dir() / "predicted"
    name = f"{(images.name if images.is_dir() else images.stem)[:60]}-{model.name}"
    longer = f"{images.parent.name[:60]}-{name}".lstrip(".-")
    folders = (parent / each for each in chain([name, longer], (f"{longer}-{number}" for number in count(2))))
    source = f"{images} {options.frames}"
    inputs = [each for each in (images, options.masks, model.weights) if each]
    read = [path.resolve() for each in inputs for path in (each, *each.glob("*"))]  # a frame may be a link

    def is_replaceable(folder: Path) -> bool:
        untouched = (it := folder / _FINGERPRINT).is_file() and it.read_text() == _fingerprint(folder, source)
        return untouched and not any(path.is_relative_to(folder.resolve()) for path in read)

    (draft / _FINGERPRINT).write_text(_fingerprint(draft, source))
    with FileLock(parent / ".lock"):
        folder = next(each for each in folders if not each.exists() or is_replaceable(each))
        if folder.exists():
            folder.rename(draft.with_name("old"))
        return draft.rename(folder)


def _fingerprint(folder: Path, source: str) -> str:
    """Hash the source and each file's name, time and size, so that any edit by the user shows."""
    names = {_FINGERPRINT, *_CLUTTER}
    files = sorted(path for path in folder.rglob("*") if path.name not in names and not path.is_dir())
    relative = [path.relative_to(folder).as_posix() for path in files]
    return key_of(source, relative, [str(stamp and stamp[1:]) for stamp in stamps(files)])


def _add_masks(dataset: Dataset, path: Path, found: Found, category_id: Id) -> list[str]:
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
    numbers = {number for image in found.images.values() for number in image.labels if number < VOID}
    palette = {int.from_bytes(colour(number - 1)): number for number in numbers}
    if dataset.frames[0].video_id is None:
        read = [read_masks([file], palette)[0] for file in masked.values()]
    else:
        read = read_masks(list(masked.values()), palette)
    for position, objects in zip(masked, read, strict=True):
        dataset.add_visible(position, objects, category_id)
    if not dataset.instances:
        raise BadInput(f"{path}: every mask is empty, so there is nothing to complete")
    notes, stems = [], {frame.id for frame in dataset.frames}
    if absent:
        notes.append(f"{len(absent)} image(s) have no mask file and so no objects, first {absent[0].path}.")
    # One photo may well take its mask from a folder of many.
    if len(stems) > 1 and (unused := [file for stem, file in files.items() if stem not in stems]):
        notes.append(f"{len(unused)} mask file(s) have no image of their name, first {unused[0]}.")
    return notes


def _images(path: Path) -> dict[str, Path]:
    if not path.is_dir():
        image_size(path)  # says what is wrong with a missing or unreadable file
        return {path.stem: path}
    if not (files := images_in(path)):
        raise BadInput(f"{path} holds no images ({', '.join(SUFFIXES)}); subfolders are not searched")
    return files
