"""Find the objects of photos or of a video, with their visible masks and the things that may hide them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import torch
from PIL import Image

from amodalbench.data.formats.jsonfile import read_json
from amodalbench.data.mask_images import MAX_OBJECTS, VOID
from amodalbench.data.pixels import Rgb
from amodalbench.data.schema import Frame
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.rle import BadMask, Rle
from amodalbench.nn.occluders import Logits
from amodalbench.predict.segmenter import Rows, Segmenter, Tracker, separate

FOUND = "found.json"
DETECTOR, _REVISION = "facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
_SIZE = {"shortest_edge": 600, "longest_edge": 1000}  # twice as fast as DETR's own 800
DETECTOR_MIN_SCORE = 0.9  # DETR's scores run high, and below this most of its boxes are repeats or mistakes
SURFACES = ("dining table",)  # its box holds the whole scene, and everything on it would grow behind it
MOST_FOUND, MOST_TRACKED = 20, 8  # by SAM's own search; in a video each costs a pass in every frame
SEARCH_EVERY = 5  # frames, for objects that have entered
PATIENCE = 30  # frames that a found object may stay unseen before its track ends
_POINTS_IN_A_PHOTO, _POINTS_IN_A_FRAME = 96, 16  # at which occluders are sought


class Label(NamedTuple):
    category: str | None = None
    score: float | None = None


class FoundInImage(msgspec.Struct):
    labels: dict[int, Label] = {}  # by each object's number
    occluders: list[Rle] = []  # other things, which may hide the objects


class Found(msgspec.Struct, kw_only=True):
    """Hold what the visible masks' PNG files can't. It is saved in their folder."""

    format_version: Literal[1] = 1
    video: bool = True
    images: dict[str, FoundInImage] = {}  # by stem

    @classmethod
    def beside(cls, masks: Path) -> "Found":
        """Read the file beside these masks. A user's own masks have none."""
        path = (masks if masks.is_dir() else masks.parent) / FOUND
        found = read_json(path, cls) if path.is_file() else cls()
        try:
            rle.checked_areas([mask for image in found.images.values() for mask in image.occluders])
        except BadMask as error:
            raise BadInput(f"{path}: an occluder is damaged: {error}") from None
        if found.video:  # an object keeps its class in the frames that the user has painted it into
            labels = {number: it for image in found.images.values() for number, it in image.labels.items()}
            for image in found.images.values():
                image.labels = labels
        return found

    def at(self, frame: Frame) -> FoundInImage:
        return self.images.get(str(frame.id), FoundInImage())


@dataclass(frozen=True)
class Wanted:
    """Say which objects to find: those at the prompts, or else the detector's, or `everything`.

    Prompts are in pixels of the upright picture. Their objects are numbered from 1, boxes first.
    """

    boxes: Rows = ()  # x0, y0, x1, y1
    points: Rows = ()  # x, y
    everything: bool = False
    detector: str | None = None
    min_score: float | None = None
    category: str | None = None  # of the objects that no detector names

    @property
    def prompts(self) -> int:
        return len(self.boxes) + len(self.points)

    def check(self, frames: list[Frame]) -> None:
        height, width = frames[0].height, frames[0].width
        if bool(self.prompts) + self.everything + bool(self.detector) > 1:
            raise BadInput("prompts, --everything and --detector each choose the objects; give one of them")
        if self.prompts and len(frames) > 1 and frames[0].video_id is None:
            raise BadInput("boxes and points belong to a photo or a video's first frame, not to --stills")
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

    def what_is_missing(self, found: Found) -> str | None:
        """Return a sentence on the objects that were wanted and not found, if there are any."""
        numbers = {number for image in found.images.values() for number in image.labels}
        if lost := [str(number) for number in range(1, self.prompts + 1) if number not in numbers]:
            return f"Prompt {', '.join(lost)} gave an empty or duplicate mask. Boxes are numbered first."
        if numbers:
            return None
        if self.everything:
            return "SAM found no object; mark one with a box or a point."
        return "The detector found no object it knows. Try --everything, or mark one with a box or a point."


