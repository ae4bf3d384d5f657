"""Show the same objects under each method. They are chosen by stated rules, and never for looking good."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from amodalbench.data.pixels import Rgb, read_rgb
from amodalbench.data.schema import Dataset, Instance
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.encodings import empty
from amodalbench.masks.rle import Box, Rle
from amodalbench.masks.runs import venn
from amodalbench.scoring import read_predictions
from amodalbench.scoring.predictions import Completions, Detections
from amodalbench.scoring.scores import Task

MOST_TRACKS = 5000  # bounds the masks held in memory; an official video set has millions
MIN_SCORE = 0.3
TILE = 192
VISIBLE_COLOUR, HIDDEN_COLOUR = (255, 255, 255), (255, 200, 0)


class Tile(NamedTuple):
    pixels: Rgb
    caption: str = ""
    failure: bool = False  # whether its object was chosen for this method's low score


class Panel(NamedTuple):
    title: str
    rule: str  # how its objects were chosen
    objects: list[str]  # each as its dataset names it
    rows: list[tuple[str, list[Tile]]]  # the image, the truth, then each method; a tile per object
    headings: Sequence[str] = ()  # one above each object


class Gallery:
    def __init__(self, truth: Dataset, task: Task, files: Sequence[tuple[str, Path]]) -> None:
        """`files` holds each method's label and predictions."""
        self.truth, self.task = truth, task
        tracks = truth.tracks[:: 1 + len(truth.tracks) // (MOST_TRACKS + 1)]
        kept = ([each for each in track if _is_scored(each)] for track in tracks)
        self.objects: list[Instance] = []
        self.tracks: list[range] = []  # positions in `objects`
        for track in filter(None, kept):
            self.tracks.append(range(len(self.objects), len(self.objects) + len(track)))
            self.objects += track
        if not self.objects:
            raise BadInput(f"{truth.name} has no object with an amodal label and a visible pixel")
        self.amodal: list[Rle] = [each.amodal for each in self.objects if each.amodal]
        self.visible: list[Rle] = [each.visible or self.amodal[at] for at, each in enumerate(self.objects)]
        counts = venn(self.amodal, self.visible)
        self.area = counts[:, 1] + counts[:, 3]
        self.hidden = counts[:, 1] / self.area
        self.labels = [label for label, _ in files]
        self.predicted = [self._aligned(read_predictions(path, truth, task)) for _, path in files]
        self.iou = np.array([_iou(self.amodal, masks) for masks in self.predicted])  # methods × objects

    def panels(self) -> list[Panel]:
        return [self.typical(8), self.failures(8), *self.videos(2, 8)]

    def typical(self, count: int) -> Panel:
        larger = self.area >= np.median(self.area)
        pool = np.flatnonzero(larger & (self.hidden >= 0.15) & (self.hidden <= 0.8))
        rule = "Objects of at least median size that are 15% to 80% hidden"
        if not len(pool):
            pool, rule = np.flatnonzero(larger), "Objects of at least median size"
        pool = pool[np.argsort(self.hidden[pool], kind="stable")]
        chosen = [int(part[len(part) // 2]) for part in np.array_split(pool, min(count, len(pool)))]
        return self._panel(
            "The same objects", f"{rule}, at even steps of occlusion. No score is used.", chosen
        )

    def failures(self, count: int) -> Panel:
        # Slivers and specks defeat every method alike, and would fill the panel.
        fair = (self.hidden <= 0.8) & (self.area >= np.quantile(self.area, 0.25))
        pool = np.flatnonzero(fair) if fair.any() else np.arange(len(self.objects))
        by_rank = pool[np.argsort(self.iou[:, pool], axis=1, kind="stable")[:, :count]].T  # rank × method
        chosen = list(dict.fromkeys(by_rank.ravel().tolist()))[: max(count, len(self.labels))]
        rule = "Each method's lowest IoUs, leaving out the smallest quarter and objects over 80% hidden."
        panel, headings = self._panel("Worst failures", f"{rule} A red frame marks whose it is.", chosen), []
        for column, at in enumerate(chosen):
            ranks, methods = np.nonzero(by_rank == at)
            whose = [panel.rows[2 + method] for method in methods[ranks == ranks[0]]]
            for _, tiles in whose:
                tiles[column] = tiles[column]._replace(failure=True)
            place = {0: "Worst", 1: "2nd worst", 2: "3rd worst"}.get(ranks[0], f"{ranks[0] + 1}th worst")
            headings.append(f"{place} for {'; '.join(label for label, _ in whose)}")
        return panel._replace(headings=headings)

    def videos(self, count: int, frames: int) -> list[Panel]:
        moving = [track for track in self.tracks if len(track) > 1]
        moving.sort(key=lambda track: -np.ptp(self.hidden[track]) * np.sqrt(self.area[track].mean()))
        rule = "A large object whose occlusion changes much, over time. No score is used."
        return [
            self._panel(
                "A video track", rule, [int(it[0]) for it in np.array_split(track, min(frames, len(track)))]
            )
            for track in moving[:count]
        ]

    def _aligned(self, predictions: Completions | Detections) -> list[Rle]:
        """Return a mask for each object, which is empty where the method has none."""
        blanks = [empty(*mask["size"]) for mask in self.amodal]
        if isinstance(predictions, Completions):
            masks = {id(self.truth.instances[at]): mask for at, mask in predictions.amodal.items()}
            return [masks.get(id(each), blank) for each, blank in zip(self.objects, blanks, strict=True)]
        rivals: dict[tuple[int, object], list[Rle]] = {}
        for row in np.flatnonzero(predictions.score >= MIN_SCORE):
            key = int(predictions.frame[row]), self.truth.category_ids[predictions.label[row]]
            rivals.setdefault(key, []).append(predictions.amodal[row])
        for at, each in enumerate(self.objects):
            if found := rivals.get((each.frame, each.category_id)):
                overlaps = _iou([self.amodal[at]] * len(found), found)
                if overlaps.max() > 0:
                    blanks[at] = found[overlaps.argmax()]
        return blanks

    def _panel(self, title: str, rule: str, chosen: Sequence[int]) -> Panel:
        if self.task == "detection":
            rule += (
                f" Shown is the best-fitting detection of the right class that scores {MIN_SCORE} or more."
            )
        columns = [self._tiles(at) for at in chosen]
        rows = list(zip(["Image", "Truth", *self.labels], map(list, zip(*columns, strict=True)), strict=True))
        return Panel(title, rule, [self.truth.describe(self.objects[at]) for at in chosen], rows)

    def _tiles(self, at: int) -> list[Tile]:
        frame = self.truth.frames[self.objects[at].frame]
        x0, y0, x1, y1 = window_about(rle.box(self.amodal[at]), frame.height, frame.width)

        def enlarged(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
            # A window that the frame cuts short is padded, never stretched.
            side, patch = max(x1 - x0, y1 - y0), pixels[y0:y1, x0:x1]
            patch = cv2.copyMakeBorder(patch, 0, side - (y1 - y0), 0, side - (x1 - x0), cv2.BORDER_CONSTANT)
            smooth = cv2.INTER_AREA if side > TILE else cv2.INTER_LINEAR
            return cv2.resize(patch, (TILE, TILE), interpolation=smooth)

        def mask(code: Rle) -> rle.Mask:
            return enlarged(rle.decode(code) * np.uint8(255)) > 127

        image, visible = enlarged(read_rgb(self.truth, frame)), mask(self.visible[at])
        tiles = [
            Tile(_outlined(image, visible, VISIBLE_COLOUR), f"{self.hidden[at]:.0%} hidden"),
            Tile(
                _spotlit(image, mask(self.amodal[at]), visible),
                self.truth.categories[self.objects[at].category_id],
            ),
        ]
        for masks, iou in zip(self.predicted, self.iou, strict=True):
            caption = f"IoU {100 * iou[at]:.0f}" if rle.area(masks[at]) else "no mask"
            tiles.append(Tile(_spotlit(image, mask(masks[at]), visible), caption))
        return tiles


def _is_scored(instance: Instance) -> bool:
    masks = [instance.amodal, instance.visible or instance.amodal]
    return all(mask is not None and rle.area(mask) for mask in masks)


def _iou(first: Sequence[Rle], second: Sequence[Rle]) -> NDArray[np.float64]:
    counts = venn(first, second)
    return counts[:, 3] / counts.sum(axis=1)


def window_about(box: Box, height: int, width: int) -> Box:
    """Return a square about the box with a margin, moved into the frame and cut to it."""
    x0, y0, x1, y1 = box
    extent = max(x1 - x0, y1 - y0)
    side = max(min(round(1.5 * extent) + 8, height, width), extent)
    left, top = (
        max(0, min((x0 + x1 - side) // 2, width - side)),
        max(0, min((y0 + y1 - side) // 2, height - side)),
    )
    return left, top, min(left + side, width), min(top + side, height)


def _spotlit(image: Rgb, amodal: rle.Mask, visible: rle.Mask) -> Rgb:
    """Draw the mask in colour on a dim grey image, with its part beyond the visible mask in yellow."""
    canvas = np.repeat(0.5 * image.mean(axis=2, keepdims=True) + 20, 3, axis=2)
    canvas[amodal & visible] = image[amodal & visible]
    # Stripes too, or a yellow object would look hidden.
    stripes = np.add.outer(np.arange(TILE), np.arange(TILE)) % 10 < 3
    canvas[amodal & ~visible] = HIDDEN_COLOUR
    canvas[amodal & ~visible & stripes] = np.multiply(0.72, HIDDEN_COLOUR)
    return _outlined(canvas.astype(np.uint8), amodal, VISIBLE_COLOUR)


def _outlined(image: Rgb, mask: rle.Mask, colour: tuple[int, int, int]) -> Rgb:
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(image.copy(), contours, -1, colour, 1, cv2.LINE_AA)
