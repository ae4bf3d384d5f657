"""Finding objects, with stand-ins for the detector and SAM that tell things apart by their grey level."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from predict_files import SIZE, read_mask, split_bar, whole_bar

import amodalbench
from amodalbench.masks import rle
from amodalbench.predict import finder
from amodalbench.predict.finder import BoxDetector, Label
from amodalbench.predict.model import Predicted
from amodalbench.predict.output import with_order

CONFINED = "--set", "model.confine=true"  # a hull that needs neighbours
BAR, BALL, POLE, TABLE = 60, 120, 180, 240
NAMES = {BAR: "bar", BALL: "ball", TABLE: "dining table"}  # the detector knows no pole


def logits(grey, level):
    return np.where((grey == level) & (level > 0), 9, -9).astype(np.float32)


class Sam:
    def __init__(self, device): ...

    def encode(self, rgb):
        return rgb[..., 0]

    def prompted(self, grey, boxes, points, height, width):
        return [logits(grey, grey[int(y), int(x)]) for x, y, *_ in (*boxes, *points)]

    def occluders_near(self, grey, objects, points):
        return [logits(grey, POLE)]


class Tracker:
    unseen_for = 0

    def __init__(self, sam, grey, mask):
        self.level = grey[rle.decode(mask)][0]

    def follow(self, grey):
        return logits(grey, self.level)


def detect(rgb, min_score):
    masks = {name: rgb[..., 0] == level for level, name in NAMES.items()}
    found = [(rle.box(rle.encode(mask)), Label(name, 0.9)) for name, mask in masks.items() if mask.any()]
    return [(box, label) for box, label in found if label.score >= min_score]


@pytest.fixture
def scenes(tmp_path, monkeypatch):
    """Seven pictures of a bar behind a pole. A ball is in the fourth and those after it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(finder, "Segmenter", Sam)
    monkeypatch.setattr(finder, "Tracker", Tracker)
    monkeypatch.setattr(finder, "BoxDetector", lambda name, device: detect)
    Path("scenes").mkdir()
    for time in range(7):
        grey = np.uint8(BAR) * whole_bar()
        grey[5:25, 20:26], grey[30:36, 40:46], grey[38:] = POLE, BALL * (time >= 3), TABLE
        Image.fromarray(grey).save(f"scenes/{time}.png")


def records(folder):
    return json.loads(Path(folder, "predictions.json").read_text())


def test_a_detector_names_the_objects_and_occluders_are_no_part_of_them(scenes):
    model = amodalbench.load("convex", set={"model.confine": True})
    bar, ball = model.detect("scenes/3.png")
    assert (bar.category, bar.score, ball.category) == ("bar", 0.9, "ball")
    assert np.array_equal([bar.amodal, bar.visible], [whole_bar(), split_bar()])


def test_finding_nothing_points_to_everything(cli, scenes):
    status, out, err = cli("predict", "vm", "scenes/0.png", "--min-score", 0.95, "--out", "out")
    assert status == 0 and out.startswith("0 mask(s)") and "--everything" in err


def test_a_prompt_without_an_object_is_named(cli, scenes):
    assert "Prompt 2" in cli("predict", "vm", "scenes/0.png", "--point", 9, 12, 2, 2, "--out", "out")[2]
    with pytest.warns(UserWarning, match="Prompt 2 gave an empty or duplicate mask"):
        found, lost = amodalbench.load("vm").detect("scenes/0.png", points=[(9, 12), (2, 2)])
    assert np.array_equal([found.amodal, lost.amodal], [split_bar(), np.zeros(SIZE)])


def test_photos_of_one_size_are_each_searched(cli, scenes):
    assert cli("predict", "vm", "scenes", "--out", "out")[0] == 0
    assert [each["image_id"] for each in records("out") if each["object"] == 2] == ["3", "4", "5", "6"]


def test_an_object_that_enters_a_video_gets_a_track_of_its_own(cli, scenes):
    assert cli("predict", "vm", "scenes", "--video", "--out", "out")[0] == 0
    frames = {track: [it["image_id"] for it in records("out") if it["track_id"] == track] for track in (1, 2)}
    assert frames == {1: list("0123456"), 2: list("56")} and len(records("out")) == 9


