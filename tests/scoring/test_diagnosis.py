import csv
import json
import re
import subprocess
import sys

import cv2
import numpy as np
import pandas as pd
import pytest
import scoring_files as make
from PIL import Image, ImageDraw
from scoring_files import REFERENCE, code, rectangle, video_completion, video_set, write

import amodalbench
from amodalbench.masks import rle
from amodalbench.masks.rle import to_rle
from amodalbench.report.html import COLOURS
from amodalbench.scoring.diagnosis import wrong_pixels

KINDS = list(COLOURS)
TRUTH, COMPLETIONS = REFERENCE / "truth.json", REFERENCE / "completions.json"


def scene(*objects):
    """From (predicted, amodal, visible) in one frame, make the ground truth and the completions."""
    truth = video_set([("v", n, 0, *each[1:]) for n, each in enumerate(objects)])
    return truth, [video_completion("v", n, 0, each[0]) for n, each in enumerate(objects)]


def diagnose(truth, predictions):
    return amodalbench.evaluate(truth, predictions, diagnosis=True).diagnosis


@pytest.fixture
def by_hand():
    """A square of 100 pixels, whose right 40 lie behind a neighbour. Each kind of error occurs once."""
    amodal, neighbour = rectangle(10, 10, 20, 20), rectangle(16, 5, 30, 25)
    predicted = rectangle(11, 10, 20, 18) | rectangle(11, 18, 16, 20)  # it misses 10 visible and 8 hidden
    predicted |= rectangle(20, 10, 25, 13)  # 6 on the rim, and 9 further along the neighbour
    predicted |= rectangle(12, 6, 13, 10)  # 2 on the rim, and 2 on the background
    return scene((predicted, amodal, amodal & ~neighbour), (neighbour, neighbour, neighbour))


def test_the_five_kinds_by_hand(by_hand):
    first, second = amodalbench.objects(*by_hand).to_dict("records")
    assert [first[kind] for kind in KINDS] == [10, 8, 8, 9, 2]
    assert (first["track_id"], first["size"], first["hidden_share"]) == (0, 100, 0.4)
    assert (first["iou_full"], first["iou_occ"]) == pytest.approx((100 * 82 / 119, 100 * 32 / 59))
    assert second["iou_full"] == 100 and np.isnan(second["iou_occ"])


def test_what_each_kind_costs_by_hand(by_hand):
    mended = {
        "missed_visible": (92 / 119, 32 / 59),
        "missed_hidden": (90 / 119, 40 / 59),
        "extra_rim": (82 / 111, 32 / 51),
        "extra_on_neighbours": (82 / 110, 32 / 50),
        "extra_on_background": (82 / 117, 32 / 57),
        "whole_rim": (100 / 111, 40 / 51),
    }
    costs = diagnose(*by_hand).costs
    for kind, (full, hidden) in mended.items():
        expected = {"mIoU_full": 100 * (full - 82 / 119) / 2, "mIoU_occ": 100 * (hidden - 32 / 59)}
        assert costs[kind] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(8))
