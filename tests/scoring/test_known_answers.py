import json

import numpy as np
import pytest
from official_layouts import NAMES, write_official
from scoring_files import REFERENCE, rectangle, video_completion, video_set, write

import amodalbench
from amodalbench.api import load_truth
from amodalbench.data.reading import read_dataset
from amodalbench.masks.rle import area, encode
from amodalbench.scoring import evaluate

EXPECTED = json.loads((REFERENCE / "expected.json").read_text())


@pytest.mark.parametrize(("name", "protocol"), [(n, p) for n in EXPECTED for p in EXPECTED[n]])
def test_the_authors_evaluators_and_pycocotools(name, protocol):
    metrics = amodalbench.evaluate(REFERENCE / "truth.json", REFERENCE / name, protocol).metrics
    expected = EXPECTED[name][protocol]
    assert {key: metrics[key] for key in expected} == pytest.approx(expected, abs=1e-4)


def test_the_coco_authors_sample(real):
    folder = real / "cocoapi"
    scores = amodalbench.evaluate(
        folder / "instances_val2014_100.json", folder / "instances_val2014_fakesegm100_results.json"
    )
    expected = [31.9545, 56.2288, 29.8927, 26.8230, 41.5449, 41.6839, None, None]
    assert list(scores.metrics.values()) == pytest.approx(expected, abs=1e-4)


def test_visible_masks_on_cocoa(real, tmp_path):
    truth = read_dataset(real / "cocoa/COCO_amodal_val2014.excerpt.json")
    records = [truth.address(each) | {"segmentation": each.visible} for each in truth.instances]
    scores = evaluate(truth, write(tmp_path / "visible.json", records))
    assert scores.metrics == pytest.approx({"mIoU_full": 85.758, "mIoU_occ": 0}, abs=1e-3)
    assert scores.counts["objects"] == 48


def worked_example(tmp_path, scale):
    """A 10×10 object whose right side is behind another."""

    def columns(start, stop):
        return np.kron(rectangle(start, 1, stop, 11, 12, 20), np.ones((scale, scale), bool))

    amodal, rows, records = columns(2, 12), [], []
    for index, (seen_to, predicted) in enumerate([(8, (1, 10)), (12, (2, 12)), (8, (2, 12)), (7, (2, 7))]):
        rows += [("v", 1, index, amodal, columns(2, seen_to)), ("v", 2, index, None, columns(seen_to, 18))]
        records.append(video_completion("v", 1, index, columns(*predicted)))
    return video_set(rows), write(tmp_path / "example.json", records)


@pytest.mark.parametrize(
    ("protocol", "full", "occluded"),
    [
        ("standard", 80.68, 46.67),
        ("eoras", 80.68, 13.33),
        ("c2f-seg", 80.68, 35.00),
        ("savos", 65.00, 25.00),
        ("pcnet", 80.49, None),
        ("diffusion-vas", 80.68, None),  # erosion leaves nothing of strips under five pixels wide
    ],
)
def test_the_worked_example(tmp_path, protocol, full, occluded):
    metrics = evaluate(*worked_example(tmp_path, 1), protocol).metrics
    assert (metrics["mIoU_full"], metrics["mIoU_occ"]) == pytest.approx((full, occluded), abs=0.005)


def test_diffusion_vas_erodes_two_pixels_from_each_side(tmp_path):
    # Ten times as large, frame 1's strips of 20, 40 and 10 columns shrink to 16, 36 and 6.
    scores = evaluate(*worked_example(tmp_path, 10), "diffusion-vas")
    assert scores.metrics["mIoU_occ"] == pytest.approx(100 * (16 / 42 + 1) / 2)
    assert scores.counts["mIoU_occ"] == 2


def test_diffusion_vas_without_erosion(tmp_path, monkeypatch):
    monkeypatch.setattr("cv2.erode", lambda mask, kernel: mask)
    assert evaluate(*worked_example(tmp_path, 1), "diffusion-vas").metrics["mIoU_occ"] == pytest.approx(70)


@pytest.mark.parametrize(("protocol", "mean"), [("standard", 35), ("c2f-seg", 50), ("savos", 30)])
def test_flat_by_track_and_by_frame(tmp_path, protocol, mean):
    short, long = (
        (rectangle(0, 0, 10, 10), rectangle(0, 0, 8, 10)),
        (rectangle(20, 0, 30, 10), rectangle(20, 0, 22, 10)),
    )
    rows = [("v", 1, 0, *short), *[("v", 2, index, *long) for index in range(3)]]
    path = write(tmp_path / "p.json", [video_completion(*row[:3], row[4]) for row in rows])
    assert evaluate(video_set(rows), path, protocol).metrics["mIoU_full"] == pytest.approx(mean)


