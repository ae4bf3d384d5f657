"""The `paper` tier of the completion tables, on small files in the official layouts."""

import json

import pytest
import torch
from official_layouts import write_official

from amodalbench.runs.plan import make_plan
from amodalbench.store.record import Store
from amodalbench.tables.spec import load_table

# One real step of the published model; only the batch, and the frames in a clip, are cut down.
ONE_STEP = ["train.steps=1", "train.batch_size=2", "crop.frames=2", "backbone.pretrained=null"]


@pytest.fixture
def official(tmp_path, monkeypatch, work):
    monkeypatch.setenv("AMODALBENCH_DATA", str(tmp_path / "data"))
    for name in ("movi-b", "movi-d", "kitti"):
        write_official(name, tmp_path / "data")


@pytest.mark.slow
def test_every_paper_config_builds_with_the_published_training(official):
    requests = [each for number in range(1, 7) for each in load_table(f"eoras-{number}").requests("paper")]
    trainings = {step.key: step for request in requests for step in make_plan(request).trainings}
    assert len(trainings) == 41
    for step in trainings.values():
        with torch.device("meta"):
            model = step.adapter.build([1])
        assert sum(parameter.numel() for parameter in model.parameters()) > 1e6
        train = step.adapter.settings.train
        if step.adapter.name in ("eoras", "bilstm", "aisformer"):
            kitti = step.data.name.startswith("kitti")
            schedule = (1e-4, 100, "epochs") if kitti else (1e-5, 50, "none")
            assert (train.lr, train.epochs, train.lr_decay) == schedule
            assert (train.optimizer, train.batch_size) == ("adamw", 4)
            assert (train.weight_decay, train.gamma, train.mixed_precision) == (5e-4, 0.95, False)
        if step.adapter.name == "eoras":
            assert step.adapter.settings.model["geometry"] == "released"


@pytest.mark.slow
@pytest.mark.parametrize("dataset", ["movi-b", "kitti"])
@pytest.mark.parametrize("method", ["convex", "pcnet", "aisformer", "savos-sup", "bilstm", "eoras"])
def test_a_real_step_on_the_official_layout(cli, official, method, dataset):
    words = [
        "run",
        method,
        dataset,
        "--tier",
        "paper",
        "--task",
        "completion",
        "--protocol",
        "eoras",
        "--json",
    ]
    unread = {"convex": "", "pcnet": "backbone", "savos-sup": "backbone"}.get(method)
    settings = [each for each in ONE_STEP if unread is None or not each.startswith(unread)]
    status, out, err = cli(*words, *(word for setting in settings for word in ("--set", setting)))
    assert status == 0, err
    assert 0 <= json.loads(out)["metrics"]["mIoU_full"] <= 100
    (record,) = Store(shipped=False).of_method(method)
    assert [stage.loss > 0 for stage in record.stages] == [True] * (method != "convex")
    if method == "savos-sup" and dataset == "kitti":
        assert record.inputs["flow"] == "true"
