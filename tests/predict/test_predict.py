import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from amodalbench import catalog
from amodalbench.masks import rle
from amodalbench.records.request import Request
from amodalbench.runs.plan import make_plan

SIZE = 40, 56


def split_bar(shift=0):
    """Object 1: a bar that a pole cuts in two. Its convex hull is `whole_bar`."""
    mask = whole_bar(shift)
    mask[:, 20:26] = False
    return mask


def whole_bar(shift=0):
    mask = np.zeros(SIZE, bool)
    mask[10:20, 8 + shift : 40 + shift] = True
    return mask


def read_mask(path):
    pixels = np.asarray(Image.open(path))
    assert set(np.unique(pixels)) <= {0, 255}
    return pixels > 0


def paletted(numbers, palette):
    image = Image.fromarray(numbers.astype(np.uint8))
    image.putpalette(palette)
    return image


@pytest.fixture
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (*SIZE, 3), np.uint8)).save("photo.png")
    Image.fromarray(split_bar()).save("mask.png")
    return tmp_path / "photo.png"


@pytest.fixture
def video(photo, tmp_path):
    """Frames 1, 2, 10 and 11. Object 1 is absent from the second, and the last has no mask file."""
    for folder in ("frames", "masks"):
        (tmp_path / folder).mkdir()
    for number in (1, 2, 10, 11):
        Image.open(photo).save(f"frames/{number}.JPG")
    (tmp_path / "frames" / "._1.JPG").write_text("a Mac's leftover")
    for number in (1, 2, 10):
        numbers = split_bar(number) * (number != 2) * 1
        numbers[30:35, 5:15], numbers[0] = 2, 255
        paletted(numbers, [0, 0, 0, 128, 0, 0, 0, 128, 0] + [224, 224, 192] * 253).save(f"masks/{number}.png")


def trained(cli, *words):
    status, _, err = cli("run", *words, "--tier", "smoke")
    assert status == 0, err
    return re.search("^weights: (.+)$", err, re.MULTILINE)[1]


SAVED_AS = {
    "one bit": lambda mask: Image.fromarray(mask),
    "0 and 255": lambda mask: Image.fromarray(mask * np.uint8(255)),
    "0 and 1": lambda mask: Image.fromarray(mask.astype(np.uint8)),
    "16 bits": lambda mask: Image.fromarray(mask * np.uint16(65535)),
    "RGB": lambda mask: Image.fromarray(mask).convert("RGB"),
    "opaque RGBA": lambda mask: Image.fromarray(mask).convert("RGBA"),
    "white on clear": lambda mask: Image.fromarray(np.dstack([mask | True, mask]) * np.uint8(255)),
    "black on clear": lambda mask: Image.fromarray(np.dstack([mask & False, mask]) * np.uint8(255)),
    "palette": lambda mask: paletted(mask, [0, 0, 0, 128, 0, 0]),
    "palette, white first": lambda mask: paletted(~mask, [255, 255, 255, 0, 0, 0]),
}


@pytest.mark.parametrize("style", SAVED_AS)
def test_a_mask_gives_the_same_result_however_it_was_saved(style, cli, photo, tmp_path):
    SAVED_AS[style](split_bar()).save("mask.png")
    assert cli("predict", "convex", photo, "--masks", "mask.png", "--out", "out")[0] == 0
    (written,) = tmp_path.glob("out/masks/*/*")
    assert written == tmp_path / "out/masks/1/photo.png"
    assert np.array_equal(read_mask(written), whole_bar())


def test_a_video_keeps_its_objects_apart_and_its_frames_in_order(cli, video, tmp_path):
    status, _, err = cli("predict", "convex", "frames", "--masks", "masks", "--out", "out")
    assert status == 0
    assert "1 image(s) have no mask file" in err
    masks = {path.relative_to("out/masks").as_posix() for path in Path("out").glob("masks/*/*")}
    assert masks == {"1/1.png", "1/10.png", "2/1.png", "2/2.png", "2/10.png"}
    assert np.array_equal(read_mask("out/masks/1/10.png"), whole_bar(10))
    assert len(list(tmp_path.glob("out/overlays/*.jpg"))) == 4
    listed = json.loads(Path("out/predictions.json").read_text())
    assert [each["frame"] for each in listed if each["track_id"] == 1] == [0, 2]


def test_a_video_network_is_found_by_its_training_set_as_by_its_file(cli, video):
    weights = trained(cli, "eoras", "orbit-simple")
    assert cli("predict", weights, "frames", "--masks", "masks", "--out", "a")[0] == 0
    by_name = ["--train", "orbit-simple", "--tier", "smoke"]
    assert cli("predict", "eoras", "frames", "--masks", "masks", "--out", "b", *by_name)[0] == 0
    assert Path("a/predictions.json").read_text() == Path("b/predictions.json").read_text()
    assert "give visible masks" in cli("predict", weights, "photo.png")[2]
    assert "these weights know" in cli("predict", weights, "frames", "--masks", "masks", "--category", "x")[2]