class BoxDetector:
    """Load a detector from Hugging Face or a folder. Only safetensors are read, and no code is run."""

    def __init__(self, name: str, device: torch.device) -> None:
        from transformers import AutoImageProcessor, AutoModelForObjectDetection
        from transformers.utils import logging

        source = {"revision": _REVISION if name == DETECTOR else "main", "trust_remote_code": False}
        resizing = {"size": _SIZE} if name == DETECTOR else {}
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()  # it would report the harmless, unused counters in DETR's file
        try:
            self.processor = AutoImageProcessor.from_pretrained(name, **source, **resizing)
            loading = {"use_safetensors": True, "output_loading_info": True, **source}
            with torch.random.fork_rng([]):
                self.model, report = AutoModelForObjectDetection.from_pretrained(name, **loading)
        except (OSError, ValueError, ImportError) as error:
            raise BadInput(
                f"can't load the detector {name!r}; check its name and the connection, or use --everything. "
                f"transformers says: {str(error).strip().splitlines()[0]}"
            ) from error
        finally:
            logging.set_verbosity(verbosity)
        if report["missing_keys"]:  # those weights would be random
            raise BadInput(f"{name} is not a trained detector: it lacks {min(report['missing_keys'])}")
        self.model.to(device).eval()

    def __call__(self, rgb: Rgb, min_score: float) -> list[tuple[list[float], Label]]:
        """Return the detections, best first. A box is x0, y0, x1, y1 around the visible part, in pixels."""
        inputs = self.processor(images=Image.fromarray(rgb), return_tensors="pt").to(self.model.device)
        outputs = self.model(**inputs)
        # In 16 bits, a box would be rounded to several pixels.
        outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
        (found,) = self.processor.post_process_object_detection(outputs, min_score, [rgb.shape[:2]])
        rows = zip(*(found[field].tolist() for field in ("scores", "boxes", "labels")), strict=True)
        names = self.model.config.id2label
        return [(box, Label(names[label], score)) for score, box, label in sorted(rows, reverse=True)]


class Finder:
    """Hold SAM, and load a detector when it is first needed."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.sam = device, Segmenter(device)
        self._detector = cache(partial(BoxDetector, device=device))

    @torch.inference_mode()
    def find(
        self, frames: Iterable[Rgb], wanted: Wanted, *, video: bool, occluders: bool
    ) -> Iterator[tuple[dict[int, Rle], FoundInImage]]:
        """Yield each frame's visible masks by number, and what else was found. None overlaps another.

        In a video the objects are tracked, and occluders are sought in each frame.
        """
        trackers: dict[int, Tracker] = {}
        points = _POINTS_IN_A_FRAME if video else _POINTS_IN_A_PHOTO
        for time, rgb in enumerate(frames):
            if is_first := time == 0 or not video:
                labels: dict[int, Label] = {}
                numbers = (number for number in count(1) if number != VOID)
            with _mixed_precision(self.device):
                features = self.sam.encode(rgb)
                objects = {number: tracker.follow(features) for number, tracker in trackers.items()}
                if is_first or (not wanted.prompts and time % SEARCH_EVERY == 0):
                    new = self._new_objects(rgb, features, wanted, list(objects.values()), video)
                    for (logits, label), number in zip(new, numbers, strict=False):
                        objects[number], labels[number] = logits, label
                every = list(objects.values())
                others = self.sam.occluders_near(features, every, points) if occluders else []
                masks = separate(every, others, *rgb.shape[:2])
                seen = {number: mask for number, mask in zip(objects, masks, strict=False) if rle.area(mask)}
                for number, mask in seen.items():
                    if video and number not in trackers:
                        trackers[number] = Tracker(self.sam, features, mask)
            if not wanted.prompts:
                trackers = {number: it for number, it in trackers.items() if it.unseen_for < PATIENCE}
            others_seen = [mask for mask in masks[len(objects) :] if rle.area(mask)]
            yield seen, FoundInImage({number: labels[number] for number in seen}, others_seen)

    def _new_objects(
        self, rgb: Rgb, features: Any, wanted: Wanted, tracked: list[Logits], video: bool
    ) -> list[tuple[Logits, Label]]:
        if wanted.prompts:
            masks = self.sam.prompted(features, wanted.boxes, wanted.points, *rgb.shape[:2])
            return [(mask, Label()) for mask in masks]
        if wanted.everything:
            most = MOST_TRACKED if video else MOST_FOUND
            if len(tracked) >= most:  # the search is slow
                return []
            found = [(mask, Label()) for mask in self.sam.everything(features)]
        else:
            most = MAX_OBJECTS
            min_score = DETECTOR_MIN_SCORE if wanted.min_score is None else wanted.min_score
            detected = self._detector(wanted.detector or DETECTOR)(rgb, min_score)
            detected = [(box, label) for box, label in detected if label.category not in SURFACES]
            masks = self.sam.prompted(features, [box for box, _ in detected], (), *rgb.shape[:2])
            found = [(mask, label) for mask, (_, label) in zip(masks, detected, strict=True)]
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
