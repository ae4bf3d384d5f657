"""Predictions as a folder or a list, and the count of what is not scored."""

import copy
import csv
import json
from pathlib import Path

import numpy as np
import pytest
import scoring_files as make
from PIL import Image
from pycocotools import mask as coco
from scoring_files import rectangle, video_completion, video_set, write

import amodalbench
from amodalbench.api import load_truth
from amodalbench.masks import rle

GUESSES = {11: rectangle(0, 0, 8, 10), 12: rectangle(20, 10, 40, 25)}


def save(path, mask):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(mask).save(path)


@pytest.fixture
def truth(tmp_path):
    return write(tmp_path / "truth.json", make.truth())


@pytest.fixture
def folder(tmp_path):
    for id_, mask in GUESSES.items():
        save(tmp_path / f"out/masks/{id_}/{id_ - 10}.png", mask)
    save(tmp_path / "out/overlays/1.jpg", np.zeros((4, 4), np.uint8))
    return tmp_path / "out"


def test_a_folder_scores_as_its_masks_do(cli, truth, folder, tmp_path):
    for path in (folder, folder / "masks"):
        result = json.loads(cli("evaluate", truth, path, "--json")[1])
        assert result["metrics"] == pytest.approx({"mIoU_full": 77.5, "mIoU_occ": 55})
    perfect = write(tmp_path / "perfect.json", make.completions())
    assert "-22.50" in cli("compare", truth, folder, perfect)[1]


def test_a_flat_folder_names_each_file_by_stem_and_object(cli, tmp_path):
    content = make.truth()
    content["images"][0]["file_name"], content["images"][1]["file_name"] = "shot.png", "shot_11.png"
    truth = write(tmp_path / "truth.json", content)
    save(tmp_path / "flat/shot_11.png", GUESSES[11])
    save(tmp_path / "flat/shot_11_12.PNG", GUESSES[12])
    assert amodalbench.evaluate(truth, tmp_path / "flat").metrics == pytest.approx(
        {"mIoU_full": 77.5, "mIoU_occ": 55}
    )
    save(tmp_path / "flat/other_11.png", GUESSES[11])
    assert "other_11.png: it names no image" in cli("evaluate", truth, tmp_path / "flat")[2]


def test_a_table_row_can_be_a_folder_and_follows_its_masks(cli, tmp_path, work):
    videos = load_truth("orbit-simple", "smoke")
    words = [
        "table",
        "eoras-1",
        "--tier",
        "smoke",
        "--format",
        "csv",
        "--metric",
        "mIoU_occ",
        "--row",
        "Mine",
    ]
    words += ["--dataset", "orbit-simple", "--add-file", "Mine", "orbit-simple", tmp_path / "mine"]
    for kind, expected in (("amodal", 100), ("visible", 0)):
        for each in videos.instances:
            frame = videos.frames[each.frame]
            name = f"mine/{frame.video_id}/masks/{each.track_id}/{Path(frame.path).stem}.png"
            save(tmp_path / name, rle.decode(getattr(each, kind)))
        (cell,) = csv.DictReader(cli(*words)[1].splitlines())
        assert float(cell["measured"]) == expected


def test_videos_with_the_same_stems_each_have_a_folder(tmp_path):
    whole, part = rectangle(0, 0, 10, 10), rectangle(0, 0, 5, 10)
    videos = video_set([("a", 7, 0, whole, part), ("b", 7, 0, whole, part)])
    for frame, mask in zip(videos.frames, (whole, part), strict=True):
        frame.path = "0000.jpg"
        save(tmp_path / f"{frame.video_id}/masks/7/0000.png", mask)
    assert amodalbench.evaluate(videos, tmp_path).metrics == {"mIoU_full": 75, "mIoU_occ": 50}
    with pytest.raises(amodalbench.BadInput, match="has 2 images named '0000'"):
        amodalbench.evaluate(videos, tmp_path / "a")


def test_detections_in_a_folder_are_matched_by_stem_and_class_name(truth, folder):
    theirs = [{**each, "category_id": 5 - each["image_id"]} for each in make.detections()]
    write(folder / "predictions.json", [*theirs, {**theirs[0], "category_id": 1}])
    with pytest.raises(amodalbench.BadInput, match=r"no classes\.json"):
        amodalbench.evaluate(truth, folder)
    write(folder / "classes.json", [[4, "Cyclist"], [3, "car"], [1, "tram"]])
    scores = amodalbench.evaluate(truth, folder)
    assert scores.metrics["AP"] == pytest.approx(100)
    assert any("'tram'" in note for note in scores.notes)


