"""The `paper` configs: the published schedules, and real steps on files in the official layouts."""

import json
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import pytest
import torch
from detection_data import CATEGORIES, detector_of, ellipses
from mask_heads import HEADS
from official_layouts import write_official

from amodalbench.plugins.registry import get_method
from amodalbench.runs.resolve import resolve
from amodalbench.tasks.detection import samples
from amodalbench.tasks.detection.model import DetectionModel
from amodalbench_methods.mask_rcnn import MaskRCNN

CLASSES = {"kins": 7, "d2sa": 60, "cocoa-cls": 80}
# Batch size, rate, steps and milestones: AISFormer's, then the rows whose own authors ran another.
SCHEDULES = {
    "kins": (1, 0.0025, 48_000, (30_000, 40_000)),
    "d2sa": (2, 0.005, 70_000, (40_000, 60_000)),
    "cocoa-cls": (2, 0.0005, 10_000, (5_000, 8_000)),
    ("asn", "kins"): (8, 0.02, 24_000, (20_000, 22_000)),
    ("orcnn", "kins"): (1, 0.0025, 48_000, (40_000, 44_000)),
    ("mask-rcnn", "d2sa"): (3, 0.01, 70_000, (40_000, 60_000)),
    ("mask-rcnn", "cocoa-cls"): (2, 0.0005, 10_000, (8_000,)),
    ("vrsp-net", "cocoa-cls"): (2, 0.0005, 10_000, (8_000,)),
}
SHRUNK = {
    "detector.backbone": "resnet-small",
    "detector.start_from": "backbone",
    "detector.pretrained": None,
    "detector.channels": 16,
    "detector.box_width": 16,
    "detector.short_sides": [72, 80],
    "detector.test_short_side": 72,
    "detector.rois": 8,
    "detector.test_proposals": [4, 2],
    "detector.min_score": 0,
    "detector.max_detections": 3,
    "train.steps": 1,
    "prior.steps": 1,
    "prior.batch_size": 4,
}


def recipe_of(name, dataset, tier="paper"):
    method = entry_points(group="amodalbench.methods")[name].load()
    return resolve(method, "detection", tier, dataset, {})


@pytest.mark.parametrize("dataset", CLASSES)
@pytest.mark.parametrize("name", HEADS)
def test_paper_configs_build_with_the_published_schedule(name, dataset):
    recipe = recipe_of(name, dataset)
    train, detector = recipe.settings.train, recipe.settings.detector
    published = SCHEDULES.get((name, dataset), SCHEDULES[dataset])
    assert (train.batch_size, train.lr, train.steps, train.milestones) == published
    assert (train.optimizer, train.momentum, train.weight_decay) == ("sgd", 0.9, 1e-4)
    assert (train.lr_decay, train.gamma, train.warmup_steps, train.epochs) == ("milestones", 0.1, 1000, None)
    sizes = ((800,), 3000) if dataset == "kins" else (tuple(range(640, 801, 32)), 1333)
    assert (detector.short_sides, detector.max_long_side) == sizes
    assert detector.start_from == ("detector" if dataset == "cocoa-cls" else "backbone")
    with torch.device("meta"):
        model = recipe.build(list(range(CLASSES[dataset])))
    assert model.detector.roi_head.bbox_head.fc_cls.out_features == CLASSES[dataset] + 1
    assert model.detector.rpn_head.prior_generator.base_anchors[-1][1].tolist() == [-256, -256, 256, 256]


@pytest.fixture(scope="module")
def official(tmp_path_factory):
    root = tmp_path_factory.mktemp("official")
    for name in CLASSES:
        write_official(name, root)
    return root


@pytest.mark.slow
@pytest.mark.parametrize("dataset", CLASSES)
@pytest.mark.parametrize("name", HEADS)
def test_each_head_trains_and_predicts_on_the_official_layouts(
    cli, work, official, monkeypatch, name, dataset
):
    monkeypatch.setenv("AMODALBENCH_DATA", str(official))
    # Only sizes shrink: options that the paper's config sets, such as loss weights, stay.
    paper, smoke = (recipe_of(name, dataset, tier) for tier in ("paper", "smoke"))
    defaults = recipe_of(name, "a set with no options of its own").settings.model
    sizes = {f"model.{key}": value for key, value in smoke.settings.model.items() if value != defaults[key]}
    read = {
        key: value for key, value in SHRUNK.items() if key.partition(".")[0] not in paper.unused_settings()
    }
    changes = [f"--set={key}={json.dumps(value)}" for key, value in (read | sizes).items()]
    status, out, err = cli("run", name, dataset, "--tier", "paper", "--json", *changes)
    assert status == 0, err
    assert 0 <= json.loads(out)["metrics"]["AP"] <= 100
    (path,) = (work / "records").rglob("*.json")
    record = json.loads(path.read_bytes())
    assert record["settings"]["train"]["lr"] == paper.settings.train.lr
    assert record["stages"][-1]["steps"] == 1 and record["stages"][-1]["loss"] > 0
    assert record["scores"]["counts"]["detections"] > 0


def test_cocoa_cls_asks_for_its_coco_detector(cli, work, official, monkeypatch):
    monkeypatch.setenv("AMODALBENCH_DATA", str(official))
    status, _, err = cli(
        "run", "aisformer", "cocoa-cls", "--tier=paper", "--set=detector.backbone=resnet-small"
    )
    assert status == 2 and "coco-detector.pth: no such weights file" in err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backbone", "millions"), [("resnet50", 23.5), ("resnet101", 42.5), ("regnet", 20.8)]
)
def test_the_full_backbones_train_and_predict(tmp_path, backbone, millions):
    settings, dataset = detector_of(backbone=backbone, pretrained=None), ellipses(tmp_path)
    model = DetectionModel(MaskRCNN(16, 3, width=8), settings, list(CATEGORIES))
    assert round(sum(each.numel() for each in model.detector.backbone.parameters()) / 1e6, 1) == millions
    image = samples.TrainingImages(dataset, settings, ("amodal",)).draw(0, np.random.default_rng(0))
    sum(model([image]).values()).backward()
    assert model.detector.backbone.conv1.weight.grad.any()
    assert model.eval().predict(samples.TestImages(dataset, settings)[0])


def relative_sizes(tier, classes):
    sizes = {}
    for method in map(get_method, HEADS):
        with torch.device("meta"):
            head = resolve(method, "detection", tier, "kins", {}).build_method(classes)
        sizes[method.info.title] = sum(each.numel() for each in head.parameters())
    return {title: size / sizes["Mask R-CNN"] for title, size in sizes.items()}


def test_mini_heads_keep_the_published_proportions_that_the_docs_state():
    page = (Path(__file__).parents[2] / "docs" / "methods" / "mask-heads.md").read_text()
    section = page.partition("## Sizes")[2].partition("\n## ")[0]
    rows = [line.split("|") for line in section.splitlines() if line.startswith("| ")][1:]
    stated = {row[1].strip(): [float(cell.split()[0]) for cell in row[2:4]] for row in rows}
    paper, mini = relative_sizes("paper", 7), relative_sizes("mini", 5)
    assert mini == pytest.approx(paper, rel=0.1)
    assert stated == {title: [round(paper[title], 1), round(mini[title], 1)] for title in paper}