@pytest.mark.parametrize(("hidden", "kept"), [(31, 1), (32, 0)])
def test_eoras_drops_a_perfect_score_from_32_pixels(tmp_path, hidden, kept):
    amodal = rectangle(0, 0, 40, 1)
    truth = video_set([("v", 1, 0, amodal, rectangle(hidden, 0, 40, 1))])
    path = write(tmp_path / "p.json", [video_completion("v", 1, 0, amodal)])
    assert evaluate(truth, path, "eoras").counts["mIoU_occ"] == kept


@pytest.mark.parametrize(
    ("protocol", "objects"), [("standard", 1), ("eoras", 1), ("pcnet", 2), ("diffusion-vas", 2)]
)
def test_who_scores_a_fully_hidden_frame(tmp_path, protocol, objects):
    mask = rectangle(0, 0, 10, 10)
    truth = video_set([("v", 1, 0, mask, mask), ("v", 1, 1, mask, mask & False), ("v", 1, 2, None, mask)])
    scores = evaluate(truth, write(tmp_path / "p.json", [video_completion("v", 1, 0, mask)]), protocol)
    assert (scores.counts["objects"], scores.counts["missing"]) == (objects, objects - 1)
    assert scores.metrics["mIoU_full"] == pytest.approx(100 / objects)


def test_a_video_as_stills_leaves_out_unlabelled_frames_and_unseen_objects(tmp_path):
    one, other = rectangle(0, 0, 10, 10), rectangle(20, 0, 30, 10)
    rows = [
        ("v", 1, 0, one, one),
        ("v", 2, 0, other, other & False),
        ("v", 1, 1, one, one),
        ("v", 2, 1, None, other),
    ]
    records = [
        {"image_id": 1, "category_id": 1, "score": 0.5, "segmentation": encode(one)},
        {"image_id": 2, "category_id": 1, "score": 0.9, "segmentation": encode(other)},
    ]
    scores = evaluate(video_set(rows), write(tmp_path / "p.json", records))
    assert (scores.metrics["AP"], scores.counts["images"], scores.counts["objects"]) == (100, 1, 1)


@pytest.mark.parametrize(("protocol", "ap_occ"), [("standard", 50), ("aisformer", 100)])
def test_the_detection_example(tmp_path, protocol, ap_occ):
    half, whole, nowhere = rectangle(0, 0, 10, 10), rectangle(20, 0, 30, 10), rectangle(0, 20, 10, 30)
    seen = rectangle(0, 0, 5, 10)
    truth = video_set([("v", 1, 0, half, seen), ("v", 2, 0, whole, whole)])
    records = [
        {
            "image_id": 1,
            "category_id": 1,
            "score": s,
            "segmentation": encode(a),
            "visible_segmentation": encode(v),
        }
        for s, a, v in [(0.9, whole, whole), (0.8, nowhere, nowhere), (0.7, half, seen)]
    ]
    metrics = evaluate(truth, write(tmp_path / "p.json", records), protocol).metrics
    assert metrics["AP"] == pytest.approx(100 * (51 + 50 * 2 / 3) / 101)
    assert (metrics["AR1"], metrics["AR100"], metrics["AP_occ"]) == (50, 100, ap_occ)


@pytest.mark.parametrize("name", NAMES)
def test_true_masks_score_100_on_every_official_layout(tmp_path, monkeypatch, name):
    monkeypatch.setenv("AMODALBENCH_DATA", str(tmp_path))
    write_official(name, tmp_path)
    truth = load_truth(name)
    labelled = [each for each in truth.instances if each.amodal is not None]
    completions = [truth.address(each) | {"segmentation": each.amodal} for each in labelled]
    scores = amodalbench.evaluate(name, write(tmp_path / "completions.json", completions))
    assert scores.metrics == {"mIoU_full": 100, "mIoU_occ": 100}
    detections = [
        {
            "image_id": truth.frames[i.frame].id,
            "category_id": i.category_id,
            "score": 1,
            "segmentation": i.amodal,
        }
        for i in labelled
        if area(i.visible)
    ]
    assert amodalbench.evaluate(name, write(tmp_path / "detections.json", detections)).metrics["AP"] == 100
