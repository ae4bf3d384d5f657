"""Draw masks over images: a light tint where an object is visible, stripes where it is occluded.

A gallery shows the same objects under each method, chosen by stated rules.
"""

import colorsys
from collections.abc import Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from amodalbench.data.pixels import Rgb, read_rgb
from amodalbench.data.schema import Dataset
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.patch import Patch
from amodalbench.masks.rle import Box, Mask
from amodalbench.scoring import Evaluation, Task

Colour = tuple[int, int, int]
_GAP = 6
_CAPTION_HEIGHT = 18
_font = cache(ImageFont.load_default)
TILE = 192  # pixels
COLOUR = (255, 200, 0)
PAGE_WIDTH = 1600
_ROW = 4  # frames of a video, or two stills, each beside its plain picture


class Shape(NamedTuple):
    """Hold one object's masks, (H, W) like the image. Either may be unknown."""

    amodal: Mask | Patch | None
    visible: Mask | Patch | None
    colour: Colour
    label: str = ""


def colour(number: int) -> Colour:
    """Return a bright colour, far in hue from those of nearby numbers."""
    red, green, blue = colorsys.hsv_to_rgb((0.13 + number * 0.618034) % 1, 0.85, 255)
    return int(red), int(green), int(blue)


def overlay(rgb: Rgb, shapes: Sequence[Shape], side: int | None = None) -> Rgb:
    """Draw the shapes on a copy. `side` first resizes it to that longer side, so that lines stay thin."""
    scale = side / max(rgb.shape[:2]) if side else 1
    size = max(1, round(rgb.shape[1] * scale)), max(1, round(rgb.shape[0] * scale))
    canvas = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    weight = 1 + max(size) // 700  # of lines, in pixels

    def fitted(mask: Mask | Patch) -> Patch:
        patch = Patch.of(mask)
        return patch if scale == 1 else Patch.of(patch.crop((0, 0, patch.width, patch.height), size[::-1]))

    drawn = []
    for shape in shapes:
        known = [fitted(mask) for mask in (shape.amodal, shape.visible) if mask is not None]
        if known and known[-1].pixels.size:
            area = _area(canvas, known[-1])
            tint = np.c_[0.7 * np.eye(3), np.multiply(0.3, shape.colour)]
            cv2.copyTo(cv2.transform(area, tint), known[-1].pixels.view(np.uint8), area)
        if known and known[0].pixels.size:
            drawn.append((shape, known[0], known[-1]))
    # Stripes come in a second pass, so that no occluder's tint covers the stripes of what it hides.
    for shape, amodal, visible in drawn:
        y, x = (amodal.pixels & ~visible.within(amodal.box)).nonzero()
        striped = (x + y + sum(amodal.box[:2])) // weight % 6 < 2
        _area(canvas, amodal)[y[striped], x[striped]] = shape.colour
        pixels, corner = amodal.pixels.view(np.uint8), amodal.box[:2]
        contours, _ = cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=corner)
        cv2.drawContours(canvas, contours, -1, shape.colour, weight)
    taken = np.zeros(canvas.shape[:2], np.bool_)
    for shape, amodal, visible in sorted(drawn, key=lambda each: -each[1].pixels.size):
        if shape.label:
            centre = _middle(visible if visible.pixels.any() else amodal)
            _write(canvas, taken, shape.label[:60], centre, 7 + 5 * weight)
    return canvas


def _area(canvas: Rgb, patch: Patch) -> Rgb:
    x0, y0, x1, y1 = patch.box
    return canvas[y0:y1, x0:x1]


def _middle(patch: Patch) -> tuple[int, int]:
    """Return the x and y farthest inside. A corner of its box would often lie on another object."""
    depth = cv2.distanceTransform(np.pad(patch.pixels, 1).view(np.uint8), cv2.DIST_L1, 3)
    y, x = divmod(int(depth.argmax()), depth.shape[1])
    return patch.box[0] + x - 1, patch.box[1] + y - 1


