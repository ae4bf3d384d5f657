"""The model that `amodalbench.load` returns. T is frames, N objects, and H, W an image's size."""

import os
import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from amodalbench.data.loose import add_masks, add_objects, read_frames
from amodalbench.data.pixels import InMemory, Rgb, checked_size
from amodalbench.data.schema import Dataset, Frame
from amodalbench.engine.processes import say
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.background import find_background
from amodalbench.masks.rle import Mask
from amodalbench.masks.runs import BadMask
from amodalbench.predict.arrays import Picture, as_masks, as_rgb, as_rows, layout
from amodalbench.predict.output import write_output
from amodalbench.predict.output_folder import draft_folder, move_to, move_to_default
from amodalbench.predict.predictor import UNKNOWN, Predictor, by_frame
from amodalbench.predict.segmenter import Prompts, Segmenter


class Detection(NamedTuple):
    amodal: Mask
    visible: Mask | None  # None if the method predicts none
    category: str | None = None  # None, like the score, for an object that SAM found
    score: float | None = None


class Written(NamedTuple):
    """What `Model.predict` wrote."""

    folder: Path
    masks: int
    images: int


class Model:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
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
        min_score: float = 0.5,
        boxes: ArrayLike | None = None,
        points: ArrayLike | None = None,
        category: str | None = None,
    ) -> list[Detection]:
        """Return a picture's objects. A detector's come best first, down to `min_score`.

        A completion method completes what SAM 2.1 sees in each of `boxes` (x0, y0, x1, y1) and at each of
        `points` (x, y), or else everywhere. A prompt that gets no object of its own gives empty masks, with a
        warning.
        """
        rgb, prompts = as_rgb(image), Prompts(as_rows(boxes, "boxes"), as_rows(points, "points"))
        prompted = boxes is not None or points is not None
        if self.task == "detection" and (prompted or category):
            raise BadInput(f"this {self.name} is a detector, and takes no boxes, points or category")
        if prompted and not prompts:
            return []
        dataset = self._dataset([rgb], (1, 0, *rgb.shape[:2]), video=False)
        if self.task == "completion" and (problem := self._segment(dataset, prompts, category)):
            warnings.warn(problem, stacklevel=2)
        found = {}
        for each in by_frame(dataset, self._predictor.predict(dataset), min_score)[0]:
            visible = rle.decode(each.visible) if each.visible else None
            found[each.number] = Detection(rle.decode(each.amodal), visible, each.category, each.score)
        if not prompts:
            return list(found.values())
        nothing = Detection(np.zeros(rgb.shape[:2], np.bool_), np.zeros(rgb.shape[:2], np.bool_))
        return [found.get(number, nothing) for number in range(1, len(prompts) + 1)]

    def predict(
        self,
        images: Path,
        *,
        masks: Path | None = None,
        boxes: Sequence[Sequence[float]] = (),
        points: Sequence[Sequence[float]] = (),
        category: str | None = None,
        video: bool | None = None,
        min_score: float = 0.5,
        attention: bool = False,
        out: Path | None = None,
    ) -> Written:
        """Write masks and overlays for a photo or a folder. The options are the command's."""
        predictor, prompts = self._predictor, Prompts(boxes, points)
        if attention and not hasattr(predictor.adapter.method, "attention_maps"):
            raise BadInput(f"--attention needs a mask head with `attention_maps`, and {self.name} has none")
        completes = self.task == "completion"
        if video is None:
            video = bool(masks or prompts)
        dataset = read_frames(images, predictor.categories, video and completes and images.is_dir())
        with draft_folder(out) as draft:
            if completes and predictor.category_id(category) == UNKNOWN and predictor.adapter.uses_classes:
                say(f"{self.name} does best with a --category: {', '.join(self.classes)}.")
            if masks:
                for sentence in add_masks(dataset, masks, predictor.category_id(category)):
                    say(sentence)
            elif completes and (problem := self._segment(dataset, prompts, category)):
                say(problem)
            count = write_output(
                draft, predictor, dataset, min_score, visible=completes and not masks, attention=attention
            )
            inputs = [each for each in (images, masks, predictor.weights) if each]
            folder = move_to(draft, out) if out else move_to_default(draft, images, self.name, inputs)
        if not count and not completes:
            say(f"No detection scores {min_score} or more; --min-score lowers the bar.")
        return Written(folder, count, len(dataset.frames))

    def _segment(self, dataset: Dataset, prompts: Prompts, category: str | None) -> str | None:
        """Add SAM's objects to the dataset. Return what the user should know, if any is missing."""
        prompts.check(dataset)
        category_id = self._predictor.category_id(category)
        self._segmenter.annotate(dataset, prompts, category_id, "neighbours" in self.inputs)
        found = {each.track_id or each.region for each in dataset.instances}
        if lost := [str(number) for number in range(1, len(prompts) + 1) if number not in found]:
            return f"Prompt {', '.join(lost)} gave an empty or duplicate mask. Boxes are numbered first."
        return None if found else "SAM found no object; mark one with a box or a point."

    @cached_property
    def _segmenter(self) -> Segmenter:
        return Segmenter(self._predictor.device)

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
        categories, images = self._predictor.categories, dict(enumerate(pictures))
        return InMemory("the arrays", "images", Path(), categories, frames, [], images=images)
