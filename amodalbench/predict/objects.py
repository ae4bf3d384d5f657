"""Put the objects to complete into a dataset: those that are found, or those in the user's mask files."""

from pathlib import Path
from typing import Literal

import msgspec

from amodalbench.data.formats.jsonfile import read_json
from amodalbench.data.loose import add_masks, add_objects
from amodalbench.data.pixels import read_rgb
from amodalbench.data.schema import Dataset, Frame
from amodalbench.engine.processes import say
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.rle import BadMask, Rle, checked_areas, without
from amodalbench.predict.finder import Finder, Label, Wanted
from amodalbench.predict.predictor import Predicted, Predictor, with_progress

FOUND = "found.json"


class _FoundInImage(msgspec.Struct):
    labels: dict[int, Label] = {}
    occluders: list[Rle] = []


class Found(msgspec.Struct, kw_only=True):
    """Holds what the visible masks' PNG files can't, and is saved in their folder."""

    format_version: Literal[1] = 1
    video: bool = True
    images: dict[str, _FoundInImage] = {}  # by stem

    @classmethod
    def beside(cls, masks: Path) -> "Found":
        """Read the file beside these masks. A user's own masks have none."""
        path = (masks if masks.is_dir() else masks.parent) / FOUND
        found = read_json(path, cls) if path.is_file() else cls()
        try:
            checked_areas([mask for image in found.images.values() for mask in image.occluders])
        except BadMask as error:
            raise BadInput(f"{path}: an occluder is damaged: {error}") from None
        return found

    def at(self, frame: Frame) -> _FoundInImage:
        return self.images.get(str(frame.id), _FoundInImage())

    def labelled(self, frame: Frame, objects: list[Predicted], category: str | None) -> list[Predicted]:
        """Give the objects their detected classes and scores. The others are of `category`."""
        labels = (self.at(frame).labels.get(each.number, Label()) for each in objects)
        pairs = zip(objects, labels, strict=True)
        return [each._replace(category=name or category, score=score) for each, (name, score) in pairs]


def add_found(
    dataset: Dataset, predictor: Predictor, finder: Finder, wanted: Wanted, category: str | None
) -> Found:
    wanted.check(dataset)
    frames, video = dataset.frames, dataset.frames[0].video_id is not None
    category_id, found = predictor.category_id(category), Found(video=video)
    pictures = (read_rgb(dataset, frame) for frame in frames)
    segmented = finder.find(pictures, wanted, video=video, occluders="neighbours" in predictor.adapter.inputs)
    for position, each in enumerate(with_progress(segmented, len(frames), "find objects")):
        add_objects(dataset, position, each.objects, category_id)
        found.images[str(frames[position].id)] = _FoundInImage(each.labels, each.occluders)
    _add_classes_and_occluders(dataset, predictor, found)
    return found


def add_given(
    dataset: Dataset, predictor: Predictor, masks: Path, found: Found, category: str | None
) -> None:
    for sentence in add_masks(dataset, masks, predictor.category_id(category)):
        say(sentence)
    for frame in dataset.frames:
        if any(mask["size"] != [frame.height, frame.width] for mask in found.at(frame).occluders):
            raise BadInput(f"the {FOUND} beside the masks was made for a {frame.path} of another size")
    _add_classes_and_occluders(dataset, predictor, found)


def _add_classes_and_occluders(dataset: Dataset, predictor: Predictor, found: Found) -> None:
    """Occluders become objects with negative numbers. None recurs, since none is tracked."""
    visible: dict[int, list[Rle]] = {}
    for each in dataset.instances:
        assert each.visible
        visible.setdefault(each.frame, []).append(each.visible)
        label = found.at(dataset.frames[each.frame]).labels.get(int(each.track_id or each.region or 0))
        if label and label.category and (known := predictor.known_class(label.category)) is not None:
            each.category_id = known
    for position, masks in visible.items():
        objects = rle.union(masks)  # a corrected mask may have grown over an occluder
        for occluder in found.at(dataset.frames[position]).occluders:
            if rle.area(rest := without(occluder, objects)):
                add_objects(dataset, position, {-len(dataset.instances): rest}, predictor.category_id(None))


def what_is_missing(dataset: Dataset, wanted: Wanted) -> str | None:
    """Return a sentence on the objects that were wanted and not found, if there are any."""
    numbers = {each.track_id or each.region for each in dataset.instances}
    if lost := [str(number) for number in range(1, wanted.prompts + 1) if number not in numbers]:
        return f"Prompt {', '.join(lost)} gave an empty or duplicate mask. Boxes are numbered first."
    if numbers:
        return None
    if wanted.everything:
        return "SAM found no object; mark one with a box or a point."
    return "The detector found no object of its classes. Try --everything, or mark one with a box or a point."
