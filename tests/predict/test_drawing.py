import numpy as np
import pytest

from amodalbench.report.drawing import Shape, overlay

RED = 200, 0, 0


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
