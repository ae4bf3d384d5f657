"""A patch gives what the same work on the full frame gives."""

import cv2
import numpy as np
import pytest
from scipy import ndimage

from amodalbench.masks import rle
from amodalbench.masks.patch import crop_mask, paste
from amodalbench.plugins import Patch, crop_frames


def random_mask(rng, height, width):
    """Noise in a box that often reaches an edge, so that runs go on from column to column."""
    mask = np.zeros((height, width), bool)
    (y0, y1), (x0, x1) = (
        np.sort(rng.integers(-side // 2, 3 * side // 2, 2).clip(0, side)) for side in mask.shape
    )
    mask[y0:y1, x0:x1] = rng.random((y1 - y0, x1 - x0)) < rng.choice([0.01, 0.5, 1])
    return mask


@pytest.mark.parametrize(("height", "width"), [(1, 1), (20, 30), (300, 260), (1, 70_000)])
def test_patches_equal_full_frames(height, width):
    rng = np.random.default_rng(0)
    for _ in range(40):
        mask, other = random_mask(rng, height, width), random_mask(rng, height, width)
        x, y = rng.integers(-40, width + 20), rng.integers(-40, height + 20)
        window = (x, y, x + rng.integers(1, 90), y + rng.integers(1, 90))
        for patch in (Patch.of(mask), Patch.from_rle(rle.encode(mask))):
            assert patch.box == rle.box(rle.encode(mask))
            assert np.array_equal(patch, mask) and patch.rle() == rle.encode(mask)
            assert np.array_equal(patch.crop(window, (16, 24)), crop_mask(mask, window, (16, 24)))
            assert np.array_equal(patch.mirrored(), mask[:, ::-1])
            assert (patch | Patch.of(other)).rle() == rle.encode(mask | other)
        probabilities = rng.random((7, 9), np.float32)
        pasted = Patch.pasted(probabilities, window, height, width, 0.4)
        assert pasted.rle() == rle.encode(paste(probabilities, window, height, width, 0.4))


@pytest.mark.parametrize("window", [(10, 5, 290, 115), (0, 0, 200, 20), (5, 5, 25, 25), (9, 9, 10, 11)])
def test_antialiasing_is_scikit_images_recipe(window):
    frame = cv2.blur(np.random.default_rng(0).integers(0, 256, (120, 300, 3), np.uint8), (2, 2))
    x0, y0, x1, y1 = window
    factors = np.array([y1 - y0, x1 - x0, 32]) / 32
    blurred = ndimage.gaussian_filter(
        frame[y0:y1, x0:x1].astype(float), np.maximum(0, (factors - 1) / 2), mode="mirror"
    )
    expected = ndimage.zoom(blurred, 1 / factors, order=1, mode="mirror", grid_mode=True)
    (crop,) = crop_frames([frame], [window], (32, 32), antialias=True)
    np.testing.assert_allclose(crop.transpose(1, 2, 0), expected, atol=0.01)
