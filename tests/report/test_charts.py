import dataclasses
import io

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from amodalbench.report.figures import charts
from amodalbench.store.record import Store
from amodalbench.tables.cells import fill
from amodalbench.tables.spec import Row, load_table


def shipped(name):
    return fill(load_table(name), "mini", Store())


@pytest.mark.parametrize(("rows", "narrow"), [(1, False), (22, False), (8, True)])
def test_long_names_are_not_cut_off(work, rows, narrow):
    line = shipped("demo").lines[-1]
    names = [f"{at} " + "temporal+bidirectional+BEV, " * 3 for at in range(rows)]
    lines = [
        dataclasses.replace(
            line, row=Row(name=name), cells=[replace(cell, label=name) for cell in line.cells]
        )
        for name in names
    ]
    picture = charts(lines, "A long path/" * 20, "png", narrow)
    pixels = np.array(Image.open(io.BytesIO(picture)).convert("L"))
    assert pixels[[0, -1]].min() == pixels[:, [0, -1]].min() == 255


def test_times_from_this_machine_are_not_drawn_beside_shipped_ones(work):
    lines = shipped("demo").lines
    for line in lines:
        line.records = [replace(it, hardware="One CPU", predict_seconds=2.0) for it in line.records]

    def drawn(seconds):
        lines[-1].records = [replace(it, predict_seconds=seconds) for it in lines[-1].records]
        return charts(lines, "", "svg")

    assert drawn(1.0) != drawn(3.0)
    lines[-1].first.shipped = False
    assert drawn(1.0) == drawn(3.0)
    assert b"Rows timed elsewhere have no time" in drawn(1.0)
