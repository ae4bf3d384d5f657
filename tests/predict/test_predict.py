import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from predict_files import SIZE, paletted, read_mask, split_bar, trained, whole_bar

import amodalbench
from amodalbench import catalog
from amodalbench.data.schema import Dataset, Frame, Instance
from amodalbench.masks import rle
from amodalbench.runs.plan import make_plan
from amodalbench.store.request import Request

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
    assert "holds weights for completion" in cli("predict", weights, "photo.png", "--task", "detection")[2]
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


def test_the_output_folder_scores_as_its_predictions_file_does(cli, video):
    frames = [Frame(n, f"frames/{n}.JPG", *SIZE, "frames", time) for time, n in enumerate((1, 2, 10))]
    truth = Dataset("truth", "amodalbench", Path(), {1: "thing"}, frames, [])
    block = np.zeros(SIZE, bool)
    block[30:35, 5:15] = True
    longer = block | np.roll(block, 10, axis=1)
    for at, frame in enumerate(frames):
        truth.instances.append(Instance(at, 1, rle.encode(longer), rle.encode(block), track_id=2))
        if at != 1:
            masks = rle.encode(whole_bar(frame.id)), rle.encode(split_bar(frame.id))
            truth.instances.append(Instance(at, 1, *masks, track_id=1))
    assert cli("predict", "convex", "frames", "--masks", "masks", "--out", "out")[0] == 0
    for path in ("out", "out/masks", "out/predictions.json"):
        assert amodalbench.evaluate(truth, path).metrics["mIoU_full"] == pytest.approx((2 * 100 + 3 * 50) / 5)


def test_separate_photos_may_differ_in_size(cli, video):
    Image.new("RGB", (9, 7)).save("frames/11.JPG")
    assert "--stills" in cli("predict", "vm", "frames", "--masks", "masks", "--out", "out")[2]
    assert cli("predict", "vm", "frames", "--masks", "masks", "--out", "out", "--stills")[0] == 0
    assert np.array_equal(read_mask("out/masks/1/10.png"), split_bar(10))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("convex photo.png --task detection", "can't do detection"),
        ("convex photo.png --masks mask.png --point 3 3", "leave out --box"),
        ("convex photo.png --box 1 2 3 --box 4 5 6 7 8", "four numbers"),
        ("convex photo.png --box 30 20 10 10", "left, top, right and bottom"),
        ("convex photo.png --box 0.1 0.1 0.9 0.9", "in pixels"),
        ("convex photo.png --box nan 0 9 9", "in pixels"),
        ("convex photo.png --point 60 3", "not a pixel of a 56x40 image"),
        ("convex frames --stills --point 3 3", "not to --stills"),
        ("eoras photo.png --masks mask.png", "--train DATASET"),
        ("nothing photo.png", "not a weights file or a method"),
        ("mask.png photo.png", "not written by amodalbench"),
        ("vm absent.png --masks mask.png", "absent.png: no such file or folder"),
        ("vm absent.mp4 --masks mask.png", "absent.mp4: no such file or folder"),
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
    scores = [amodalbench.evaluate(truth, given) for given in ("a", expected)]
    assert (scores[0].metrics, scores[0].counts) == (scores[1].metrics, scores[1].counts)
    model = amodalbench.load(weights)
    found = model.detect(truth.root / frame.path, min_score=0)
    assert [(it.category, it.score, rle.encode(it.amodal)) for it in found] == [
        (truth.categories[it["category_id"]], it["score"], it["segmentation"]) for it in expected
    ]
    with pytest.raises(amodalbench.BadInput, match="is a detector"):
        model.complete(split_bar())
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