def test_missing_weights_come_with_the_command_that_trains_them(cli, photo, work):
    words = ["predict", "aisformer", photo, "--masks", "mask.png", "--train", "orbit-simple", "--attention"]
    words += ["--tier", "smoke", "--seed", "3", "--set", "train.lr=1.0e-5"]
    status, _, err = cli(*words)
    assert status == 2
    assert cli(*shlex.split(err.partition("with: amodalbench ")[2]))[0] == 0
    assert cli(*words)[0] == 0
    sheet = Image.open(work / "predicted/photo-aisformer/attention/photo.png")
    assert sheet.width // 224 == 4  # the region, and three queries


def test_the_default_folder_keeps_nothing_of_an_earlier_call(cli, photo, work):
    for number in (5, 6):
        Image.fromarray(split_bar() * np.uint8(number)).save("mask.png")
        cli("predict", "vm", photo, "--masks", "mask.png")
    assert [path.name for path in work.glob("predicted/photo-vm/masks/*")] == ["6"]


def test_separate_photos_may_differ_in_size(cli, video):
    Image.new("RGB", (9, 7)).save("frames/11.JPG")
    assert "--stills" in cli("predict", "vm", "frames", "--masks", "masks", "--out", "out")[2]
    assert cli("predict", "vm", "frames", "--masks", "masks", "--out", "out", "--stills")[0] == 0
    assert np.array_equal(read_mask("out/masks/1/10.png"), split_bar(10))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("convex photo.png", "--masks"),
        ("eoras photo.png --masks mask.png", "--train DATASET"),
        ("nothing photo.png", "not a weights file or a method"),
        ("mask.png photo.png", "not written by amodalbench"),
        ("vm absent.png --masks mask.png", "absent.png: no such image"),
        ("vm photo.png --masks small.png", "small.png is 5x4"),
        ("vm photo.png --masks mask.jpg", "JPEG"),
        ("vm photo.png --masks soft.png", "soft edges"),
        ("vm photo.png --masks photo.png", "may hold 64 objects"),
        ("vm photo.png --masks inverted.png", "invert it"),
        ("vm photo.png --masks empty.png", "every mask is empty"),
        ("vm photo.png --masks masks", "no mask is named like its image"),
        ("vm frames --masks mask.png", "give a folder"),
        ("vm photo.png --masks mask.png --attention", "has none"),
        ("vm photo.png --masks mask.png --out frames", "not empty"),
    ],
)
def test_bad_input_is_explained(words, message, cli, video):
    Image.new("L", (5, 4), 255).save("small.png")
    Image.fromarray(~split_bar()).save("inverted.png")
    Image.new("L", SIZE[::-1]).save("empty.png")
    Image.open("mask.png").convert("L").save("mask.jpg")
    Image.open("mask.png").convert("L").rotate(10, Image.Resampling.BILINEAR).save("soft.png")
    status, _, err = cli("predict", *words.split())
    assert status == 2
    assert message in err


@pytest.mark.slow
def test_detection_on_a_photo_matches_the_run_and_draws_attention(cli, photo):
    weights = trained(cli, "aisformer", "tabletop", "--task", "detection")
    truth = catalog.load(catalog.Source("tabletop", "test", "smoke"))
    frame = truth.frames[0]
    assert (
        cli("predict", weights, truth.root / frame.path, "--min-score", 0, "--attention", "--out", "a")[0]
        == 0
    )
    plan = make_plan(Request(method="aisformer", test="tabletop", tier="smoke", task="detection"))
    expected = [it for it in json.loads(plan.prediction.path.read_text()) if it["image_id"] == frame.id]
    stem = Path(frame.path).stem
    assert json.loads(Path("a/predictions.json").read_text()) == [{**it, "image_id": stem} for it in expected]
    assert np.array_equal(read_mask(f"a/masks/2/{stem}.png"), rle.decode(expected[1]["segmentation"]))
    assert Image.open(f"a/attention/{stem}.png").height > Image.open(f"a/attention/{stem}.png").width / 4
    assert "--min-score" in cli("predict", weights, photo, "--min-score", 1, "--attention", "--out", "b")[2]
    assert "leave out --masks" in cli("predict", weights, photo, "--masks", "mask.png")[2]


@pytest.mark.slow
def test_davis(cli, real, tmp_path):
    frames, masks = (real / "davis" / kind / "480p/libby" for kind in ("JPEGImages", "Annotations"))
    assert cli("predict", "convex", frames, "--masks", masks, "--out", tmp_path / "out")[0] == 0
    for path in masks.iterdir():
        visible, amodal = read_mask(path), read_mask(tmp_path / "out/masks/1" / path.name)
        assert amodal[visible].all()
        assert amodal.sum() > visible.sum()