def test_a_corrected_mask_is_completed_again_behind_the_saved_occluders(cli, scenes):
    assert cli("predict", "convex", "scenes", *CONFINED, "--out", "a")[0] == 0
    with Image.open("a/visible/0.png") as image:
        image.paste(1, (40, 10, 45, 20))
        image.save("a/visible/0.png")
    again = "--masks", "a/visible", "--export", "coco", "--out", "b"
    assert cli("predict", "convex", "scenes", *CONFINED, *again)[0] == 0
    assert np.array_equal(read_mask("b/masks/1/0.png"), whole_bar() | whole_bar(5))
    labels = json.loads(Path("b/coco.json").read_text())
    assert [each["name"] for each in labels["categories"]] == ["ball", "bar"]
    assert not any("track_id" in each for each in labels["annotations"])  # they are still photos


def test_an_object_keeps_its_class_in_a_frame_that_it_is_painted_into(cli, scenes):
    assert cli("predict", "vm", "scenes", "--video", "--out", "a")[0] == 0
    Path("a/visible/4.png").write_bytes(Path("a/visible/5.png").read_bytes())  # the ball was found late
    assert cli("predict", "vm", "scenes", "--masks", "a/visible", "--export", "coco", "--out", "b")[0] == 0
    labels = json.loads(Path("b/coco.json").read_text())
    assert [each["name"] for each in labels["categories"]] == ["ball", "bar"]
    assert [each["category_id"] for each in labels["annotations"] if each["track_id"] == 2] == [1, 1, 1]


@pytest.mark.parametrize("kind", ["--video", "--stills"])
@pytest.mark.parametrize("saved_as", ["RGB", "another palette"])
def test_a_mask_keeps_its_number_and_class_if_an_editor_changes_the_palette(kind, saved_as, cli, scenes):
    assert cli("predict", "vm", "scenes", kind, "--out", "a")[0] == 0
    with Image.open("a/visible/5.png") as image:
        (image.convert("RGB") if saved_as == "RGB" else image.remap_palette([0, 2, 1])).save(image.filename)
    assert cli("predict", "vm", "scenes", "--masks", "a/visible", "--export", "coco", "--out", "b")[0] == 0
    assert records("b") == records("a")


def test_layers_count_the_objects_in_front_and_a_ring_has_layers_too():
    def strip(number, amodal, visible):
        return Predicted(number, *(rle.encode(np.isin([range(9)], each)) for each in (amodal, visible)))

    chain = [strip(7, [2, 3], [3]), strip(8, [0, 1], [0, 1]), strip(9, [1, 2], [2]), strip(4, [8], [8])]
    assert [(it.layer, it.behind) for it in with_order(chain)] == [(2, (9,)), (0, ()), (1, (8,)), (0, ())]
    ring = [strip(1, [0, 1], [0]), strip(2, [1, 2], [1]), strip(3, [2, 0], [2])]
    assert [(it.layer, it.behind) for it in with_order(ring)] == [(0, (2,)), (2, (3,)), (1, (1,))]


def test_another_detector_is_loaded_from_its_folder(tmp_path):
    import torch
    from transformers import YolosConfig, YolosForObjectDetection, YolosImageProcessor

    small = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = YolosConfig(**small, image_size=[32, 32], num_detection_tokens=3, id2label={0: "cup"})
    YolosForObjectDetection(config).save_pretrained(tmp_path)
    with pytest.raises(amodalbench.BadInput, match="can't load the detector"):
        BoxDetector(str(tmp_path), torch.device("cpu"))
    YolosImageProcessor(size={"shortest_edge": 32, "longest_edge": 64}).save_pretrained(tmp_path)
    found = BoxDetector(str(tmp_path), torch.device("cpu"))(np.zeros((*SIZE, 3), np.uint8), 0)
    assert [label.category for _, label in found] == ["cup"] * 3
    assert found[0][1].score >= found[1][1].score >= found[2][1].score
