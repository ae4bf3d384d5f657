"""One picture of real objects laid over real objects.

Nothing about a seam may tell which side is in front. So every labelled object is pasted, its depth is
drawn without regard to when it was placed, and seams are softened only after the layers are flattened.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from amodalbench.data.pasting.cutouts import Cutout, Photo
from amodalbench.data.pixels import Rgb
from amodalbench.masks.rle import Mask

OBJECTS = (4, 7)  # a picture's fewest and most
EXTENT = (0.16, 0.3)  # the square root of an object's area, as a share of the frame's side
MAX_TURN = 25  # degrees
MIN_VISIBLE = 0.25  # of every object
OVERLAPPING = 0.85  # the share of objects aimed at another; the rest land anywhere


@dataclass
class Layer:
    """A placed object. Both arrays cover the frame."""

    rgb: Rgb
    amodal: Mask
    cutout: Cutout


def background(photo: Photo, size: int, rng: np.random.Generator) -> Rgb:
    """Of a few random squares, the one with least of the photo's own objects, which go unlabelled."""
    height, width = photo.occupied.shape
    side = max(1, int(min(height, width) * rng.uniform(0.5, 0.9)))
    corners = rng.integers(0, (height - side + 1, width - side + 1), (4, 2))
    window = min(
        (np.s_[y : y + side, x : x + side] for y, x in corners), key=lambda at: photo.occupied[at].sum()
    )
    square = cv2.resize(photo.rgb[window], (size, size), interpolation=cv2.INTER_LINEAR)
    return _tinted(cv2.flip(square, 1) if rng.random() < 0.5 else square, rng)


def arrange(cutouts: list[Cutout], size: int, rng: np.random.Generator) -> list[Layer]:
    """Nearest first."""
    layers: list[Layer] = []
    wanted = rng.integers(OBJECTS[0], OBJECTS[1] + 1)
    for _ in range(10 * wanted):
        layer = _place(cutouts[rng.integers(len(cutouts))], layers, size, rng)
        depth = rng.integers(len(layers) + 1)
        trial = [*layers[:depth], layer, *layers[depth:]]
        pairs = zip(visible_masks(trial), trial, strict=True)
        if all(
            np.count_nonzero(visible) > MIN_VISIBLE * np.count_nonzero(each.amodal) for visible, each in pairs
        ):
            layers = trial
        if len(layers) == wanted:
            break
    return layers


def visible_masks(layers: list[Layer]) -> list[Mask]:
    masks, covered = [], np.zeros_like(layers[0].amodal)
    for layer in layers:
        masks.append(layer.amodal & ~covered)
        covered |= layer.amodal
    return masks


def flatten(backdrop: Rgb, layers: list[Layer]) -> Rgb:
    """The result depends on visible pixels alone: no layer's own outline or hidden part shows."""
    picture = backdrop.copy()
    owners = np.zeros(picture.shape[:2], np.uint8)
    for number, (layer, visible) in enumerate(zip(layers, visible_masks(layers), strict=True), 1):
        cv2.copyTo(layer.rgb, visible.view(np.uint8), picture)
        owners[visible] = number
    seams = cv2.morphologyEx(owners, cv2.MORPH_GRADIENT, None)  # a pixel on each side of every boundary
    return cv2.copyTo(cv2.GaussianBlur(picture, (3, 3), 0), seams, picture)


def _place(cutout: Cutout, others: list[Layer], size: int, rng: np.random.Generator) -> Layer:
    height, width = cutout.mask.shape
    area = max(1, int(np.count_nonzero(cutout.mask)))
    scale = min(size * rng.uniform(*EXTENT) / np.sqrt(area), 0.65 * size / max(height, width))
    stretch = np.exp(rng.uniform(-0.12, 0.12))
    # Shrunk by area first, since warping alone would alias.
    shape = max(1, round(width * scale * stretch)), max(1, round(height * scale / stretch))
    filter_ = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    rgba = np.dstack([_tinted(cutout.rgb, rng), cutout.mask * np.uint8(255)])
    rgba = cv2.resize(cv2.flip(rgba, 1) if rng.random() < 0.5 else rgba, shape, interpolation=filter_)

    centre = rng.uniform(0, size, 2)
    if others and rng.random() < OVERLAPPING:
        x, y, box_width, box_height = cv2.boundingRect(
            others[rng.integers(len(others))].amodal.view(np.uint8)
        )
        centre = (x, y) + rng.uniform(-0.1, 1.1, 2) * (box_width, box_height)
    middle = np.subtract(shape, 1) / 2
    matrix = cv2.getRotationMatrix2D(tuple(middle), rng.uniform(-MAX_TURN, MAX_TURN), 1)
    reach = np.minimum(np.abs(matrix[:, :2]) @ middle, size / 2)
    matrix[:, 2] += np.clip(centre, reach, size - reach) - middle  # the whole object stays in the frame
    placed = cv2.warpAffine(rgba, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)
    coverage = cv2.warpAffine(np.ascontiguousarray(rgba[..., 3]), matrix, (size, size))
    return Layer(cv2.cvtColor(placed, cv2.COLOR_RGBA2RGB), coverage > 127, cutout)


def _tinted(rgb: Rgb, rng: np.random.Generator) -> Rgb:
    return cv2.transform(rgb, np.diag(rng.uniform(0.8, 1.2) * rng.uniform(0.92, 1.08, 3)))
