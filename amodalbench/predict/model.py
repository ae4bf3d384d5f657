"""Find a finished model and apply it outside any run, so that nothing is trained, cached or scored.

T is frames, N objects, and H, W an image's size.
"""

import os
import warnings
from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageOps

from amodalbench.data.mask_images import find_background
from amodalbench.data.pixels import InMemory, Rgb, read_image, read_rgb
from amodalbench.data.schema import Dataset, Frame, Id, class_key
from amodalbench.engine import devices
from amodalbench.engine.checkpoint import FILE_NAME
from amodalbench.engine.infer import Predictions, predict_items
from amodalbench.engine.processes import progress
from amodalbench.errors import BadInput
from amodalbench.files import work_dir
from amodalbench.masks import rle
from amodalbench.masks.rle import BadMask, Mask, Rle
from amodalbench.plugins.registry import get_method, method_names
from amodalbench.predict.finder import FOUND, Finder, Found, Label, Wanted
from amodalbench.runs.plan import plan_model
from amodalbench.runs.steps import Training
from amodalbench.runs.training import unfinished
from amodalbench.runs.weights import explaining_unknown_classes, load_model, read_header
from amodalbench.store.request import Request
from amodalbench.tasks.adapter import Adapter

UNKNOWN = ""  # the category id of objects whose class nobody gave
MIN_SCORE = 0.5  # of the detections that are drawn

ImageLike = str | os.PathLike[str] | Image.Image | ArrayLike  # an array is uint8 RGB (H, W, 3)


class Detection(NamedTuple):
    amodal: Mask
    visible: Mask | None  # None if the method predicts none
    category: str | None = None  # a detector's, or the one that was given
    score: float | None = None


class Predicted(NamedTuple):
    """Hold one object in one frame."""

    number: int  # a given object's own, or a detection's rank in its image, from 1
    amodal: Rle
    visible: Rle | None
    category: str | None = None
    score: float | None = None  # a detector's
    layer: int | None = None  # 0 if no object hides it, and else one more than the deepest that does
    behind: tuple[int, ...] = ()  # the numbers of the objects that hide it


