"""The detector around a mask head: the contract that heads rely on, and the empty cases."""

import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
from detection_data import CATEGORIES, detector_of, ellipses
from torch import nn

from amodalbench.masks import rle
from amodalbench.plugins import MaskHead
from amodalbench.tasks.detection import samples
from amodalbench.tasks.detection.model import DetectionModel, ScoredBoxes
from amodalbench_methods.aisformer import AISFormer
from amodalbench_methods.mask_rcnn import MaskRCNN


class Probe(MaskHead):
    """Fills its box, and calls the left half visible."""

    targets = ("amodal", "visible")

    def __init__(self):
        super().__init__()
        self.gain, self.regions = nn.Parameter(torch.tensor(9.0)), []

    def forward(self, features, labels):
        self.regions.append(len(features))
        amodal = self.gain.expand(len(features), 16, 16) + 0 * features.sum()
        return {"amodal": amodal, "visible": amodal * torch.tensor([1] * 8 + [-1] * 8)}


def build(head, **settings):
    torch.manual_seed(0)
    return DetectionModel(head, detector_of(**settings), list(CATEGORIES))


def losses_of(model, dataset):
    images = samples.TrainingImages(dataset, model.settings, model.head.targets)
    rng = np.random.default_rng(0)
    return model(images.collate([images.draw(index, rng) for index in range(len(images))]))


def item_of(model, dataset):
    return samples.TestImages(dataset, model.eval().settings)[0]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return ellipses(tmp_path_factory.mktemp("ellipses"), [3, 0, 2])


@pytest.mark.parametrize("backbone", ["resnet-small", "resnet-small-deep", "regnet-small"])
def test_a_step_on_images_of_several_sizes_reaches_every_parameter(dataset, backbone, capsys):
    model = build(Probe(), backbone=backbone, short_sides=[40, 64, 70])
    model.load_pretrained()
    losses = losses_of(model, dataset)
    assert set(losses) == {"rpn_class", "rpn_box", "class", "box", "mask_amodal", "mask_visible"}
    sum(losses.values()).backward()
    assert all(each.grad is not None and each.grad.isfinite().all() for each in model.parameters())
    assert not capsys.readouterr().out


def test_proposals_stay_in_single_precision_under_autocast():
    model = build(Probe())
    with torch.autocast("cpu", torch.bfloat16):
        scores, deltas = model.detector.rpn_head([torch.ones(1, 16, 4, 4)])
    assert scores[0].dtype == deltas[0].dtype == torch.float32


@pytest.mark.parametrize(("conventions", "objects"), [("detectron2", [2, 2]), ("mmdet", [2, 1])])
def test_an_anchor_that_two_objects_share_goes_by_the_conventions(conventions, objects):
    assigner = build(Probe(), conventions=conventions).detector.rpn_head.assigner
    overlaps = torch.tensor([[0.1, 0.4], [0.9, 0.5]])  # the second anchor is the first object's best
    assert assigner.assign_wrt_overlaps(overlaps, torch.zeros(2).long()).gt_inds.tolist() == objects


def test_the_seed_alone_decides_the_losses(dataset):
    first, second = (losses_of(build(Probe()), dataset) for _ in range(2))
    assert first == second


def test_building_leaves_the_heads_weights_alone():
    head = MaskRCNN(16, 3, width=8)
    before = {key: value.clone() for key, value in head.state_dict().items()}
    torch.testing.assert_close(dict(build(head).head.state_dict()), before, rtol=0, atol=0)


def test_mask_rois_caps_each_images_regions(dataset):
    model = build(Probe(), mask_rois=1)
    losses_of(model, dataset)
    assert model.head.regions == [2]


@pytest.mark.parametrize("proposals", [True, False])
def test_a_batch_without_objects_trains_only_the_background(dataset, proposals):
    model = build(Probe())
    if not proposals:
        nn.init.constant_(model.detector.rpn_head.rpn_reg.bias, -1e3)  # every one is clipped away
    images = samples.TrainingImages(dataset, model.settings, Probe.targets)
    losses = model([images.draw(1, np.random.default_rng(0))])
    assert {name for name, loss in losses.items() if loss != 0} == {"rpn_class", *["class"] * proposals}
    sum(losses.values()).backward()
    assert model.head.gain.grad == 0
    assert bool(model.predict(item_of(model, dataset))) == proposals


def test_no_detections(dataset):
    model = build(AISFormer(16, 8, dim=8, hidden=8), min_score=1)
    item = item_of(model, dataset)
    assert model.predict(item) == []
    assert list(model.attention(item)) == []


