"""Read a folder of masks, such as `predict` writes, as the records of a predictions file."""

from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

from amodalbench.data.formats.jsonfile import positions, read_json
from amodalbench.data.listing import is_image
from amodalbench.data.mask_images import read_single_masks
from amodalbench.data.schema import Dataset, Id, Instance, class_key
from amodalbench.errors import BadInput
from amodalbench.scoring.notes import Note
from amodalbench.scoring.predictions import ADDRESSES

Records = list[dict[str, Any]]

_LAYOUT = "The layout is STEM_OBJECT.png or masks/OBJECT/STEM.png, or for videos VIDEO/masks/OBJECT/STEM.png"
_NOT_MASKS = {"overlays", "attention", "visible"}


def read_folder(folder: Path, truth: Dataset) -> tuple[Records, list[Note]]:
    """Return the folder's records, and notes."""
    frames = _Frames(truth)
    outputs = [folder] if (folder / "overlays").is_dir() else [it.parent for it in folder.glob("*/overlays")]
    if detected := sorted(each for each in outputs if _holds_detections(each)):
        return _detections(folder, detected, frames)
    records: Records = []
    taken: dict[int, Path] = {}
    paths = _mask_files(folder)
    for path, mask in zip(paths, read_single_masks(paths), strict=True):
        if path.parent == folder:
            (stem, name), video = frames.split(path), None
        else:
            *above, name, _ = path.relative_to(folder).parts
            stem, video = path.stem, next((part for part in above if part != "masks"), None)
        at = frames.find(path, stem, video)
        instance, frame = _object(path, name, truth, at), truth.frames[at]
        if taken.setdefault(id(instance), path) != path:
            raise BadInput(f"{path} and {taken[id(instance)]} complete the same object; keep one")
        if (size := mask["size"]) != [frame.height, frame.width]:
            raise BadInput(f"{path} is {size[1]}x{size[0]}, but {frame.path} is {frame.width}x{frame.height}")
        records.append({**truth.address(instance), "segmentation": mask})
    return records, []


def _mask_files(folder: Path) -> list[Path]:
    for patterns in (("masks/*/*", "*/masks/*/*"), ("*/*", "*/*/*"), ("*",)):  # `masks` may be left out
        files = [
            path
            for pattern in patterns
            for path in sorted(folder.glob(pattern))
            if is_image(path)
            and not any(part in _NOT_MASKS or part[0] == "." for part in path.relative_to(folder).parts[:-1])
        ]
        if files:
            return files
    raise BadInput(f"{folder} holds no masks. Amodal masks overlap, so each object has a file. {_LAYOUT}")


def _object(path: Path, name: str, truth: Dataset, frame: int) -> Instance:
    named = {}
    for instance in truth.by_frame[frame]:
        address = truth.address(instance)
        field = next(key for key in ADDRESSES if key in address)
        named[address[field]] = instance
    if (at := positions(list(named)).get(int(name) if name.isdecimal() else name)) is None:
        known = f"by {field}: {', '.join(map(str, list(named)[:12]))}" if named else "none"
        raise BadInput(f"{path}: in {truth.name}, this image has no object {name}. Its objects are {known}")
    return list(named.values())[at]


class _Frames:
    """Find a frame by its file's stem, and by its video or a folder of its path where stems repeat."""

    def __init__(self, truth: Dataset) -> None:
        self.truth = truth
        self.by_stem: dict[str, list[int]] = defaultdict(list)
        for at, frame in enumerate(truth.frames):
            self.by_stem[PurePosixPath(frame.path).stem or str(frame.id)].append(at)

    def split(self, path: Path) -> tuple[str, str]:
        """Split STEM_OBJECT.png. Either part may hold underscores, so the longest known stem is taken."""
        stem = path.stem
        while stem := stem.rpartition("_")[0]:
            if stem in self.by_stem:
                return stem, path.stem.removeprefix(stem + "_")
        raise BadInput(f"{path}: it names no image of {self.truth.name} and object. {_LAYOUT}")

    def find(self, path: Path, stem: str, video: str | None) -> int:
        found = self.by_stem.get(stem, [])
        if video is not None:
            frames = self.truth.frames
            named = [at for at in found if frames[at].video_id == video]
            found = named or [at for at in found if video in PurePosixPath(frames[at].path).parts]
        if len(found) == 1:
            return found[0]
        where = "" if video is None else f" in a video or folder {video!r}"
        count = len(found) or "no"
        raise BadInput(f"{path}: {self.truth.name} has {count} images named {stem!r}{where}. {_LAYOUT}")


def _holds_detections(output: Path) -> bool:
    if not (path := output / "predictions.json").is_file():
        return False
    return (output / "classes.json").is_file() or any("score" in it for it in read_json(path, Records)[:1])


def _detections(folder: Path, outputs: list[Path], frames: _Frames) -> tuple[Records, list[Note]]:
    """A PNG has no class or score, and AP needs the detections that scored too low to be drawn."""
    ours = {class_key(name): id_ for id_, name in frames.truth.categories.items()}
    records, foreign = [], defaultdict[str, int](int)
    for output in outputs:
        path, video = output / "predictions.json", None if output == folder else output.name
        if not (output / "classes.json").is_file():
            raise BadInput(f"{output} holds detections, and no classes.json to name them; predict again")
        names: dict[Id, str] = dict(read_json(output / "classes.json", list[tuple[Id, str]]))
        for number, record in enumerate(read_json(path, Records)):
            if not isinstance(id_ := record.get("category_id"), Id) or id_ not in names:
                raise BadInput(f"{path}: record [{number}], category_id: {id_!r} is not in classes.json")
            if (category := ours.get(class_key(names[id_]))) is None:
                foreign[names[id_]] += 1
                continue
            frame = frames.truth.frames[frames.find(path, str(record.get("image_id")), video)]
            records.append({**record, "image_id": frame.id, "category_id": category})
    source = "Detections are read from predictions.json, since a PNG file has no class or score."
    notes = [Note("foreign class", count, repr(name)) for name, count in foreign.items()]
    return records, [Note("text", detail=source), *notes]
