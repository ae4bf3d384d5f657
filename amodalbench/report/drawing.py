"""Masks drawn over images: a light tint where an object is visible, stripes where it is occluded."""

import colorsys
import io
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from amodalbench.data.pixels import Rgb
from amodalbench.masks.rle import Mask

Colour = tuple[int, int, int]
_GAP = 6
_CAPTION_HEIGHT = 18


class Shape(NamedTuple):
    """One object's masks, (H, W) like the image. Either may be unknown."""

    amodal: Mask | None
    visible: Mask | None
    colour: Colour
    label: str = ""


def colour(number: int) -> Colour:
    """Bright, and far in hue from the colours of nearby numbers."""
    red, green, blue = colorsys.hsv_to_rgb((0.13 + number * 0.618034) % 1, 0.85, 255)
    return int(red), int(green), int(blue)


def overlay(rgb: Rgb, shapes: Sequence[Shape], side: int | None = None) -> Rgb:
    """A copy with the shapes drawn. `side` first resizes it to that longer side, so lines stay thin."""
    scale = side / max(rgb.shape[:2]) if side else 1
    size = max(1, round(rgb.shape[1] * scale)), max(1, round(rgb.shape[0] * scale))
    canvas = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    stripes = np.add.outer(np.arange(size[1]), np.arange(size[0])) % 6 < 2

    def fitted(mask: Mask) -> Mask:
        return cv2.resize(mask.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0

    outlined = []
    for shape in shapes:
        known = [fitted(mask) for mask in (shape.amodal, shape.visible) if mask is not None]
        if known:
            canvas[known[-1]] = 0.7 * canvas[known[-1]] + np.multiply(0.3, shape.colour)
            outlined.append((shape, known[0], known[-1]))
    # A second pass, so that no occluder's tint covers the stripes of what it hides.
    for shape, amodal, visible in outlined:
        canvas[amodal & ~visible & stripes] = shape.colour
        contours, _ = cv2.findContours(amodal.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(canvas, contours, -1, shape.colour, 1 + max(size) // 700)
    return _labelled(
        canvas, [(shape, visible if visible.any() else amodal) for shape, amodal, visible in outlined]
    )


def _labelled(canvas: Rgb, places: list[tuple[Shape, Mask]]) -> Rgb:
    image = Image.fromarray(canvas)
    pen = ImageDraw.Draw(image)
    for shape, mask in places:
        if shape.label and mask.any():
            rows, columns = mask.nonzero()
            corner = float(columns.min()), max(0.0, rows.min() - 12.0)
            pen.text(corner, shape.label[:40], shape.colour, stroke_width=1, stroke_fill="black")
    return np.array(image)


def sheet(tiles: Sequence[Rgb], captions: Sequence[str], columns: int) -> Rgb:
    """One or more images in rows of `columns`, each above its caption."""
    height = max(tile.shape[0] for tile in tiles) + _CAPTION_HEIGHT + _GAP
    width = max(tile.shape[1] for tile in tiles) + _GAP
    rows = -(-len(tiles) // columns)
    image = Image.new("RGB", (min(columns, len(tiles)) * width + _GAP, rows * height + _GAP), "white")
    font = ImageFont.load_default(12)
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
