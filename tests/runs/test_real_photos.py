"""Five COCOA photos, labelled by Zhu et al."""

import json

import numpy as np
import pytest

from amodalbench import catalog
from amodalbench.masks import rle
from amodalbench.masks.patch import crop_mask, doubled, paste
from amodalbench.runs.plan import make_plan
from amodalbench.store.record import Store


@pytest.fixture
def photos(real):
    return real / "cocoa/COCO_amodal_val2014.excerpt.json", "--images", real / "cocoa/val2014"


def metrics(cli, *words):
    status, out, err = cli("run", *words, "--json")
    assert status == 0, err
    return json.loads(out)["metrics"]


def test_the_baselines_give_the_known_answers(cli, photos):
    assert metrics(cli, "vm", *photos) == {"mIoU_full": pytest.approx(85.758, abs=1e-3), "mIoU_occ": 0}
    assert metrics(cli, "convex", *photos) == pytest.approx({"mIoU_full": 83.04, "mIoU_occ": 38.90}, abs=0.5)
    confined = metrics(cli, "convex", *photos, "--set", "model.confine=true")
    assert confined == pytest.approx({"mIoU_full": 90.5, "mIoU_occ": 45.1}, abs=0.06)


def test_weights_trained_on_generated_scenes_can_be_scored(cli, photos, work):
    metrics(cli, "eoras", *photos, "--train", "orbit-simple", "--tier", "smoke")
    (record,) = Store(shipped=False).of_method("eoras")
    assert record.inputs["intrinsics"] == "default"
    assert not record.trained_on_test
    assert len(json.loads(make_plan(record.request).prediction.path.read_text())) == 48


def ceiling(dataset, mask_size):
    """mIoU_full of the true masks, cropped and pasted back."""
    ious = []
    for instance in dataset.instances:
        truth = rle.decode(instance.amodal)
        window = doubled(rle.box(instance.visible), *truth.shape)
        pasted = paste(
            crop_mask(truth, window, (mask_size, mask_size)).astype(np.float32), window, *truth.shape
        )
        ious.append((pasted & truth).sum() / (pasted | truth).sum())
    return 100 * np.mean(ious)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["aisformer", "eoras"])
def test_the_mini_networks_can_overfit_them(cli, photos, work, method):
    settings = ["--set", "train.steps=600", "--set", "crop.augment=false"]
    reached = metrics(cli, method, *photos, "--train", photos[0], "--task", "completion", *settings)[
        "mIoU_full"
    ]
    (record,) = Store(shipped=False).of_method(method)
    most = ceiling(catalog.load(catalog.Source(str(photos[0]))), record.settings["crop"]["mask_size"])
    print(f"{method}: {reached:.2f} of {most:.2f}")
    assert record.trained_on_test
    assert reached > most - 5