class Model:
    """`amodalbench.load` returns this. The datasets that it is given have `self.categories`."""

    def __init__(self, request: Request) -> None:
        """The request's `method` may be a weights file. Without a `task`, the model does its own."""
        self.adapter, self.weights = adapter, weights = _find_model(request)
        self.name, self.task, self.device = adapter.name, adapter.task, devices.device()
        header = read_header(weights) if weights else None
        known = dict(header.categories if header else adapter.own_classes(weights) or ())
        self.classes, self._ids = list(known.values()), {class_key(name): id_ for id_, name in known.items()}
        named = Dataset(self.name, categories=known or {1: "object"})
        with torch.random.fork_rng([]):  # fresh weights are drawn before the real ones replace them
            self.module, self.labels = load_model(adapter, weights, named)
        self.module.to(self.device).eval()
        self.categories = named.categories | ({UNKNOWN: "unknown"} if self.task == "completion" else {})
        self._finder = cache(partial(Finder, self.device))  # it loads SAM, which given masks don't need

    def __repr__(self) -> str:
        return f"<amodalbench model: {self.name}, for {self.task}>"

    def complete(
        self,
        visible: ArrayLike,
        image: ImageLike | Sequence[ImageLike] | None = None,
        *,
        category: str | Sequence[str | None] | None = None,
        video: bool | None = None,
    ) -> Mask:
        """Return amodal masks of the visible ones' shape: (N, H, W), (H, W), or a video's (T, N, H, W).

        The objects are each other's neighbours. An empty mask stays as it is, and so does the background's.
        `image` is needed only by a method that reads it; for a video it is T pictures. `category` is one name
        for all, or N names. `video` says whether the first axis is time, which (T, 1, H, W) leaves open.
        """
        if self.task != "completion":
            raise BadInput(f"this {self.name} is a detector; `complete` needs weights trained for completion")
        given = _as_masks(visible)
        if not given.size:
            return given.copy()
        video = _is_video(given.shape, video)
        masks = given.reshape(len(given) if video and given.ndim > 2 else 1, -1, *given.shape[-2:])
        names: Any = category if np.ndim(np.array(category, object)) else [category] * masks.shape[1]
        if not all(name is None or isinstance(name, str) for name in names):
            raise BadInput(f"a category is given by its name, not as {category!r}")
        if len(names) != masks.shape[1]:
            raise BadInput(f"there are {masks.shape[1]} objects, and {len(names)} categories")
        dataset = self._dataset(image, masks.shape, video)
        frames = [{at: rle.encode(mask) for at, mask in enumerate(frame) if mask.any()} for frame in masks]
        try:
            background = find_background(frames)
        except BadMask as error:
            raise BadInput(f"{error}. Leave the background out of the masks.") from None
        for time, objects in enumerate(frames):
            for number in sorted(objects.keys() - {background}):
                dataset.add_visible(time, {number: objects[number]}, self.category_id(names[number]))
        amodal = masks.copy()
        for time, completed in enumerate(self.apply(dataset, Found(), Wanted())[1]):
            for each in completed:
                amodal[time, each.number] = rle.decode(each.amodal)
        return amodal.reshape(given.shape)

    def detect(
        self,
        image: ImageLike,
        *,
        min_score: float | None = None,
        boxes: ArrayLike | None = None,
        points: ArrayLike | None = None,
        category: str | None = None,
        everything: bool = False,
        detector: str | None = None,
    ) -> list[Detection]:
        """Return a picture's objects, best first, as `amodalbench predict` finds them.

        Given `boxes` (x0, y0, x1, y1) or `points` (x, y), it returns one object for each, boxes first. A
        prompt that gets no object of its own gives empty masks, with a warning.
        """
        rgb, prompted = _as_rgb(image), boxes is not None or points is not None
        prompts = _as_rows(boxes, "boxes"), _as_rows(points, "points")
        wanted = Wanted(*prompts, everything, detector, min_score, category)
        if self.task == "detection" and (prompted or category or everything or detector):
            raise BadInput(f"this {self.name} is a detector, and takes only an image and `min_score`")
        if prompted and not wanted.prompts:
            return []
        dataset, found = self._dataset(rgb, (1, 0, *rgb.shape[:2]), video=False), Found()
        if self.task == "completion":
            found = self.find_objects(dataset, wanted)
            if missing := wanted.what_is_missing(found):
                warnings.warn(missing, stacklevel=2)
        detections = {}
        for each in self.apply(dataset, found, wanted)[1][0]:
            visible = rle.decode(each.visible) if each.visible else None
            detections[each.number] = Detection(rle.decode(each.amodal), visible, each.category, each.score)
        if not prompted:
            return list(detections.values())
        nothing = Detection(np.zeros(rgb.shape[:2], np.bool_), np.zeros(rgb.shape[:2], np.bool_))
        return [detections.get(number, nothing) for number in range(1, wanted.prompts + 1)]

    def category_id(self, name: str | None) -> Id:
        """Return a class's id. An object without a class never passes for one of the model's several."""
        if not self.classes:
            return 1
        if name is None:
            return UNKNOWN if len(self.classes) > 1 else self._ids[class_key(self.classes[0])]
        if class_key(name) not in self._ids:
            raise BadInput(f"there is no class {name!r}: these weights know {', '.join(self.classes)}")
        return self._ids[class_key(name)]

    def find_objects(self, dataset: Dataset, wanted: Wanted) -> Found:
        """Add the wanted objects to the dataset, with their visible masks."""
        wanted.check(frames := dataset.frames)
        category_id, found = self.category_id(wanted.category), Found(video=frames[0].video_id is not None)
        pictures, occluders = (read_rgb(dataset, it) for it in frames), "neighbours" in self.adapter.inputs
        segmented = self._finder().find(pictures, wanted, video=found.video, occluders=occluders)
        for position, (visible, rest) in enumerate(with_progress(segmented, len(frames), "find objects")):
            dataset.add_visible(position, visible, category_id)
            found.images[str(frames[position].id)] = rest
        return found

    def apply(
        self, dataset: Dataset, found: Found, wanted: Wanted, title: str | None = None
    ) -> tuple[Predictions, list[list[Predicted]]]:
        """Return the records of a predictions file, and each frame's objects. A `title` shows progress.

        Completions are in the dataset's order. Detections run from the best down to `wanted.min_score`.
        """
        if self.task == "detection":
            records = self._records(dataset, title)
            return records, _best_detections(dataset, records, wanted.min_score)
        frames: list[list[Predicted]] = [[] for _ in dataset.frames]
        if not dataset.instances:
            return [], frames
        given = [(each, dataset.address(each)) for each in dataset.instances]
        self._add_classes_and_occluders(dataset, found)
        # Negative numbers are occluders, which nobody asked to have completed.
        records = [each for each in self._records(dataset, title) if _number(each) >= 0]
        amodal = {tuple(each[key] for key in given[0][1]): each["segmentation"] for each in records}
        for each, address in given:
            name, score = found.at(dataset.frames[each.frame]).labels.get(number := _number(address), Label())
            masks = amodal[*address.values()], each.visible
            frames[each.frame].append(Predicted(number, *masks, name or wanted.category, score))
        return records, frames

    def _add_classes_and_occluders(self, dataset: Dataset, found: Found) -> None:
        """Occluders become objects with negative numbers. None recurs, since none is tracked."""
        for position, instances in groupby(list(dataset.instances), key=lambda each: each.frame):
            frame, taken = dataset.frames[position], []
            for each in instances:
                assert each.visible
                taken.append(each.visible)
                if name := found.at(frame).labels.get(_number(dataset.address(each)), Label()).category:
                    each.category_id = self._ids.get(class_key(name), each.category_id)
            for occluder in found.at(frame).occluders:
                if occluder["size"] != [frame.height, frame.width]:
                    raise BadInput(f"the masks' {FOUND} was made for a {frame.path} of another size")
                # A corrected mask may have grown over an occluder.
                if rle.area(rest := rle.without(occluder, rle.union(taken))):
                    dataset.add_visible(position, {-len(dataset.instances): rest}, self.category_id(None))

    def _records(self, dataset: Dataset, title: str | None) -> Predictions:
        module, items = self.adapter.test(self.module, dataset, self.labels)
        with explaining_unknown_classes(self.adapter, dataset, self.labels):
            predictions = with_progress(predict_items(module, items), len(items), title, "item")
            return [record for records in predictions for record in records]

    def _dataset(self, image: Any, shape: tuple[int, ...], video: bool) -> InMemory:
        """Return a dataset without objects, for masks (T, N, H, W) and their picture or pictures."""
        length, (height, width) = shape[0], rle.checked_size("the image", *shape[2:])
        pictures: dict[Id, Rgb] = {}
        if image is None:
            if "rgb" in self.adapter.inputs or (video and "flow" in self.adapter.inputs):
                raise BadInput(f"{self.name} looks at the picture too; pass it as `image`")
        elif video and (isinstance(image, str | os.PathLike | Image.Image) or len(image) != length):
            raise BadInput(f"the masks are (T, N, H, W) = {shape}, so `image` must hold {length} pictures")
        else:
            pictures = dict(enumerate(map(_as_rgb, image if video else [image])))
        if wrong := next((each.shape for each in pictures.values() if each.shape[:2] != shape[2:]), None):
            raise BadInput(f"the image is {wrong[1]}x{wrong[0]}, and the masks are {width}x{height}")
        frames = [Frame(time, "", height, width, "video" if video else None, time) for time in range(length)]
        return InMemory("the arrays", "images", categories=self.categories, frames=frames, images=pictures)


