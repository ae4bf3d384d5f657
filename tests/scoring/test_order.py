import cv2
import numpy as np
import pytest
from scoring_files import rectangle, video_completion, video_set

import amodalbench
from amodalbench.api import load_truth
from amodalbench.masks import rle

# A is behind B, which is behind C. D is behind C too, but a gap parts their visible masks.
VISIBLE = [
    rectangle(0, 0, 5, 10),
    rectangle(5, 0, 10, 10),
    rectangle(10, 0, 20, 10),
    rectangle(22, 0, 30, 10),
]
AMODAL = [rectangle(0, 0, 8, 10), rectangle(5, 0, 13, 10), VISIBLE[2], rectangle(18, 0, 30, 10)]
SAMPLES = {"osd-amodal-sada": 182, "cocoa-sample": 49}  # the pairs that PCNet's authors' code orders


def test_the_object_that_covers_more_of_the_other_is_behind():
    order = amodalbench.occlusion_order(np.array(VISIBLE), np.array(AMODAL))
    assert order.tolist() == [[0, -1, 0, 0], [1, 0, -1, 0], [0, 1, 0, 1], [0, 0, -1, 0]]


def test_a_tie_an_empty_mask_and_no_masks_give_no_order():
    both, nothing = VISIBLE[0] | VISIBLE[1], rectangle(0, 0, 0, 0)
    assert not amodalbench.occlusion_order([*VISIBLE[:2], nothing], [both, both, nothing]).any()
    assert amodalbench.occlusion_order(np.zeros((0, 4, 4), bool), np.zeros((0, 4, 4), bool)).shape == (0, 0)


@pytest.mark.parametrize("amodal", [AMODAL[:2], AMODAL[0], 0.7 * np.array(AMODAL)])
def test_masks_of_another_shape_or_probabilities_are_refused(amodal):
    with pytest.raises(amodalbench.BadInput, match="the masks must"):
        amodalbench.occlusion_order(VISIBLE, amodal)


@pytest.mark.parametrize(
    ("masks", "expected"),
    [
        (AMODAL, 100),
        (VISIBLE, 0),  # predicting no order is wrong
        ([AMODAL[0], VISIBLE[1], rectangle(8, 0, 20, 10), VISIBLE[3]], 50),
    ],
)
def test_order_accuracy_counts_touching_pairs(masks, expected):
    truth = video_set([("v", n, 0, *pair) for n, pair in enumerate(zip(AMODAL, VISIBLE, strict=True))])
    listed = [video_completion("v", n, 0, mask) for n, mask in enumerate(masks)]
    scores = amodalbench.evaluate(truth, listed, "pcnet")
    assert (scores.metrics["order_accuracy"], scores.counts["order_accuracy"]) == (expected, 2)
    assert "order_accuracy" not in amodalbench.evaluate(truth, listed).metrics


@pytest.mark.parametrize(
    ("name", "in_front", "expected"),
    [
        ("osd-amodal-sada", "larger", 58.79),
        ("osd-amodal-sada", "smaller", 41.21),
        ("osd-amodal-sada", "lower", 58.24),
        ("cocoa-sample", "larger", 46.94),
        ("cocoa-sample", "smaller", 53.06),
        ("cocoa-sample", "lower", 44.90),
    ],
)
def test_the_rules_score_as_in_the_authors_code(name, in_front, expected, real, work, monkeypatch):
    monkeypatch.setenv("AMODALBENCH_DATA", str(real))
    scores = amodalbench.run("order-rule", name, protocol="pcnet", set={"model.in_front": in_front}).scores
    assert scores.counts["order_accuracy"] == SAMPLES[name]
    assert scores.metrics["order_accuracy"] == pytest.approx(expected, abs=0.005)


def hull(visible):
    """As scikit-image draws it: around the middles of the pixels' edges."""
    points = 2 * np.argwhere(visible)[:, None, ::-1] + [(1, 0), (-1, 0), (0, 1), (0, -1)]
    corners = cv2.convexHull(points.reshape(-1, 2).astype(np.int32))[:, 0]
    y, x = np.ogrid[: 2 * visible.shape[0] : 2, : 2 * visible.shape[1] : 2]
    inside = np.ones(visible.shape, bool)
    for (x0, y0), (x1, y1) in zip(corners, np.roll(corners, -1, axis=0), strict=True):
        inside &= (x1 - x0) * (y - y0) >= (y1 - y0) * (x - x0)
    return inside


@pytest.mark.parametrize(
    ("name", "convex", "pooled"), [("osd-amodal-sada", 93.41, 75.889), ("cocoa-sample", 79.59, 80.266)]
)
def test_hulls_and_visible_masks_score_as_in_the_authors_code(name, convex, pooled, real, monkeypatch):
    monkeypatch.setenv("AMODALBENCH_DATA", str(real))
    truth = load_truth(name)
    seen = [each for each in truth.instances if rle.area(each.visible)]
    hulls = [
        truth.address(each) | {"segmentation": rle.encode(hull(rle.decode(each.visible)))} for each in seen
    ]
    visible = [truth.address(each) | {"segmentation": each.visible} for each in seen]
    assert amodalbench.evaluate(truth, hulls, "pcnet").metrics["order_accuracy"] == pytest.approx(
        convex, abs=0.005
    )
    assert amodalbench.evaluate(truth, visible, "pcnet").metrics["mIoU_full"] == pytest.approx(
        pooled, abs=0.0005
    )
