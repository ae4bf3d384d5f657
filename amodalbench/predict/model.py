"""The model that `amodalbench.load` returns. T is frames, N objects, and H, W an image's size."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from amodalbench.data.loose import add_objects
from amodalbench.data.mask_images import find_background
from amodalbench.data.pixels import InMemory, Rgb, checked_size
from amodalbench.data.schema import Frame, Id
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.rle import BadMask, Mask
from amodalbench.predict.arrays import Picture, as_masks, as_rgb, as_rows, layout
from amodalbench.predict.finder import Finder, Wanted
from amodalbench.predict.objects import add_found, what_is_missing
from amodalbench.predict.pipeline import Options, Written, predict_files
from amodalbench.predict.predictor import Predictor, by_frame


class Detection(NamedTuple):
    amodal: Mask
    visible: Mask | None  # None if the method predicts none
    category: str | None = None  # a detector's, or the one that was given
    score: float | None = None


class Model:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._finder = predictor, Finder(predictor.device)
        self.name, self.task = predictor.adapter.name, predictor.adapter.task
        self.inputs, self.device = predictor.adapter.inputs, predictor.device
        self.classes = list(predictor.classes.values())

    def __repr__(self) -> str:
        return f"<amodalbench model: {self.name}, for {self.task}>"

    def complete(
        self,
        visible: ArrayLike,
        image: Picture | Sequence[Picture] | None = None,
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
        given = as_masks(visible)
        if not given.size:
            return given.copy()
        shape, video = layout(given.shape, video)
        masks = given.reshape(shape)
        names: Any = category if np.ndim(np.array(category, object)) else [category] * shape[1]
        if not all(name is None or isinstance(name, str) for name in names):
            raise BadInput(f"a category is given by its name, not as {category!r}")
        if len(names) != shape[1]:
            raise BadInput(f"there are {shape[1]} objects, and {len(names)} categories")
        dataset = self._dataset(self._pictures(image, shape, video), shape, video)
        frames = [{at: rle.encode(mask) for at, mask in enumerate(frame) if mask.any()} for frame in masks]
        amodal = np.zeros(shape, np.bool_)
        try:
            background = find_background(frames)
        except BadMask as error:
            raise BadInput(f"{error}. Leave the background out of the masks.") from None
        for time, objects in enumerate(frames):
            for number, mask in objects.items():
                if number == background:
                    amodal[time, number] = masks[time, number]
                else:
                    add_objects(dataset, time, {number: mask}, self._predictor.category_id(names[number]))
        for time, completed in enumerate(by_frame(dataset, self._predictor.predict(dataset))):
            for each in completed:
                amodal[time, each.number] = rle.decode(each.amodal)
        return amodal.reshape(given.shape)

    def detect(
        self,
        image: Picture,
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
        rgb, predictor = as_rgb(image), self._predictor
        wanted = Wanted(as_rows(boxes, "boxes"), as_rows(points, "points"), everything, detector, min_score)
        prompted = boxes is not None or points is not None
        if self.task == "detection" and (prompted or category or everything or detector):
            raise BadInput(f"this {self.name} is a detector, and takes only an image and `min_score`")
        if prompted and not wanted.prompts:
            return []
        dataset = self._dataset([rgb], (1, 0, *rgb.shape[:2]), video=False)
        if self.task == "detection":
            (objects,) = by_frame(dataset, predictor.predict(dataset), min_score)
        else:
            found = add_found(dataset, predictor, self._finder, wanted, category)
            if missing := what_is_missing(dataset, wanted):
                warnings.warn(missing, stacklevel=2)
            objects = found.labelled(
                dataset.frames[0], by_frame(dataset, predictor.predict(dataset))[0], category
            )
        detections = {}
        for each in objects:
            visible = rle.decode(each.visible) if each.visible else None
            detections[each.number] = Detection(rle.decode(each.amodal), visible, each.category, each.score)
        if not prompted:
            return list(detections.values())
        nothing = Detection(np.zeros(rgb.shape[:2], np.bool_), np.zeros(rgb.shape[:2], np.bool_))
        return [detections.get(number, nothing) for number in range(1, wanted.prompts + 1)]

    def predict(self, images: Path, **options: Any) -> Written:
        """Write an output folder, as the command does. `pipeline.Options` lists the options."""
        return predict_files(self._predictor, self._finder, images, Options(**options))

    def _pictures(self, image: Any, shape: tuple[int, ...], video: bool) -> list[Rgb]:
        if image is None:
            if "rgb" in self.inputs or (video and "flow" in self.inputs):
                raise BadInput(f"{self.name} looks at the picture too; pass it as `image`")
            return []
        if video and (isinstance(image, str | os.PathLike | Image.Image) or len(image) != shape[0]):
            raise BadInput(f"the masks are (T, N, H, W) = {shape}, so `image` must hold {shape[0]} pictures")
        pictures = [as_rgb(each) for each in (image if video else [image])]
        if wrong := next((each.shape for each in pictures if each.shape[:2] != shape[2:]), None):
            raise BadInput(f"the image is {wrong[1]}x{wrong[0]}, and the masks are {shape[3]}x{shape[2]}")
        return pictures

    def _dataset(self, pictures: list[Rgb], shape: tuple[int, ...], video: bool) -> InMemory:
        length, _, height, width = shape
        checked_size(Path("the image"), height, width)
        frames = [Frame(time, "", height, width, "video" if video else None, time) for time in range(length)]
        categories, images = self._predictor.categories, dict[Id, Rgb](enumerate(pictures))
        return InMemory("the arrays", "images", Path(), categories, frames, [], images=images)