def test_results_are_in_the_original_frame(dataset, monkeypatch):
    model = build(Probe(), test_short_side=32)
    found = ScoredBoxes(torch.tensor([[4.0, 6, 24, 16]]), torch.tensor([1]), torch.tensor([0.75]))
    monkeypatch.setattr(model.detector.roi_head, "detect", lambda *_: found)
    (result,) = msgspec.json.decode(msgspec.json.encode(model.predict(item_of(model, dataset))))
    assert (result["image_id"], result["category_id"], result["score"]) == (100, 7, 0.75)
    assert result["segmentation"]["size"] == [64, 96]
    assert rle.box(result["segmentation"]) == (8, 12, 48, 32)
    assert rle.box(result["visible_segmentation"]) == (8, 12, 28, 32)


@pytest.mark.parametrize("labels", ["amodal", "visible"])
def test_a_head_with_one_mask_gives_a_visible_one_only_when_modal(dataset, labels):
    model = build(MaskRCNN(16, 3, width=8), labels=labels)
    result = model.predict(item_of(model, dataset))[0]
    assert result.get("visible_segmentation") == (result["segmentation"] if labels == "visible" else None)


def test_rescoring_comes_before_selection_and_in_bounded_chunks(dataset, monkeypatch):
    class PrefersGreen(Probe):
        def rescore(self, features, labels, scores):
            self.regions.append(len(features))
            return torch.where(labels == 1, 0.5, scores / 100)

    monkeypatch.setattr("amodalbench.tasks.detection.model.REGIONS_AT_ONCE", 2)
    model = build(PrefersGreen(), max_detections=1)
    results = model.predict(item_of(model, dataset))
    assert [(each["category_id"], each["score"]) for each in results] == [(7, 0.5)]
    assert max(model.head.regions) == 2 < sum(model.head.regions)


def test_a_box_tower_replaces_the_fully_connected_layers(dataset):
    head = Probe()
    head.box_tower = nn.Sequential(nn.Flatten(), nn.Linear(16 * 4 * 4, 5))
    head.box_tower.out_features = 5
    model = build(head)
    losses_of(model, dataset)["class"].backward()
    assert head.box_tower[1].weight.grad.any()
    assert not any("shared_fcs" in key for key in model.state_dict())


def test_attention_covers_the_detections(dataset):
    model = build(AISFormer(16, 8, dim=8, hidden=8))
    item = item_of(model, dataset)
    attention, results = list(model.attention(item)), model.predict(item)
    assert results
    for (box, maps), result in zip(attention, results, strict=True):
        assert maps["amodal"].shape == (16, 16)
        if rle.area(result["segmentation"]):
            corners = torch.tensor(rle.box(result["segmentation"]))
            assert (corners[:2] > box[:2] - 1).all() and (corners[2:] < box[2:] + 1).all()


def test_autocast_leaves_boxes_in_full_precision(dataset):
    model = build(AISFormer(16, 8, dim=8, hidden=8))
    with torch.autocast("cpu", torch.bfloat16):
        total = sum(losses_of(model, dataset).values())
        assert next(model.attention(item_of(model, dataset)))[0].dtype == torch.float32
    total.backward()
    assert total.isfinite()


TWO_RANKS = """
import sys
from pathlib import Path
import torch
from detection_data import CATEGORIES, detector_of, ellipses
from amodalbench.engine import fit as training, processes
from amodalbench.tasks.detection.model import DetectionModel
from amodalbench.tasks.detection.samples import TrainingImages
from amodalbench.settings import Schedule
from amodalbench_methods.aisformer import AISFormer

processes.start()
folder = Path(sys.argv[1]) / str(torch.distributed.get_rank())
model = DetectionModel(AISFormer(16, 8, dim=8, hidden=8), detector_of(), list(CATEGORIES))
images = TrainingImages(ellipses(folder, [3, 0]), model.settings, model.head.targets)
start = {key: value.detach().clone() for key, value in model.named_parameters()}
training.fit(model, images, Schedule(steps=3, batch_size=2), folder, seed=0)
torch.save([start, {key: value.detach() for key, value in model.named_parameters()}], folder / "weights.pt")
"""


@pytest.mark.slow
def test_two_ranks_stay_equal_when_one_has_no_objects(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    (tmp_path / "train.py").write_text(TWO_RANKS)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    subprocess.run(
        [*torchrun, "--nproc-per-node=2", tmp_path / "train.py", tmp_path], check=True, timeout=600
    )
    (start, first), (_, second) = (torch.load(tmp_path / rank / "weights.pt") for rank in "01")
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert any(not torch.equal(start[key], first[key]) for key in first if "mask_head" in key)
