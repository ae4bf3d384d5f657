import dataclasses
import io
from copy import deepcopy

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


def test_only_times_from_one_machine_here_are_drawn(work):
    lines = shipped("demo").lines

    def drawn(seconds, hardware="One CPU"):
        lines[-1].records = [replace(lines[-1].records[0], predict_seconds=seconds, hardware=hardware)]
        return charts(lines, "", "svg")

    assert b"Seconds to predict" not in drawn(1.0)
    for line in lines[:-1]:
        line.first.shipped, line.records = False, [replace(line.records[0], hardware="One CPU")]
    assert b"Seconds to predict" in drawn(1.0) == drawn(3.0)
    lines[-1].first.shipped = False
    assert drawn(1.0) != drawn(3.0)
    assert drawn(1.0, "A GPU") == drawn(3.0, "A GPU")


def test_levels_that_an_earlier_release_spelled_otherwise_share_their_panels(work):
    lines = shipped("demo").lines
    before = charts(lines, "", "svg")
    worst = min(lines, key=lambda line: line.main.measured)
    worst.records = deepcopy(worst.records)
    for level in worst.records[0].scores.breakdown["occlusion"]:
        level.name = level.name.replace("-", "–")
    assert charts(lines, "", "svg") == before


@pytest.mark.slow
def test_the_report_of_every_shipped_table_is_written(cli, work):
    assert cli("report")[0] == 0
    page = (work / "report.html").read_text("utf-8")
    assert all(f"<code>{name}</code>" in page for name in ("real-video", "aisformer-depth", "eoras-6"))