@pytest.mark.parametrize(
    ("name", "mask", "message"),
    [
        ("masks/1/1.png", GUESSES[11], "no object 1. Its objects are by annotation_id: 11"),
        ("masks/11/3.png", GUESSES[11], "no images named '3'"),
        ("masks/11/1.png", GUESSES[11][:20], "is 40x20"),
        ("masks/11/1.png", GUESSES[11] + GUESSES[12] * np.uint8(2), "2 values"),
        ("masks/11/1.bmp", GUESSES[11], "the same object"),
    ],
)
def test_a_mask_that_fits_nothing_is_named(name, mask, message, cli, truth, folder):
    save(folder / name, mask)
    status, _, err = cli("evaluate", truth, folder)
    assert status == 2 and name in err and message in err


def test_black_on_white_is_refused_if_most_files_are(cli, truth, folder):
    wall = np.full(GUESSES[11].shape, 255, np.uint8)
    wall[5:9, 5:9] = 0
    save(folder / "masks/11/1.png", wall)
    assert cli("evaluate", truth, folder)[0] == 0
    save(folder / "masks/12/2.png", wall)
    status, _, err = cli("evaluate", truth, folder)
    assert status == 2 and "masks/11/1.png" in err and "black on white" in err


def test_a_folder_of_id_maps_is_told_the_layout(cli, truth, folder):
    assert "masks/OBJECT/STEM.png" in cli("evaluate", truth, folder / "masks/11")[2]


@pytest.mark.parametrize("form", [np.asarray, lambda mask: coco.encode(np.asfortranarray(mask, np.uint8))])
def test_a_list_is_scored_as_a_program_holds_it(form, truth):
    listed = [{"annotation_id": np.int64(id_), "segmentation": form(mask)} for id_, mask in GUESSES.items()]
    before = copy.deepcopy(listed)
    assert amodalbench.evaluate(truth, listed).metrics == pytest.approx({"mIoU_full": 77.5, "mIoU_occ": 55})
    assert amodalbench.compare(truth, make.completions(), listed).metrics["mIoU_occ"].first == 100
    np.testing.assert_equal(listed, before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"score": np.float32("nan")}, r"record \[0\], score"),
        ({"image_id": [1]}, r"record \[0\], image_id"),
        ({"segmentation": GUESSES[11] * 0.7}, "boolean mask"),
        ({"score": object()}, "holds a object"),
    ],
)
def test_a_bad_list_is_explained(change, message, truth):
    with pytest.raises(amodalbench.BadInput, match=f"the list of predictions: .*{message}"):
        amodalbench.evaluate(truth, [{**make.detections()[0], **change}])


def test_every_annotation_is_scored_or_counted_by_reason():
    whole, nothing = rectangle(0, 0, 10, 10), rectangle(0, 0, 0, 0)
    rows = [(1, 0, whole, whole), (2, 0, whole, nothing), (3, 0, whole, whole)]
    truth = video_set([("a", *row) for row in [*rows, (1, 1, None, whole), (2, 1, whole, whole)]])
    truth.instances[2].crowd = True
    common, listed = {"crowd": 1, "no amodal label": 1}, [video_completion("a", 1, 0, whole)]
    for scores, objects, more in (
        (amodalbench.evaluate(truth, listed), 2, {"fully hidden": 1}),
        (amodalbench.evaluate(truth, listed, "pcnet"), 3, {}),
        (amodalbench.evaluate(truth, []), 1, {"fully hidden": 1, "beside an unlabelled object": 1}),
    ):
        assert (scores.counts["objects"], scores.unscored) == (objects, common | more)


def test_what_is_not_scored_is_printed(cli, folder, tmp_path):
    content = make.truth()
    content["annotations"][0]["visible_mask"] = make.code(0, 0, 0, 0)
    truth = write(tmp_path / "hidden.json", content)
    for words in (["evaluate"], ["evaluate", "--protocol", "all"], ["compare", folder]):
        assert "not scored: fully hidden 1" in cli(words[0], truth, folder, *words[1:])[1]
    assert json.loads(cli("evaluate", truth, folder, "--json")[1])["unscored"] == {"fully hidden": 1}


def test_a_detection_may_use_either_id_of_a_class_that_is_spelled_twice(tmp_path):
    content = make.truth()
    content["categories"].append({"id": 9, "name": "Car "})
    found = [{**it, "category_id": 9} if it["category_id"] == 4 else it for it in make.detections()]
    assert amodalbench.evaluate(write(tmp_path / "truth.json", content), found).metrics["AP"] == 100


def test_what_the_reader_left_out_is_in_the_notes(truth):
    dataset = copy.deepcopy(load_truth(truth))
    dataset.leave_out("they are lines", 2)
    notes = amodalbench.evaluate(dataset, make.completions()).notes
    assert notes[0] == "2 annotation(s) are left out: they are lines."


def test_a_truth_that_the_caller_edited_is_measured_again(truth):
    dataset = copy.deepcopy(load_truth(truth))
    first, second = dataset.instances
    second.visible = second.amodal
    dataset.instances = [second, first]
    assert amodalbench.objects(dataset, make.detections()).hidden_share.tolist() == [0, 0.5]
