import dataclasses
import json
import re
from pathlib import Path

import numpy as np
import pytest

import amodalbench
from amodalbench.plugins.registry import get_method

CONVEX = ("convex", "orbit-simple")


def test_the_pages_examples_run(work):
    page = (Path(__file__).parents[1] / "docs/python.md").read_text("utf-8")
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = {}
    for example in examples:
        exec(example, names)
    assert names["scores"].metrics["mIoU_occ"] in set(names["own"].mIoU_occ)


def test_a_table_has_the_jsons_columns_and_values(cli, work):
    cells = json.loads(cli("table", "eoras-2", "--format", "json")[1])
    frame = amodalbench.table("eoras-2")
    assert list(frame) == list(cells[0])
    assert list(frame.measured) == [cell["measured"] for cell in cells]
    assert set(frame.dataset) == {"orbit-simple", "orbit-complex"} and frame.generated.all()


def test_a_stale_record_is_named_as_such(work, monkeypatch):
    amodalbench.run(*CONVEX, tier="smoke", seed=np.int64(0))
    assert list(amodalbench.records(shipped=False).stale) == [""]
    convex = get_method("convex")
    monkeypatch.setattr(convex, "info", dataclasses.replace(convex.info, version=99))
    assert "99" in amodalbench.records(shipped=False).stale[0]
    with pytest.warns(UserWarning, match="Convex on orbit-simple is stale"):
        assert amodalbench.table("demo", tier="smoke", rows="convex").measured.isna().all()


@pytest.mark.parametrize("wrong", [{"tier": "tiny"}, {"seed": -1}, {"task": "both"}, {"set": {"model.x": 1}}])
def test_a_wrong_argument_is_bad_input(work, wrong):
    with pytest.raises(amodalbench.BadInput):
        amodalbench.run(*CONVEX, **{"tier": "smoke", **wrong})


def test_a_rule_is_run_and_not_retrained(work):
    assert amodalbench.run(*CONVEX, tier="smoke").status == "run"
    shipped = amodalbench.records(own=False)
    assert set(shipped[(shipped.method == "vm") & (shipped.task == "completion")].status) == {"run"}
