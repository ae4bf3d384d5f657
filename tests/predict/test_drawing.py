import io
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from amodalbench.masks.patch import Patch
from amodalbench.predict.mask_png import mask_png
from amodalbench.report.drawing import Shape, overlay

RED = 200, 0, 0


@pytest.mark.parametrize("size", [(1, 1), (3, 70), (300, 401)])
def test_a_mask_file_reads_back_in_other_libraries(size):
    rng = np.random.default_rng(0)
    masks = [np.zeros(size, bool), np.ones(size, bool)]
    for _ in range(10):
        (y0, y1), (x0, x1) = (np.sort(rng.integers(side + 1, size=2)) for side in size)
        masks.append(np.zeros(size, bool))
        masks[-1][y0:y1, x0:x1] = rng.random((y1 - y0, x1 - x0)) < 0.7
    for mask in masks:
        content = mask_png(Patch.of(mask))
        assert np.array_equal(Image.open(io.BytesIO(content)), mask * 255)
        assert np.array_equal(cv2.imdecode(np.frombuffer(content, np.uint8), -1), mask * 255)
        stream = content[content.index(b"IDAT") + 4 : -16]  # zlib itself checks the checksum
        assert len(zlib.decompress(stream)) == mask.size + len(mask)


@pytest.mark.parametrize("zoom", [1, 2])
def test_the_visible_part_is_tinted_and_the_hidden_part_striped(zoom):
    amodal, visible = np.zeros((2, 60, 90), bool)
    amodal[10:50, 10:80], visible[10:50, 10:40] = True, True
    shapes = [Shape(amodal, visible, RED), Shape(amodal & False, visible & False, RED, "empty")]
    drawn = overlay(np.full((60, 90, 3), 100, np.uint8), shapes, 90 * zoom)

    def colours(y0, y1, x0, x1):
        return set(map(tuple, drawn[y0 * zoom : y1 * zoom, x0 * zoom : x1 * zoom].reshape(-1, 3).tolist()))

    assert colours(12, 48, 12, 38) == {(130, 70, 70)}
    assert colours(12, 48, 42, 78) == {RED, (100, 100, 100)}
    assert colours(0, 9, 0, 90) == {(100, 100, 100)}
