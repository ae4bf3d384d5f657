"""AISFormer's training at `paper`, against the authors' code: from the annotation file and the image on."""

import json
import shutil

import numpy as np
import pytest
import torch
from detection_data import REFERENCE, SEED, authors_state
from PIL import Image
from reference import weights

from amodalbench.catalog import Source, load
from amodalbench.engine.fit import fit
from amodalbench.engine.schedule import learning_rate
from amodalbench.runs.resolve import resolve
from amodalbench.tasks.detection.foreign import load_whole, translate
from amodalbench.tasks.detection.samples import TrainingImages, cut_targets
from amodalbench_methods.aisformer import AISFormer

TARGETS = ("amodal", "visible", "occluder", "invisible")
AS_REFERENCE = {
    "detector.flip": 0,
    "detector.short_sides": [320],
    "detector.caffe": True,
    "detector.pretrained": "R-50.pkl",
    "model.dropout": 0,
    "train.steps": 2,
    "train.workers": 0,
}
STEP = json.loads((REFERENCE / "aisformer_step.json").read_text())
ARRAYS = np.load(REFERENCE / "aisformer_step.npz")


@pytest.fixture
def dataset(tmp_path):
    Image.fromarray(weights.detector_image(SEED)).save(tmp_path / "000001.png")
    return load(Source.parse(shutil.copy(REFERENCE / "aisformer_kins.json", tmp_path)))


def at_paper(**changes):
    return resolve(AISFormer, "detection", "paper", "kins", AS_REFERENCE | changes)


def draw(dataset, **changes):
    return TrainingImages(dataset, at_paper(**changes).settings.detector, TARGETS).draw(
        0, np.random.default_rng(0)
    )


def in_our_keys(numbers):
    """Rename the detector's entries. The head's keep the authors' names."""
    marked = numbers | {"backbone.bottom_up.": 0}  # by which Detectron2's keys are recognised
    return translate({key: torch.tensor(value) for key, value in marked.items()}).state


def test_boxes_and_targets_equal_the_authors(dataset):
    image = draw(dataset)
    np.testing.assert_allclose(image.boxes, ARRAYS["boxes"], atol=1e-4)
    assert image.labels.tolist() == ARRAYS["labels"].tolist()
    regions, objects = torch.tensor(ARRAYS["mask_rois"]), torch.tensor(ARRAYS["mask_objects"])
    for name, target in cut_targets(image, regions, objects, TARGETS, 28).items():
        np.testing.assert_array_equal(target, ARRAYS[name], name)


def test_polygons_are_mirrored_with_the_image(dataset):
    images = draw(dataset), draw(dataset, **{"detector.flip": 1})
    plain, mirrored = (cut_targets(each, each.boxes, torch.arange(6), TARGETS, 28) for each in images)
    for name in TARGETS:
        assert (plain[name].flip(2) == mirrored[name]).float().mean() > 0.97
    assert (plain["visible"] == mirrored["visible"]).float().mean() < 0.9


def test_rates_equal_the_authors():
    schedule = at_paper().settings.train
    ours = {step: learning_rate(schedule, int(step), 1) for step in STEP["learning_rates"]}
    assert ours == pytest.approx(STEP["learning_rates"])


@pytest.mark.slow
def test_a_fresh_detector_starts_as_the_authors_does():
    torch.manual_seed(0)
    own = at_paper().build(list(range(7))).detector.state_dict()
    theirs = {key: it.item() for key, it in in_our_keys(STEP["initial_std"]).items() if key in own}
    assert len(theirs) == 30
    assert {key: own[key].std().item() for key in theirs} == pytest.approx(theirs, rel=0.05)


@pytest.mark.slow
def test_two_steps_equal_the_authors(dataset, tmp_path, monkeypatch):
    # The reference takes the first anchors and regions in place of a random sample.
    monkeypatch.setattr(torch, "randperm", torch.arange)
    adapter = at_paper()
    model = adapter.build(dataset.category_ids)
    state = translate({key: torch.from_numpy(each) for key, each in authors_state().items()}).state
    load_whole(model.detector, model.head, state, "the reference")
    steps = []
    model.register_forward_hook(
        lambda _, batch, losses: steps.append({k: v.item() for k, v in losses.items()})
    )

    fit(model, *adapter.samples(model, dataset), tmp_path / "training", seed=0)

    assert steps == [pytest.approx(each, rel=1e-3) for each in STEP["losses"]]
    own = model.detector.state_dict()
    updates = {
        key: it.item() for key, it in in_our_keys(STEP["update_norms"]).items() if key in own and it > 1e-5
    }
    assert len(updates) > 50
    assert {key: (own[key] - state[key]).norm().item() for key in updates} == pytest.approx(updates, rel=1e-2)
