"""Draw masks over images: a light tint where an object is visible, stripes where it is occluded."""

import colorsys
import io
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from amodalbench.data.pixels import Rgb
from amodalbench.masks.patch import Patch
from amodalbench.masks.rle import Mask

Colour = tuple[int, int, int]
_GAP = 6
_CAPTION_HEIGHT = 18
_font = cache(ImageFont.load_default)


class Shape(NamedTuple):
    """One object's masks, (H, W) like the image. Either may be unknown."""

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


def png(rgb: Rgb) -> bytes:
    content = io.BytesIO()
    Image.fromarray(rgb).save(content, "PNG")
    return content.getvalue()
