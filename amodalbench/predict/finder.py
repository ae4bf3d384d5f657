"""Find the objects of photos or of a video, with their visible masks and the things that may hide them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch

from amodalbench.data.mask_images import MAX_OBJECTS
from amodalbench.data.pixels import Rgb
from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.rle import Rle
from amodalbench.nn.occluders import Logits
from amodalbench.predict.detector import DETECTOR, BoxDetector
from amodalbench.predict.segmenter import Rows, Segmenter, Tracker, separate

DETECTOR_MIN_SCORE = 0.8  # DETR's scores run high, and below this most of its boxes are repeats or mistakes
SURFACES = ("dining table",)  # its box holds the whole scene, and everything on it would grow behind it
MOST_FOUND, MOST_TRACKED = 20, 8  # by SAM's own search; in a video each costs a pass in every frame
SEARCH_EVERY = 5  # frames, for objects that have entered
PATIENCE = 30  # frames that a found object may stay unseen before its track ends
_POINTS_IN_A_PHOTO, _POINTS_IN_A_FRAME = 96, 16  # at which occluders are sought
_VOID = 255  # in a palette of ids, this number means no object


@dataclass(frozen=True)
class Wanted:
    """Says which objects to find: those at the prompts, or else the detector's, or `everything`.

    Prompts are in pixels of the upright picture. Their objects are numbered from 1, boxes first.
    """

    boxes: Rows = ()  # x0, y0, x1, y1
    points: Rows = ()  # x, y
    everything: bool = False
    detector: str | None = None
    min_score: float | None = None

    @property
    def prompts(self) -> int:
        return len(self.boxes) + len(self.points)

    def check(self, dataset: Dataset) -> None:
        height, width = dataset.frames[0].height, dataset.frames[0].width
        if bool(self.prompts) + self.everything + bool(self.detector) > 1:
            raise BadInput("prompts, --everything and --detector each choose the objects; give one of them")
        if self.prompts and len(dataset.frames) > 1 and dataset.frames[0].video_id is None:
            raise BadInput(
                "boxes and points belong to one photo, or to a video's first frame; not to --stills"
            )
        if any(len(box) != 4 for box in self.boxes) or any(len(point) != 2 for point in self.points):
            raise BadInput("a box is four numbers, x0 y0 x1 y1, and a point is two, x y")
        if self.prompts > MAX_OBJECTS:
            raise BadInput(f"there are {self.prompts} boxes and points, and the limit is {MAX_OBJECTS}")
        for x0, y0, x1, y1 in self.boxes:
            if not (min(x1, width) - max(x0, 0) > 1 and min(y1, height) - max(y0, 0) > 1):
                raise BadInput(
                    f"the box {x0:g} {y0:g} {x1:g} {y1:g} encloses nothing in a {width}x{height} image. "
                    "Give left, top, right and bottom, in pixels."
                )
        for x, y in self.points:
            if not (0 <= x < width and 0 <= y < height) or (0 < x < 1 and 0 < y < 1):
                raise BadInput(f"the point {x:g} {y:g} is not a pixel of a {width}x{height} image")


class Label(NamedTuple):
    category: str | None = None
    score: float | None = None


class Segmented(NamedTuple):
    """One frame's visible masks. None overlaps another, and none is empty."""

    objects: dict[int, Rle]  # by number
    labels: dict[int, Label]  # by the same numbers
    occluders: list[Rle]  # other things, which may hide the objects


class Finder:
    """Loads SAM and a detector when they are first needed."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._detector = cache(partial(BoxDetector, device=device))

    @cached_property
    def _sam(self) -> Segmenter:
        return Segmenter(self.device)

    @torch.inference_mode()
    def find(
        self, frames: Iterable[Rgb], wanted: Wanted, *, video: bool, occluders: bool
    ) -> Iterator[Segmented]:
        """In a video the objects are tracked, and occluders are sought in each frame."""
        trackers: dict[int, Tracker] = {}
        points = _POINTS_IN_A_FRAME if video else _POINTS_IN_A_PHOTO
        for time, rgb in enumerate(frames):
            if is_first := time == 0 or not video:
                labels: dict[int, Label] = {}
                numbers = (number for number in count(1) if number != _VOID)
            with _mixed_precision(self.device):
                features = self._sam.encode(rgb)
                objects = {number: tracker.follow(features) for number, tracker in trackers.items()}
                if is_first or (not wanted.prompts and time % SEARCH_EVERY == 0):
                    new = self._new_objects(rgb, features, wanted, list(objects.values()), video)
                    for (logits, label), number in zip(new, numbers, strict=False):
                        objects[number], labels[number] = logits, label
                others = self._sam.occluders(features, list(objects.values()), points) if occluders else []
                masks = separate(list(objects.values()), others, *rgb.shape[:2])
                seen = {number: mask for number, mask in zip(objects, masks, strict=False) if rle.area(mask)}
                for number, mask in seen.items():
                    if video and number not in trackers:
                        trackers[number] = Tracker(self._sam, features, mask)
            if not wanted.prompts:
                trackers = {number: it for number, it in trackers.items() if it.unseen_for < PATIENCE}
            others_seen = [mask for mask in masks[len(objects) :] if rle.area(mask)]
            yield Segmented(seen, {number: labels[number] for number in seen}, others_seen)

    def _new_objects(
        self, rgb: Rgb, features: Any, wanted: Wanted, tracked: list[Logits], video: bool
    ) -> list[tuple[Logits, Label]]:
        if wanted.prompts:
            masks = self._sam.prompted(features, wanted.boxes, wanted.points, *rgb.shape[:2])
            return [(mask, Label()) for mask in masks]
        most = MAX_OBJECTS
        if wanted.everything:
            most = MOST_TRACKED if video else MOST_FOUND
        if len(tracked) >= most:
            return []
        if wanted.everything:
            found = [(mask, Label()) for mask in self._sam.everything(features)]
        else:
            min_score = DETECTOR_MIN_SCORE if wanted.min_score is None else wanted.min_score
            detected = self._detector(wanted.detector or DETECTOR)(rgb, min_score)
            detected = [each for each in detected if each.category not in SURFACES]
            masks = self._sam.prompted(features, [each.box for each in detected], (), *rgb.shape[:2])
            found = [(mask, Label(it.category, it.score)) for mask, it in zip(masks, detected, strict=True)]
        taken = np.any([each > 0 for each in tracked], axis=0)
        # An object is new if most of it lies outside the tracked ones.
        new = [(mask, label) for mask, label in found if 2 * ((mask > 0) & taken).sum() < (mask > 0).sum()]
        return new[: most - len(tracked)]


def _mixed_precision(device: torch.device) -> torch.autocast:
    """SAM's authors run it in bfloat16. That is over twice as fast, but only where the hardware has it."""
    if device.type == "cuda":
        return torch.autocast("cuda", torch.bfloat16, torch.cuda.is_bf16_supported(including_emulation=False))
    supported = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast("cpu", torch.bfloat16, supported)
