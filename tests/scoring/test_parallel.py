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
        monkeypatch.setattr(parallel, "FEWEST_BYTES", 1000)
        monkeypatch.setattr(parallel, "BATCH_BYTES", 1000)
        monkeypatch.setattr(parallel.threading, "active_count", lambda: 1)  # tqdm leaves an idle thread
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2})

    return switch_on


def test_slices_come_back_in_order_from_several_processes(three_cores):
    three_cores()
    parts = parallel.in_batches(lambda part: (os.getpid(), list(range(100))[part]), [300] * 100)
    assert [item for _, items in parts for item in items] == list(range(100))
    assert len({process for process, _ in parts}) == 3


def test_the_work_of_a_child_that_dies_is_done_again(three_cores):
    three_cores()
    parent = os.getpid()

    def work(part):
        return part.start if os.getpid() == parent or part.start < 4 else os._exit(1)

    assert parallel.in_batches(work, [1000] * 9) == list(range(9))


@pytest.mark.parametrize("name", ["detections", "completions"])
def test_several_cores_give_the_same_scores(name, three_cores):
    files = REFERENCE / "truth.json", REFERENCE / f"{name}.json"
    alone = amodalbench.evaluate(*files, breakdown=True, diagnosis=True)
    three_cores()
    assert amodalbench.evaluate(*files, breakdown=True, diagnosis=True) == alone


@pytest.mark.parametrize("name", ["detections", "completions"])
def test_a_corrupt_mask_in_any_share_is_named(name, three_cores):
    three_cores()
    for at in (200, 210, 220):
        records = json.loads((REFERENCE / f"{name}.json").read_text())
        records[at]["segmentation"]["counts"] += "5"
        with pytest.raises(amodalbench.BadInput, match=rf"record \[{at}\], segmentation.*corrupt"):
            amodalbench.evaluate(REFERENCE / "truth.json", records)


def test_a_bad_record_in_a_childs_share_is_named(three_cores, tmp_path):
    three_cores()
    truth = json.loads((REFERENCE / "truth.json").read_text())
    truth["annotations"][600]["category_id"] = 99
    with pytest.raises(amodalbench.BadInput, match=r"annotations\[600\].*99 is not in `categories`"):
        amodalbench.evaluate(write(tmp_path / "truth.json", truth), [])
