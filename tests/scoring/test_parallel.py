import json
import os
import sys

import pytest
from scoring_files import REFERENCE, write

import amodalbench
from amodalbench.masks import parallel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.fixture
def three_cores(monkeypatch):
    def switch_on():
        monkeypatch.setattr(parallel, "FEWEST_MASKS", 10)
        monkeypatch.setattr(parallel.threading, "active_count", lambda: 1)  # tqdm leaves an idle thread
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2})
        monkeypatch.setattr("amodalbench.scoring.diagnosis._BATCH", 20_000)

    return switch_on


def test_slices_come_back_in_order_from_several_processes(three_cores):
    three_cores()
    parts = parallel.in_parallel(lambda part: (os.getpid(), list(range(100))[part]), 100)
    assert [item for _, items in parts for item in items] == list(range(100))
    assert len({process for process, _ in parts}) == 3


def test_the_work_of_a_child_that_dies_is_done_again(three_cores):
    three_cores()
    parent = os.getpid()
    starts = parallel.in_parallel(lambda part: part.start if os.getpid() == parent else os._exit(1), 90)
    assert starts == [0, 30, 60]


@pytest.mark.parametrize("name", ["detections", "completions"])
def test_several_cores_give_the_same_scores(name, three_cores):
    files = REFERENCE / "truth.json", REFERENCE / f"{name}.json"
    alone = amodalbench.evaluate(*files, breakdown=True, diagnosis=True)
    three_cores()
    assert amodalbench.evaluate(*files, breakdown=True, diagnosis=True) == alone


def test_a_bad_record_in_a_childs_share_is_named(three_cores, tmp_path):
    three_cores()
    truth = json.loads((REFERENCE / "truth.json").read_text())
    truth["annotations"][600]["category_id"] = 99
    with pytest.raises(amodalbench.BadInput, match=r"annotations\[600\].*99 is not in `categories`"):
        amodalbench.evaluate(write(tmp_path / "truth.json", truth), [])
