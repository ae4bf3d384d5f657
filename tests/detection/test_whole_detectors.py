"""Whole detectors as outside plugins: the docs' Mask R-CNN, and one whose right answer is known."""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from detection_data import CATEGORIES, detector_of, ellipses
from PIL import Image

from amodalbench.errors import RunFailed
from amodalbench.masks import rle
from amodalbench.plugins import MethodInfo, Pretrained, WholeDetector
from amodalbench.plugins.registry import METHODS
from amodalbench.runs.resolve import resolve
from amodalbench.tasks.detection import samples
from amodalbench.tasks.detection.samples import full_targets
from amodalbench.testing import CHECKS, TASKS, conform

DOCS = Path(__file__).parents[2] / "docs" / "detection.md"
NAME = "tiny-mask-rcnn"
SMOKE = ("--tier", "smoke")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The docs' example, laid out as pip would leave it."""
    site = tmp_path_factory.mktemp("site")
    (site / "tiny_detector.py").write_text(re.search(r"```python\n(.*?)```", DOCS.read_text(), re.S)[1])
    (about := site / "tiny_detector-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: tiny-detector\nVersion: 1\n")
    (about / "entry_points.txt").write_text(f"[amodalbench.methods]\n{NAME} = tiny_detector:TinyMaskRCNN\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        yield site
    METHODS.module_dict.pop(NAME, None)
    sys.modules.pop("tiny_detector", None)


def record_of(work):
    return json.loads(max(work.glob("records/*.json"), key=lambda it: it.stat().st_mtime_ns).read_text())


@pytest.mark.slow
@pytest.mark.parametrize("check", CHECKS)
def test_torchvisions_mask_rcnn_conforms(installed, check):
    for task in TASKS:
        conform(NAME, check, task, installed / "conformance")


@pytest.mark.slow
def test_torchvisions_mask_rcnn_trains_is_scored_and_joins_a_table(installed, cli, work):
    status, _, error = cli("run", NAME, "tabletop", *SMOKE)
    assert status == 0, error
    record = record_of(work)
    assert record["stages"][0]["steps"] == 2 and record["scores"]["metrics"]["AP"] is not None
    (predictions,) = work.glob("predictions/*.json")
    assert any(rle.area(each["segmentation"]) for each in json.loads(predictions.read_text()))
    status, out, error = cli("table", "unified-detection", *SMOKE)
    assert status == 0 and re.search(r"Tiny Mask R-CNN.*\d\.\d", out), out + error
    status, _, error = cli(
        "run", "convex", "tabletop", "--task", "detection", *SMOKE, "--set", f"base.method={NAME}"
    )
    assert status == 0 and len(list(work.glob(f"training/{NAME}-*"))) == 2, error


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--task", "completion"), "can't do completion"),
        (("--set", "detector.rois=4"), "never reads detector.rois"),
    ],
)
def test_what_a_whole_detector_cannot_use_is_refused(installed, cli, words, message):
    status, _, error = cli("run", NAME, "tabletop", *SMOKE, *words)
    assert status == 2 and message in error


class Colours(WholeDetector):
    """Each colour channel is one object. Its labels run from blue to red, and its masks are half size."""

    classes = ("Blue", "green", "red")

    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.zeros(()))  # it finds nothing until its weights are loaded

    def load_pretrained(self):
        self.load_state_dict(torch.load(self.info.pretrained.source))

    def forward(self, image):
        masks = torch.nn.functional.avg_pool2d(image.flip(0), 2) * self.gain.clamp(0, 1)
        return {"scores": torch.tensor([0.7, 0.9, 0.8]), "labels": torch.arange(3), "amodal": masks}

    def loss(self, images, targets):
        return {"gain": (self.gain - 1.5) ** 2}


@pytest.fixture
def colours(tmp_path):
    torch.save({"gain": torch.ones(())}, tmp_path / "gain.pth")
    pretrained = Pretrained(source=tmp_path / "gain.pth", trained_on="paint")
    info = MethodInfo(
        name="colours",
        title="Colours",
        version=1,
        citation="-",
        inputs={"rgb"},
        pretrained=pretrained,
        trained=False,
    )
    METHODS.register_module("colours", module=(method := type("Colours", (Colours,), {"info": info})))
    yield method
    del METHODS.module_dict["colours"]


def painted(folder, left=4):
    """Three separate rectangles, one in each colour, on an image larger than the tier's cap."""
    folder.mkdir()
    rgb, objects = np.zeros((120, 200, 3), np.uint8), []
    for channel, id_ in enumerate(CATEGORIES):
        rgb[10 : 70 + 10 * channel, left + 60 * channel : left + 50 + 60 * channel, channel] = 255
        mask = rle.encode(rgb[..., channel] > 0)
        objects.append(
            {"id": id_, "image_id": 1, "category_id": id_, "segmentation": mask, "inmodal_seg": mask}
        )
    Image.fromarray(rgb).save(folder / "a.png")
    images = [{"id": 1, "file_name": "a.png", "height": 120, "width": 200}]
    categories = [{"id": id_, "name": name} for id_, name in CATEGORIES.items()]
    (folder / "set.json").write_text(
        json.dumps({"images": images, "annotations": objects, "categories": categories})
    )
    return folder / "set.json"


