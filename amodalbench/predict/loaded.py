"""What `amodalbench.load` returns: a model for arrays. T is frames, N objects, and H, W an image's size."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageOps

from amodalbench.data.loose import add_objects
from amodalbench.data.pixels import InMemory, Rgb, checked_size, read_image
from amodalbench.data.schema import Frame
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.rle import Mask
from amodalbench.predict.applying import Predictor, by_frame
from amodalbench.predict.segmenting import Prompts, Segmenter

Picture = str | os.PathLike[str] | Image.Image | ArrayLike
"""A file, a Pillow image, or uint8 RGB (H, W, 3)."""


class Detection(NamedTuple):
    amodal: Mask
    visible: Mask | None  # None if the method predicts none
    category: str | None  # None, like the score, for an object that SAM found
    score: float | None


class Model:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self.name, self.task = predictor.adapter.name, predictor.adapter.task
        self.inputs = predictor.adapter.inputs
        self.classes = list(predictor.classes.values())

    def __repr__(self) -> str:
        return f"<amodalbench model: {self.name}, for {self.task}>"

    def complete(
        self,
        visible: ArrayLike,
        image: Picture | Sequence[Picture] | None = None,
        *,
        category: str | Sequence[str | None] | None = None,
    ) -> Mask:
        """Visible masks to amodal ones of the same shape: (N, H, W), one (H, W), or a video's (T, N, H, W).

        The objects are each other's neighbours, and an empty mask stays empty. `image` is needed only by a
        method that reads it; for a video it is T pictures. `category` is one name for all, or N names.
        """
        if self.task != "completion":
            raise BadInput(f"this {self.name} is a detector; `complete` needs weights trained for completion")
        given = _as_masks(visible)
        if not given.size:
            return given.copy()
        _check_layout(given)
        masks, video = given.reshape((1,) * (4 - given.ndim) + given.shape), given.ndim == 4
        length, count, height, width = masks.shape
        names: Any = category if np.ndim(np.array(category, object)) else [category] * count
        if not all(name is None or isinstance(name, str) for name in names):
            raise BadInput(f"a category is given by its name, not as {category!r}")
        if len(names) != count:
            raise BadInput(f"there are {count} objects, and {len(names)} categories")
        ids = [self._predictor.category_id(name) for name in names]
        dataset = self._dataset(self._pictures(image, masks.shape, video), length, height, width, video)
        for time, number in np.argwhere(masks.any((2, 3))).tolist():
            add_objects(dataset, time, {number: rle.encode(masks[time, number])}, ids[number])
        amodal = np.zeros(masks.shape, np.bool_)
        for time, objects in enumerate(by_frame(dataset, self._predictor.predict(dataset))):
            for each in objects:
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
        """A picture's objects. A detector's come best first, down to `min_score`.

        A completion method completes what SAM 2.1 sees in each of `boxes` (x0, y0, x1, y1) and at each of
        `points` (x, y), or else everywhere. A prompt that finds nothing, or the same object as an earlier
        one, gives empty masks.
        """
        rgb, predictor = _as_rgb(image), self._predictor
        prompts = Prompts(_rows(boxes, "boxes"), _rows(points, "points"))
        dataset = self._dataset([rgb], 1, rgb.shape[0], rgb.shape[1], video=False)
        if self.task == "completion":
            prompts.check(dataset)
            category_id = predictor.category_id(category)
            self._segmenter.annotate(dataset, prompts, category_id, "neighbours" in self.inputs)
        elif prompts or category:
            raise BadInput(f"this {self.name} is a detector, and takes no boxes, points or category")
        found = {
            it.number: Detection(
                rle.decode(it.amodal), rle.decode(it.visible) if it.visible else None, *it[3:]
            )
            for it in by_frame(dataset, predictor.predict(dataset), min_score)[0]
        }
        nothing = Detection(*np.zeros((2, *rgb.shape[:2]), np.bool_), None, None)  # type: ignore[call-arg]
        return [found.get(at + 1, nothing) for at in range(len(prompts))] or list(found.values())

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
        pictures = [_as_rgb(each) for each in (image if video else [image])]
        if wrong := next((each.shape for each in pictures if each.shape[:2] != shape[2:]), None):
            raise BadInput(f"the image is {wrong[1]}x{wrong[0]}, and the masks are {shape[3]}x{shape[2]}")
        return pictures

    def _dataset(self, pictures: list[Rgb], length: int, height: int, width: int, video: bool) -> InMemory:
        checked_size(Path("the image"), height, width)
        frames = [Frame(time, "", height, width, "video" if video else None, time) for time in range(length)]
        categories = self._predictor.categories
        return InMemory(
            "the arrays", "images", Path(), categories, frames, [], images=dict(enumerate(pictures))
        )


def _as_array(given: ArrayLike, what: str, dtype: type | None = None) -> NDArray[Any]:
    try:
        return np.asarray(given, dtype)
    except (ValueError, TypeError, RuntimeError) as error:  # the last from a tensor that needs `detach`
        raise BadInput(f"the {what} don't make one array ({error})") from None


def _check_layout(masks: Mask) -> None:
    """Other tools' layouts have as many dimensions as ours, and would be completed wrongly in silence."""
    if masks.ndim == 3 and 2 * masks.shape[2] < min(masks.shape[:2]):
        raise BadInput(
            f"the masks {masks.shape} seem to be (H, W, N); pass `masks.transpose(2, 0, 1)`. "
            "If they are many narrow masks, pass them as a video of one frame."
        )
    if masks.ndim == 4 and masks.shape[1] == 1:
        seen = masks[masks.any((1, 2, 3))]
        if np.count_nonzero(seen[1:] & seen[:-1]) < 0.1 * min(seen[1:].sum(), seen[:-1].sum()):
            raise BadInput(
                f"the masks {masks.shape} hardly overlap, so they seem to be one photo's (N, 1, H, W); pass "
                "`masks[:, 0]`. If they are a video of one fast object, add a second, empty object."
            )


def _as_masks(visible: ArrayLike) -> Mask:
    masks = _as_array(visible, "visible masks")
    if masks.size and (not 2 <= masks.ndim <= 4 or masks.dtype.kind not in "biuf"):
        raise BadInput(
            f"visible masks are booleans (N, H, W) or (T, N, H, W), not {masks.dtype} {masks.shape}"
        )
    if masks.dtype == np.bool_:
        return masks
    inside = masks != 0
    if not any((masks[inside] == value).all() for value in (1, 255)):
        raise BadInput(
            "visible masks are booleans, 0 and 1, or 0 and 255. Threshold probabilities first; "
            "for a map of ids, pass `ids == np.unique(ids[ids > 0])[:, None, None]`."
        )
    return inside


def _as_rgb(image: Picture) -> Rgb:
    if isinstance(image, str | os.PathLike):
        return read_image(Path(image))
    if isinstance(image, Image.Image) and not image.mode.startswith(("I", "F")):  # `convert` clips these
        image = ImageOps.exif_transpose(image).convert("RGB")
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
        raise BadInput(f"an image is a file, or uint8 RGB (H, W, 3), not {pixels.dtype} {pixels.shape}")
    # A copy, since methods are handed a read-only array.
    return np.array(pixels[..., :3], order="C") if pixels.ndim == 3 else np.dstack([pixels] * 3)


def _rows(prompts: ArrayLike | None, what: str) -> list[list[float]]:
    rows = _as_array(() if prompts is None else prompts, what, float)
    if rows.ndim > 2:
        raise BadInput(f"the {what} have the shape {rows.shape}; give one row for each object")
    return np.atleast_2d(rows).tolist() if rows.size else []