def _write(canvas: Rgb, taken: Mask, label: str, centre: tuple[int, int], size: int) -> None:
    """Write the label, or only its first word if it would cover an earlier one. `taken` marks those."""
    style: dict[str, Any] = {"font": _font(size), "spacing": 0, "align": "center", "stroke_width": 1}
    for text in (label, *label.split()[:1]):
        extent = ImageDraw.Draw(Image.new("L", (1, 1))).textbbox((0, 0), text, **style)
        width, height = int(extent[2]) + 2, int(extent[3]) + 2
        x = max(0, min(centre[0] - width // 2, canvas.shape[1] - width))
        y = max(0, min(centre[1] - height // 2, canvas.shape[0] - height))
        area = np.s_[y : y + height, x : x + width]
        if not taken[area].any():
            break
    image = Image.fromarray(canvas[area])
    ImageDraw.Draw(image).text((1, 0), text, "white", stroke_fill="black", **style)
    canvas[area], taken[area] = np.asarray(image), True


def sheet(tiles: Sequence[Rgb], captions: Sequence[str], columns: int) -> Rgb:
    """Lay out one or more images in rows of `columns`, each above its caption."""
    height = max(tile.shape[0] for tile in tiles) + _CAPTION_HEIGHT + _GAP
    width = max(tile.shape[1] for tile in tiles) + _GAP
    rows = -(-len(tiles) // columns)
    image = Image.new("RGB", (min(columns, len(tiles)) * width + _GAP, rows * height + _GAP), "white")
    font = _font(12)
    for position, (tile, caption) in enumerate(zip(tiles, captions, strict=True)):
        cell = Image.new("RGB", (width - _GAP, height - _GAP), "white")  # it clips a long caption
        cell.paste(Image.fromarray(tile))
        ImageDraw.Draw(cell).text((0, tile.shape[0] + 2), caption, "black", font)
        image.paste(cell, (position % columns * width + _GAP, position // columns * height + _GAP))
    return np.array(image)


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
        self.truth, self.task, self.labels = truth, task, [label for label, _ in files]
        tables = [Evaluation(truth, path, task).objects for _, path in files]
        self.objects, self.area = tables[0]["instance"], tables[0]["size"]
        if not len(self.objects):
            raise BadInput(f"{truth.name} has no object with an amodal label and a visible pixel")
        self.hidden = np.nan_to_num(tables[0]["hidden_share"])
        self.predicted = [table["mask"] for table in tables]
        self.iou = np.array([table["iou_full"] for table in tables])  # methods × objects, in percent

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
        rule += ", at even steps of occlusion. No score is used."
        return self._panel("The same objects", rule, chosen)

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
        position = {id(each): at for at, each in enumerate(self.objects)}
        tracks = ([position[id(it)] for it in track if id(it) in position] for track in self.truth.tracks)
        moving = [track for track in tracks if len(track) > 1]
        moving.sort(key=lambda track: -np.ptp(self.hidden[track]) * np.sqrt(self.area[track].mean()))
        rule = "A large object whose occlusion changes much, over time. No score is used."
        chosen = ([int(it[0]) for it in np.array_split(track, min(frames, len(track)))] for track in moving)
        return [self._panel("A video track", rule, each) for each in islice(chosen, count)]

    def _panel(self, title: str, rule: str, chosen: Sequence[int]) -> Panel:
        if self.task == "detection":
            rule += " Shown is the detection that the evaluator matches to the object."
        columns = [self._tiles(at) for at in chosen]
        rows = list(zip(["Image", "Truth", *self.labels], map(list, zip(*columns, strict=True)), strict=True))
        return Panel(title, rule, [self.truth.describe(self.objects[at]) for at in chosen], rows)

    def _tiles(self, at: int) -> list[Tile]:
        instance = self.objects[at]
        frame, shown = self.truth.frames[instance.frame], instance.visible or instance.amodal
        x0, y0, x1, y1 = window_about(rle.box(instance.amodal), frame.height, frame.width)
        photo, visible = read_rgb(self.truth, frame)[y0:y1, x0:x1], rle.decode(shown)[y0:y1, x0:x1]
        masks = [(shown, f"{self.hidden[at]:.0%} hidden")]
        masks.append((instance.amodal, self.truth.categories[instance.category_id]))
        for its, iou in zip(self.predicted, self.iou[:, at], strict=True):
            masks.append((its[at], f"IoU {iou:.0f}" if rle.area(its[at]) else "no mask"))
        tiles = []
        for code, caption in masks:
            mask = rle.decode(code)[y0:y1, x0:x1].copy()
            tiles.append(Tile(overlay(photo, [Shape(mask, mask & visible, COLOUR)], TILE), caption))
        return tiles


def window_about(box: Box, height: int, width: int) -> Box:
    """Return a square about the box with a margin, moved into the frame and cut to it."""
    x0, y0, x1, y1 = box
    extent = max(x1 - x0, y1 - y0)
    side = max(min(round(1.5 * extent) + 8, height, width), extent)
    left = max(0, min((x0 + x1 - side) // 2, width - side))
    top = max(0, min((y0 + y1 - side) // 2, height - side))
    return left, top, min(left + side, width), min(top + side, height)


def draw_samples(dataset: Dataset, count: int, seed: int, only: str | None = None) -> Rgb:
    """Draw `count` random stills or videos, or `only` the image or video of that id."""
    groups: dict[str, list[int]] = {}
    for position, frame in enumerate(dataset.frames):
        groups.setdefault(str(frame.id if frame.video_id is None else frame.video_id), []).append(position)
    if not groups:
        raise BadInput(f"{dataset.name} has no images")
    if only is not None and only not in groups:
        raise BadInput(f"{dataset.name} has no image or video {only!r}; its first is {next(iter(groups))!r}")
    chosen = [only] if only else np.random.default_rng(seed).permutation(list(groups))[:count].tolist()
    first = dataset.frames[groups[chosen[0]][0]]
    lone_still = len(chosen) == 1 and first.video_id is None
    columns = 2 if lone_still or first.width > 1.9 * first.height else _ROW
    side = PAGE_WIDTH // columns
    tiles, captions = [], []
    for name in chosen:
        positions = sorted(groups[name], key=lambda position: dataset.frames[position].index)
        for position in _spread(dataset, positions):
            frame = dataset.frames[position]
            rgb = read_rgb(dataset, frame)
            if is_still := frame.video_id is None:
                tiles.append(overlay(rgb, [], side))
                captions.append(frame.path)
            tiles.append(overlay(rgb, _shapes(dataset, position), side))
            captions.append(f"image {name}" if is_still else f"video {name}, frame {frame.index}")
    return sheet(tiles, captions, columns)


def _spread(dataset: Dataset, positions: list[int]) -> list[int]:
    """Choose a row's worth of evenly spaced frames. Where labels are sparse, they are labelled ones."""
    labelled = [position for position in positions if any(each.amodal for each in dataset.by_frame[position])]
    pool = labelled if len(labelled) >= _ROW else positions
    return [pool[round(at)] for at in np.linspace(0, len(pool) - 1, min(_ROW, len(pool)))]


def _shapes(dataset: Dataset, position: int) -> list[Shape]:
    shapes = []
    for number, each in enumerate(dataset.by_frame[position]):
        amodal, visible = (rle.decode(mask) if mask else None for mask in (each.amodal, each.visible))
        label = dataset.categories[each.category_id] if len(dataset.categories) > 1 else ""
        # A track keeps its colour from frame to frame.
        its_colour = colour(each.track_id if isinstance(each.track_id, int) else number)
        shapes.append(Shape(amodal, visible, its_colour, f"{label} (crowd)" if each.crowd else label))
    return shapes
