"""Small masks for the tests of `predict` and `load`."""

import re

import numpy as np
from PIL import Image

SIZE = 40, 56


def split_bar(shift=0):
    """Object 1: a bar that a pole cuts in two. Its convex hull is `whole_bar`."""
    mask = whole_bar(shift)
    mask[:, 20:26] = False
    return mask


def whole_bar(shift=0):
    mask = np.zeros(SIZE, bool)
    mask[10:20, 8 + shift : 40 + shift] = True
    return mask


def read_mask(path):
    pixels = np.asarray(Image.open(path))
    assert set(np.unique(pixels)) <= {0, 255}
    return pixels > 0


def paletted(numbers, palette):
    image = Image.fromarray(numbers.astype(np.uint8))
    image.putpalette(palette)
    return image


def trained(cli, *words):
    status, _, err = cli("run", *words, "--tier", "smoke")
    assert status == 0, err
    return re.search("^weights: (.+)$", err, re.MULTILINE)[1]
