import json
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw
from predict_files import read_mask

import amodalbench
from amodalbench.data.reading import read_dataset
from amodalbench.masks import rle
from amodalbench.masks.rle import to_rle
from amodalbench.predict.exports import to_polygons

FILES = {"coco": "coco.json", "cvat": "cvat.xml", "labelme": "labelme"}
NAME = "<é> & co"


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def scene(time):
    """Object 2 is a disc that pole 5 cuts in two. Ring 7 is absent from the second frame."""
    ids = np.zeros((90, 120), np.uint8)
    cv2.circle(ids, (40 + time, 45), 25, 2, -1)
    cv2.circle(ids, (95, 30), 12, 7 * (time != 1), 5)
    ids[10:85, 36:44] = 5
    return ids


@pytest.fixture
def clip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, gain in (("frames", 30), ("masks", 1)):
        Path(folder).mkdir()
        for time in range(3):
            Image.fromarray(scene(time) * np.uint8(gain)).save(f"{folder}/{time + 9}.png")


@pytest.mark.parametrize("kind", ["--video", "--stills"])
@pytest.mark.parametrize("format_", FILES)
def test_an_export_reads_back_with_the_same_objects(format_, kind, cli, clip):
    words = "--masks", "masks", kind, "--category", NAME, "--export", format_, "--out", "out"
    assert cli("predict", "convex", "frames", *words)[0] == 0
    labels = read_dataset(Path("out", FILES[format_]))
    assert list(labels.categories.values()) == [NAME] and len(labels.frames) == 3
    for time, (frame, objects) in enumerate(zip(labels.frames, labels.by_frame, strict=True)):
        assert (labels.root / frame.path).read_bytes() == Path(f"frames/{time + 9}.png").read_bytes()
        for each, number in zip(objects, np.unique(scene(time))[1:], strict=True):
            assert iou(rle.decode(each.visible), scene(time) == number) >= 0.98
            assert iou(rle.decode(each.amodal), read_mask(f"out/masks/{number}/{time + 9}.png")) >= 0.98
            assert format_ == "labelme" or each.depth_order == (number == 2)
            assert (format_, kind) != ("cvat", "--video") or each.track_id == number
    assert amodalbench.evaluate(labels, "out").metrics["AP"] == pytest.approx(100)
    order = json.loads(Path("out/order.json").read_text())["images"]["10"]
    assert order == [{"object": 2, "layer": 1, "behind": [5]}, {"object": 5, "layer": 0, "behind": []}]


def test_a_cvat_track_ends_where_its_object_is_absent(cli, clip):
    assert cli("predict", "vm", "frames", "--masks", "masks", "--export", "cvat", "--out", "out")[0] == 0
    ring = ElementTree.parse("out/cvat.xml").find("track[@id='7']")
    assert [(it.get("frame"), it.get("outside")) for it in ring] == [("0", "0"), ("1", "1"), ("2", "0")]


def test_a_stride_through_a_folder_keeps_the_frames_numbers(cli, clip):
    words = "predict", "vm", "frames", "--masks", "masks", "--stride", 2
    assert cli(*words, "--out", "plain")[0] == cli(*words, "--export", "cvat", "--out", "out")[0] == 0
    assert {each["frame"] for each in json.loads(Path("plain/predictions.json").read_text())} == {0, 2}
    assert [each.get("frame") for each in ElementTree.parse("out/cvat.xml").findall("track[@id='7']/*")] == [
        "0",
        "2",
    ]
    assert amodalbench.evaluate("out/cvat.xml", "out").metrics["AP"] == pytest.approx(100)


@pytest.mark.parametrize("format_", FILES)
def test_photos_whose_names_are_other_photos_ids_are_scored_against_their_own(format_, cli, clip):
    for path in sorted(Path().glob("*/*.png")):
        path.rename(path.with_stem(str(int(path.stem) - 9 + (format_ == "cvat"))))
    words = "--masks", "masks", "--stills", "--export", format_, "--out", "out"
    assert cli("predict", "vm", "frames", *words)[0] == 0
    assert amodalbench.evaluate(Path("out", FILES[format_]), "out").metrics["AP"] == pytest.approx(100)


def test_photos_are_named_and_numbered_as_labelling_tools_expect(cli, clip):
    words = "predict", "vm", "frames", "--masks", "masks", "--stills", "--stride", 2, "--export"
    assert cli(*words, "cvat", "--out", "a")[0] == cli(*words, "coco", "--out", "b")[0] == 0
    images = ElementTree.parse("a/cvat.xml").findall("image")
    assert [(it.get("id"), it.get("name")) for it in images] == [("0", "9.png"), ("2", "11.png")]
    images = json.loads(Path("b/coco.json").read_text())["images"]
    assert [each["file_name"] for each in images] == ["9.png", "11.png"]


def test_a_turned_photo_is_exported_upright(cli, clip):
    (exif := Image.Exif())[0x0112] = 6  # the orientation, a quarter turn clockwise
    Image.open("frames/9.png").rotate(90, expand=True).save("phone.JPG", exif=exif, quality=95)
    assert (
        cli("predict", "vm", "phone.JPG", "--masks", "masks/9.png", "--export", "coco", "--out", "out")[0]
        == 0
    )
    with Image.open("out/images/phone.JPG") as copy:
        assert not copy.getexif() and iou(np.asarray(copy)[..., 0] > 30, scene(0) > 0) > 0.98


@pytest.mark.parametrize("name", ["bell\a.png", os.fsdecode(b"caf\xe9.png")])
def test_a_name_that_an_export_cannot_hold_is_refused(name, cli, clip):
    shutil.copy("frames/9.png", f"frames/{name}")
    status, _, err = cli("predict", "vm", "frames", "--masks", "masks", "--stills", "--export", "cvat")
    assert status == 2 and repr(name) in err


def test_an_export_can_be_trained_on(cli, clip):
    assert cli("predict", "convex", "frames", "--masks", "masks", "--export", "cvat", "--out", "out")[0] == 0
    status, _, err = cli("run", "pcnet", "tabletop", "--train", "out/cvat.xml", "--tier", "smoke")
    assert status == 0, err


@pytest.mark.parametrize("blur", [0.1, 1, 6])
def test_polygons_fill_their_mask_in_coco_and_in_labelme(blur):
    for seed in range(5):
        mask = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(40, 50)), (0, 0), blur)
        mask = mask > np.median(mask)
        polygons = [each.ravel().tolist() for each in to_polygons(rle.encode(mask))]
        drawn = Image.new("1", (50, 40))
        for each in polygons:
            ImageDraw.Draw(drawn).polygon(each, fill=1, outline=1)
        assert min(iou(rle.decode(to_rle(polygons, 40, 50)), mask), iou(np.array(drawn), mask)) >= 0.98


def test_a_large_smooth_shape_has_few_corners():
    disc = cv2.circle(np.zeros((400, 400), np.uint8), (200, 200), 150, 1, -1)
    (polygon,) = to_polygons(rle.encode(disc))
    assert len(polygon) < 70