def _find_model(request: Request) -> tuple[Adapter, Path | None]:
    """Return the method with its settings, and its weights."""
    if (name := request.method) not in method_names():
        if not Path(name).is_file():
            raise BadInput(f"{name} is not a weights file or a method ({', '.join(method_names())})")
        if request.train or request.weights:
            raise BadInput("--train and --weights go with a method's name, not with a weights file")
        if (own := read_header(Path(name))) is None:
            raise BadInput(f"{name} was not written by amodalbench; use `predict METHOD --weights {name}`")
        request = replace(request, method=own.method, weights=name)
    header = read_header(Path(request.weights)) if request.weights else None
    task = request.task or (header.task if header else get_method(request.method).task)
    if header and header.task != task:
        advice = "; leave out --masks and the other options for objects" if task == "completion" else ""
        raise BadInput(f"{request.weights} holds weights for {header.task}{advice}")
    adapter, origin = plan_model(request := replace(request, task=task), task)
    if isinstance(origin, Training) and not request.train:
        raise BadInput(f"{name} needs weights; add --train DATASET, naming what `run` trained it on")
    if isinstance(origin, Training) and not origin.path.exists():
        if (checkpoint := unfinished(origin.path) / FILE_NAME).exists():
            raise BadInput(f"that training is unfinished. To use it as it stands, give {checkpoint} as MODEL")
        raise BadInput(f"{work_dir()} has no such weights. Train them with: {request.command()}")
    return adapter, origin.path if origin else None