def test_a_pretrained_detector_is_scored_by_its_own_class_names(colours, cli, work, tmp_path):
    status, _, error = cli("run", "colours", painted(tmp_path / "test"), *SMOKE)
    assert status == 0, error
    assert record_of(work)["scores"]["metrics"]["AP75"] == pytest.approx(100)
    assert record_of(work)["trained_on"] == "paint" and not (work / "training").exists()


def test_predict_takes_a_pretrained_detector_and_keeps_the_best(colours, cli, tmp_path):
    photo = painted(tmp_path / "test").with_name("a.png")
    status, _, error = cli(
        "predict", "colours", photo, "--out", tmp_path / "out", "--set", "detector.max_detections=2"
    )
    assert status == 0, error
    found = json.loads((tmp_path / "out" / "predictions.json").read_text())
    assert [(each["category_id"], rle.box(each["segmentation"])[0]) for each in found] == [(2, 64), (3, 4)]


def test_a_tuned_detector_starts_from_its_weights_and_takes_the_training_sets_classes(
    colours, cli, work, tmp_path
):
    colours.info = replace(colours.info, trained=True)
    status, _, error = cli(
        "run", "colours", painted(tmp_path / "a"), "--train", painted(tmp_path / "b", 20), *SMOKE
    )
    assert status == 0, error
    # Only green is the middle label in both orders.
    assert record_of(work)["scores"]["metrics"]["AP75"] == pytest.approx(100 / 3)
    (weights,) = work.glob("training/*/weights.safetensors")
    assert cli("predict", weights, tmp_path / "a" / "a.png", "--out", tmp_path / "out")[0] == 0


def test_a_state_dict_from_elsewhere_needs_its_classes(colours, cli, work, tmp_path):
    words = ("run", "colours", painted(tmp_path / "test"), *SMOKE, "--weights", tmp_path / "gain.pth")
    status, _, error = cli(*words)
    assert status == 2 and "detector.classes" in error
    assert cli(*words, "--set", "detector.classes=[blue, green, red]")[0] == 0
    assert record_of(work)["scores"]["metrics"]["AP75"] == pytest.approx(100)


@pytest.mark.slow
@pytest.mark.parametrize("check", CHECKS)
def test_a_pretrained_detector_conforms_whatever_its_classes(colours, check, tmp_path):
    conform("colours", check, "detection", tmp_path)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"amodal": torch.full((1, 4, 4), -3.0)}, "`amodal` from 0 to 1"),
        ({"amodal": torch.ones(1, 1, 4, 4)}, r"`amodal` of shape \(N, h, w\)"),
        ({"visible": torch.ones(2, 4, 4)}, "`visible` of shape"),
        ({"scores": torch.tensor([torch.nan])}, "diverged"),
        ({"labels": torch.tensor([3])}, "`labels` from 0 to 2"),
        ({"labels": torch.tensor([-1])}, "`labels` from 0 to 2"),
        ({"labels": None}, "a dict with the tensors"),
    ],
)
def test_output_that_would_pass_for_a_poor_detector_stops_the_run(colours, fault, message):
    sound = {"scores": torch.ones(1), "labels": torch.tensor([2]), "amodal": torch.ones(1, 4, 4).bool()}
    model = resolve(colours, "detection", "smoke", "", {}).build([0, 1, 2])
    item = samples.as_test_image(np.zeros((9, 7, 3), np.uint8), 1, model.settings)
    colours.forward = lambda self, image: sound
    assert rle.area(model.predict(item)[0]["segmentation"]) == 63
    colours.forward = lambda self, image: sound | fault
    with pytest.raises(RunFailed, match=message):
        model.predict(item)


def test_a_pretrained_detector_must_name_its_classes(colours, tmp_path):
    colours.classes = ()
    with pytest.raises(AssertionError, match="name its `classes`"):
        conform("colours", "declaration", "detection", tmp_path)


@pytest.mark.parametrize(("side", "least"), [(64, 1), (100, 0.97), (41, 0.93)])
def test_targets_follow_the_image_as_it_is_resized_and_mirrored(tmp_path, side, least):
    settings = detector_of(short_sides=[side], max_long_side=500, flip=1)
    drawn = samples.TrainingImages(ellipses(tmp_path, (3, 0)), settings, ("visible", "invisible"))
    image, empty = (drawn.draw(index, np.random.default_rng(0)) for index in (0, 1))
    masks = full_targets(image, ("amodal", "visible", "invisible"))
    seen = image.pixels.permute(2, 0, 1) >= 128
    assert (masks["visible"] & seen).sum() / (masks["visible"] | seen).sum() >= least
    assert masks["invisible"].any() and torch.equal(masks["invisible"] | masks["visible"], masks["amodal"])
    assert full_targets(empty, ["amodal"])["amodal"].shape == (0, *seen.shape[1:])