def test_the_kinds_sum_to_the_differing_pixels_and_mend_as_dense_masks_do(seed, monkeypatch):
    monkeypatch.setattr("amodalbench.masks.parallel.BATCH_BYTES", 2000)
    rng = np.random.default_rng(seed)

    def blob(size):
        """Blobs touch every edge, and some fill whole columns, the whole frame or nothing."""
        coarse = rng.random(rng.integers(1, 7, 2)) < rng.random()
        mask = cv2.resize(coarse.astype(np.uint8), size[::-1], interpolation=cv2.INTER_NEAREST) > 0
        return mask ^ (rng.random(size) < rng.choice([0, 0, 0.02]))

    rows, predicted = [], []
    for video in "abcdef":
        size = tuple(rng.integers(1, 40, 2).tolist())
        for track in range(4):
            amodal = blob(size)
            rows.append((video, track, 0, amodal, amodal & blob(size) | (rng.random(size) < 0.01)))
            predicted.append(blob(size))
    truth = video_set(rows)
    for frame, row in zip(truth.frames, rows[::4], strict=True):
        frame.height, frame.width = row[3].shape
    listed = [video_completion(*row[:3], mask) for row, mask in zip(rows, predicted, strict=True)]
    table, mended = amodalbench.objects(truth, listed).set_index(["video_id", "track_id"]), {}
    for (video, track, _, amodal, visible), mask in zip(rows, predicted, strict=True):
        objects = np.any([row[4] for row in rows if row[0] == video], axis=0)
        near = cv2.dilate(amodal.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
        wrong = wrong_pixels(mask, amodal, visible, objects, near)
        if amodal.any() and visible.any():
            counts = table.loc[(video, track), KINDS].tolist()
            assert sum(counts) == (mask != amodal).sum()
            assert counts == [each.sum() for each in wrong.values()]
        inside = cv2.erode(amodal.astype(np.uint8), np.ones((5, 5), np.uint8), borderValue=0) > 0
        wrong["whole_rim"] = wrong["extra_rim"] | amodal & ~mask & ~inside
        for kind, pixels in wrong.items():
            mended.setdefault(kind, []).append(video_completion(video, track, 0, mask ^ pixels))
    scores = amodalbench.evaluate(truth, listed, diagnosis=True)
    for kind, better in mended.items():
        gains = {
            name: it - scores.metrics[name]
            for name, it in amodalbench.evaluate(truth, better).metrics.items()
        }
        assert scores.diagnosis.costs[kind] == pytest.approx(gains, abs=1e-9)


def test_grown_objects_and_unlabelled_occluders():
    post, ball = rectangle(10, 0, 14, 10), rectangle(30, 20, 36, 26)
    diagnosis = diagnose(
        *scene(
            (rectangle(9, 0, 16, 10), post, post),  # within the rim, so not grown
            (rectangle(30, 20, 39, 26), ball, ball),
            (rectangle(0, 0, 12, 10), rectangle(0, 0, 14, 10), rectangle(0, 0, 10, 10)),  # behind the post
            (rectangle(0, 20, 6, 26), rectangle(0, 20, 9, 26), rectangle(0, 20, 5, 26)),
        )
    )
    names = ["grown_whole_objects", "mIoU_occ_labelled_occluder", "mIoU_occ_unlabelled_occluder"]
    assert diagnosis.measures == dict(zip(names, [50, 50, 25], strict=True))
    assert diagnosis.counts == dict(zip(names, [2, 1, 1], strict=True))


@pytest.mark.parametrize(("widths", "flicker"), [((10, 10, 20), 0), ((10, 5, 20), 37.5), ((10, 10, 10), -25)])
def test_flicker_is_change_beyond_the_truths(widths, flicker):
    true = [rectangle(0, 0, width, 10) for width in (10, 10, 20)]
    truth = video_set([("v", 1, time, true[time], rectangle(0, 0, 5, 10)) for time in (2, 0, 1)])
    listed = [video_completion("v", 1, time, rectangle(0, 0, it, 10)) for time, it in enumerate(widths)]
    assert diagnose(truth, listed).measures["flicker"] == pytest.approx(flicker)


@pytest.mark.parametrize("pillow_drew", ["predictions", "truth"])
def test_another_rasteriser_shows_as_the_rim(pillow_drew):
    turns, objects = np.linspace(0, 2 * np.pi, 9)[:-1], []
    for x in range(30, 300, 60):
        points = np.c_[x + 22.3 * np.cos(turns), 30 + 19.6 * np.sin(turns)].ravel().tolist()
        ImageDraw.Draw(image := Image.new("1", (300, 60))).polygon(points, 1, 1)
        masks = [np.array(image), rle.decode(to_rle([points], 60, 300))]
        predicted, amodal = masks if pillow_drew == "predictions" else masks[::-1]
        objects.append((predicted, amodal, amodal & (np.arange(300) < x + 12)))
    scores = amodalbench.evaluate(*scene(*objects), diagnosis=True)
    assert scores.metrics["mIoU_full"] < 99
    assert scores.diagnosis.costs["whole_rim"] == pytest.approx(
        {name: 100 - it for name, it in scores.metrics.items()}
    )


@pytest.mark.parametrize(
    ("boxes", "lost"),
    [
        ([(0, 0, 20, 10), (20, 20, 30, 30)], (0, 0, 0)),
        ([(0, 0, 5, 10), (20, 20, 30, 30)], (0, 50, 0)),  # only the visible quarter, so IoU 0.25
        ([(0, 0, 20, 10), (0, 20, 10, 30)], (50, 0, 0)),
        ([(0, 0, 20, 10), (20, 20, 26, 30)], (0, 0, 35)),  # IoU 0.6 passes 3 of the 10 thresholds
        ([(12, 0, 20, 10), (20, 20, 30, 30)], (50, 0, 0)),  # a piece of the hidden part finds nothing
    ],
)
def test_detections_lose_points_in_finding_completing_or_outlining(boxes, lost, tmp_path):
    truth, whole = make.truth(), code(20, 20, 30, 30)
    truth["annotations"][0] |= {"segmentation": code(0, 0, 20, 10), "visible_mask": code(0, 0, 5, 10)}
    truth["annotations"][1] |= {"segmentation": whole, "visible_mask": whole}
    found = [each | {"segmentation": code(*box)} for each, box in zip(make.detections(), boxes, strict=True)]
    costs = diagnose(write(tmp_path / "truth.json", truth), found).costs
    assert [costs[kind]["AP"] for kind in ("finding", "completing", "outlining")] == pytest.approx(
        lost, abs=1e-9
    )


def test_a_visible_mask_that_fits_finds_its_object_whatever_the_amodal_mask(tmp_path):
    truth = make.truth()
    shown = {
        "segmentation": code(25, 0, 30, 5),
        "visible_segmentation": truth["annotations"][0]["visible_mask"],
    }
    first = amodalbench.objects(write(tmp_path / "t.json", truth), [make.detections()[0] | shown]).iloc[0]
    assert (first.detection, first.iou_full) == (0, 0)


def test_each_true_object_has_its_matched_detection(tmp_path):
    exact = make.detections()[0]
    found = [exact | {"score": 0.2}, exact | {"segmentation": code(0, 0, 7, 10)}]
    first, second = amodalbench.objects(write(tmp_path / "t.json", make.truth()), found).to_dict("records")
    assert [first[name] for name in ("detection", "score", "iou_full", "iou_occ")] == [1, 0.9, 70, 40]
    assert pd.isna(second["detection"]) and pd.isna(second["score"]) and second["iou_full"] == 0


def test_the_objects_file_holds_what_python_gives_and_averages_to_the_scores(cli, tmp_path):
    result = json.loads(cli("evaluate", TRUTH, COMPLETIONS, "--json", "--objects", tmp_path / "o.csv")[1])
    table = pd.read_csv(tmp_path / "o.csv")
    pd.testing.assert_frame_equal(table, amodalbench.objects(TRUTH, COMPLETIONS), check_dtype=False)
    assert [table.iou_full.mean(), table.iou_occ.mean()] == pytest.approx(list(result["metrics"].values()))
    assert list(result["diagnosis"]["costs"]) == [*KINDS, "whole_rim"]
    assert "points lost" in cli("evaluate", TRUTH, COMPLETIONS)[1]
    assert "points lost" not in cli("evaluate", TRUTH, COMPLETIONS, "--no-diagnosis")[1]


@pytest.mark.parametrize("predictions", [make.completions(), make.detections()])
def test_the_page_shows_the_worst_object_first_and_names_stay_text(predictions, tmp_path):
    truth = make.truth()
    truth["categories"][1]["name"] = "=<b>car</b>"
    worse = [
        predictions[0] | {"segmentation": code(0, 0, 9, 10)},
        predictions[1] | {"segmentation": code(20, 10, 40, 20)},
    ]
    files = write(tmp_path / "t.json", truth), write(tmp_path / "p.json", worse)
    program = (
        "import sys; from amodalbench.cli.main import main; assert not main() and 'torch' not in sys.modules"
    )
    outputs = ["--report", tmp_path / "page.html", "--objects", tmp_path / "o.csv"]
    subprocess.run([sys.executable, "-c", program, "evaluate", *files, *outputs], check=True)
    page = (tmp_path / "page.html").read_text()
    assert re.findall("<h4>(.*)</h4>", page) == [
        "1. =&lt;b&gt;car&lt;/b&gt;, 50% hidden",
        "2. cyclist, 50% hidden",
    ]
    assert "IoU 50: mainly missed hidden pixels" in page and page.count("<img") == 4
    assert list(csv.DictReader((tmp_path / "o.csv").read_text().splitlines()))[1]["class"] == "'=<b>car</b>"


@pytest.mark.parametrize("task", ["completion", "detection"])
def test_a_truth_with_no_objects_still_has_a_page_and_a_file(task, cli, tmp_path):
    files = write(tmp_path / "t.json", make.truth() | {"annotations": []}), write(tmp_path / "p.json", [])
    outputs = ["--report", tmp_path / "page.html", "--objects", tmp_path / "o.csv"]
    assert cli("evaluate", *files, "--task", task, *outputs)[0] == 0
    assert "<img" not in (tmp_path / "page.html").read_text() and pd.read_csv(tmp_path / "o.csv").empty


def test_a_comparison_has_groups_a_p_value_and_a_page(cli, tmp_path):
    listed = json.loads(COMPLETIONS.read_text())
    result = amodalbench.compare(TRUTH, listed, listed[::2])
    assert result.metrics["mIoU_full"].p_value == pytest.approx(2 / 201)
    assert amodalbench.compare(TRUTH, listed, listed).metrics["mIoU_full"].p_value == 1
    assert amodalbench.compare(TRUTH, listed[1::2], listed[::2]).metrics["mIoU_full"].p_value > 0.05
    for groups in result.breakdown.values():
        total = sum(each.count * each.metrics["mIoU_full"].difference for each in groups if each.count)
        assert total / 657 == pytest.approx(result.metrics["mIoU_full"].difference)
    half = write(tmp_path / "half.json", listed[::2])
    assert "< 0.01" in cli("compare", TRUTH, COMPLETIONS, half, "--report", tmp_path / "page.html")[1]
    page = (tmp_path / "page.html").read_text()
    assert "Where the first leads most" in page and "Where the second leads most" not in page
    assert page.count("<figcaption>Second: IoU 0: nothing was predicted") == 6