def _number(address: dict[str, Any]) -> int:
    return int(address["track_id"] if "track_id" in address else address["region"])


def _best_detections(dataset: Dataset, records: Predictions, least: float | None) -> list[list[Predicted]]:
    frames: dict[Id, list[Predicted]] = {frame.id: [] for frame in dataset.frames}
    for each in sorted(records, key=lambda each: -each["score"]):
        if each["score"] >= (MIN_SCORE if least is None else least):
            objects, name = frames[each["image_id"]], dataset.categories[each["category_id"]]
            masks = each["segmentation"], each.get("visible_segmentation")
            objects.append(Predicted(len(objects) + 1, *masks, name, each["score"]))
    return list(frames.values())


def with_progress(items: Iterable[Any], total: int, title: str | None, unit: str = "frame") -> Iterable[Any]:
    """Show a progress bar if there are several items and it has a title."""
    return progress(title, total, unit=unit, items=items) if title and total > 1 else items


def _as_masks(visible: ArrayLike) -> Mask:
    masks = _as_array(visible, "visible masks")
    if masks.size and (not 2 <= masks.ndim <= 4 or masks.dtype.kind not in "biuf"):
        raise BadInput(f"masks are booleans (N, H, W) or (T, N, H, W), not {masks.dtype} {masks.shape}")
    if masks.dtype == np.bool_:
        return masks
    inside = masks != 0
    if not any((masks[inside] == value).all() for value in (1, 255)):
        raise BadInput(
            "visible masks are booleans, 0 and 1, or 0 and 255. Threshold probabilities first; "
            "for a map of ids, pass `ids == np.unique(ids[ids > 0])[:, None, None]`."
        )
    return inside


def _is_video(shape: tuple[int, ...], video: bool | None) -> bool:
    """Say whether the masks' first axis is time.

    Other libraries' layouts have as many axes as ours, and would be completed wrongly without an error.
    """
    *leading, height, width = shape
    if leading and 2 * width < min(leading[-1], height):
        raise BadInput(
            f"the masks {shape} seem to have their objects or a channel last. Height and width come last: "
            "pass `masks[..., 0]` for (N, H, W, 1), or `np.moveaxis(masks, -1, -3)` for (H, W, N) and "
            "(T, H, W, N). If the picture really is this narrow, pad it with empty columns."
        )
    if len(leading) < 2:
        return bool(video)
    if video is False and leading[1] > 1:
        raise BadInput(f"the masks {shape} are (T, N, H, W); complete separate photos one at a time")
    if video is None and leading[0] > 1 and leading[1] == 1:
        raise BadInput(
            f"the masks {shape} could be a video of one object, or one photo's (N, 1, H, W). "
            "Say which, with `video=True` or `video=False`."
        )
    return video is None or video


def _as_rgb(image: ImageLike) -> Rgb:
    if isinstance(image, str | os.PathLike):
        return read_image(Path(image))
    if isinstance(image, Image.Image) and not image.mode.startswith(("I", "F")):  # `convert` clips these
        image = ImageOps.exif_transpose(image).convert("RGB")
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
        raise BadInput(f"an image is a file, or uint8 RGB (H, W, 3), not {pixels.dtype} {pixels.shape}")
    # Methods are handed a read-only array, so the user's is copied.
    return np.array(pixels[..., :3], order="C") if pixels.ndim == 3 else np.dstack([pixels] * 3)


def _as_rows(prompts: ArrayLike | None, what: str) -> list[list[float]]:
    rows = _as_array(() if prompts is None else prompts, what, float)
    if rows.ndim > 2:
        raise BadInput(f"the {what} have the shape {rows.shape}; give one row for each object")
    return np.atleast_2d(rows).tolist() if rows.size else []


def _as_array(given: ArrayLike, what: str, dtype: type | None = None) -> NDArray[Any]:
    try:
        return np.asarray(given, dtype)
    except (ValueError, TypeError, RuntimeError) as error:  # the last from a tensor that needs `detach`
        raise BadInput(f"the {what} don't make one array ({error})") from None
