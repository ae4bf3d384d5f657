"""Seeded random cases against pycocotools and against dense masks."""

import copy
import os
import subprocess
import sys

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.ndimage import binary_erosion
from scoring_files import HEIGHT, WIDTH, random_box, uncompressed, video_completion, video_set, write

from amodalbench.data.reading import read_dataset
from amodalbench.masks import rle
from amodalbench.masks.rle import checked_areas, from_lengths, venn
from amodalbench.scoring import evaluate
from amodalbench.scoring.scores import draw


def random_case(seed, tied=True):
    rng = np.random.default_rng(seed)
    images = [{"id": int(n), "height": HEIGHT, "width": WIDTH} for n in rng.permutation(5) + 1]
    annotations, detections = [], []

    def masks():
        amodal = random_box(rng)
        visible = amodal & ~random_box(rng) if rng.random() < 0.6 else amodal
        return amodal, visible, {"image_id": int(rng.integers(1, 6)), "category_id": int(rng.choice([2, 5]))}

    for id_ in range(1, 40):
        amodal, visible, ids = masks()
        annotations.append(
            ids
            | {"id": id_, "iscrowd": int(rng.random() < 0.1), "area": int(amodal.sum())}
            | {"segmentation": rle.encode(amodal), "inmodal_seg": rle.encode(visible)}
        )
    for number in range(200 if seed % 4 == 3 else 70):
        amodal, visible, ids = masks()
        if number >= 70:  # past the limit of 100 for one image and class
            ids = {"image_id": 1, "category_id": 2}
        score = round(rng.random(), 1 if tied else 12)
        detections.append(
            ids
            | {
                "score": score,
                "segmentation": rle.encode(amodal),
                "visible_segmentation": rle.encode(visible),
            }
        )
    categories = [{"id": id_, "name": str(id_)} for id_ in (5, 9, 2)]
    return {"info": {}, "images": images, "categories": categories, "annotations": annotations}, detections


def pycocotools(truth, detections, gt_area=None, pred_area=None, limits=(0, 1e10)):
    """AP, AP50, AP75, AR1, AR10 and AR100. The two functions replace `area`, which `limits` then filters."""
    gt = COCO()
    gt.dataset = copy.deepcopy(truth)
    gt.createIndex()
    found = gt.loadRes(copy.deepcopy(detections))
    for coco, area in ((gt, gt_area), (found, pred_area)):
        for record in coco.anns.values() if area else ():
            record["area"] = area(record)
    evaluator = COCOeval(gt, found, "segm")
    evaluator.params.areaRng, evaluator.params.areaRngLbl = [list(limits)], ["all"]
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return (100 * evaluator.stats[[0, 1, 2, 6, 7, 8]]).tolist()


def seen_share(field):
    def share(record):
        amodal = rle.area(record["segmentation"])
        return rle.area(record[field]) / amodal if amodal else np.nan

    return share


def ours(tmp_path, truth, detections, *arguments, **options):
    dataset = read_dataset(write(tmp_path / "truth.json", truth))
    return evaluate(dataset, write(tmp_path / "found.json", detections), *arguments, **options)


@pytest.mark.parametrize("seed", range(12))
def test_ap_is_pycocotools(tmp_path, seed):
    truth, detections = random_case(seed)
    scores = ours(tmp_path, truth, detections, breakdown=True)
    share = seen_share("inmodal_seg")
    occluded = pycocotools(
        truth, detections, lambda r: np.nan_to_num(share(r), nan=1), lambda r: 0, (0, 0.85)
    )
    visible = pycocotools(
        truth | {"annotations": [r | {"segmentation": r["inmodal_seg"]} for r in truth["annotations"]]},
        [r | {"segmentation": r["visible_segmentation"]} for r in detections],
    )
    expected = [*pycocotools(truth, detections), occluded[0], visible[0]]
    assert list(scores.metrics.values()) == pytest.approx(expected, abs=1e-9)
    assert 0 < scores.metrics["AP"] < 100
    by_class = [group.metrics["AP"] for group in scores.breakdown["class"] if group.count]
    assert np.mean(by_class) == pytest.approx(expected[0])

    authors = pycocotools(truth, detections, share, seen_share("visible_segmentation"), (0, 0.85))
    assert ours(tmp_path, truth, detections, "aisformer").metrics["AP_occ"] == pytest.approx(
        authors[0], abs=1e-9
    )


def test_ap_by_size_is_pycocotools(tmp_path):
    truth, detections = random_case(0)
    for record in (*truth["annotations"], *detections):
        for field in record.keys() & {"segmentation", "inmodal_seg", "visible_segmentation"}:
            record[field] = rle.encode(np.kron(rle.decode(record[field]), np.ones((6, 6), bool))[:, ::3])
    for image in truth["images"]:
        image.update(height=6 * HEIGHT, width=2 * WIDTH)
    groups = ours(tmp_path, truth, detections, breakdown=True).breakdown["size"]
    medium = pycocotools(truth, detections, lambda r: rle.area(r["segmentation"]), limits=(32**2, 96**2))
    assert groups[1].metrics["AP"] == pytest.approx(medium[0])
    assert 0 < groups[1].count < sum(group.count for group in groups)


def test_a_replicate_is_the_ap_of_a_file_with_the_drawn_images(tmp_path, monkeypatch):
    monkeypatch.setattr("amodalbench.scoring.scores.MANY_UNITS", 0)  # so that no replicate is widened
    truth, detections = random_case(1, tied=False)
    scores = ours(tmp_path, truth, detections, intervals=True)
    weights = draw(read_dataset(tmp_path / "truth.json"), 3).weights[1:].astype(int)
    for number, times in enumerate(weights):
        drawn = list(enumerate(np.repeat(np.arange(1, 6), times).tolist(), 1))

        def copies(records, drawn=drawn):
            return [r | {"image_id": new} for new, old in drawn for r in records if r["image_id"] == old]

        annotations = [r | {"id": id_} for id_, r in enumerate(copies(truth["annotations"]), 1)]
        expected = pycocotools(truth | {"annotations": annotations}, copies(detections))
        replicate = [values[number] for values in scores.replicates.values()]
        assert replicate[:6] == pytest.approx(expected, abs=1e-3)


def iou(a, b):
    return (a & b).sum() / max((a | b).sum(), 1)


@pytest.mark.parametrize("seed", range(6))
def test_miou_is_the_dense_result(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows, predicted = [], []
    for address in [(video, track, index) for video in "ab" for track in range(4) for index in range(3)]:
        amodal = random_box(rng)
        # As tracked masks do, some visible ones stray outside the amodal mask.
        rows.append(
            (
                *address,
                amodal,
                amodal & ~random_box(rng) | (rng.random(amodal.shape) < rng.choice([0, 0.003])),
            )
        )
        predicted.append([amodal, random_box(rng), rng.random(amodal.shape) < 0.5, None][rng.integers(4)])
    records = [video_completion(*row[:3], q) for row, q in zip(rows, predicted, strict=True) if q is not None]
    truth, path = video_set(rows), write(tmp_path / "p.json", records[::-1])
    labelled = [
        (row[3] & False if q is None else q, *row[3:], row[:3])
        for row, q in zip(rows, predicted, strict=True)
        if row[3].any()
    ]
    seen = [each for each in labelled if each[2].any()]

    def metrics(protocol):
        found = evaluate(truth, path, protocol).metrics
        return [found[name] / 100 for name in ("mIoU_full", "mIoU_occ") if found[name] is not None]

    hidden = [iou(q & ~v, a & ~v) for q, a, v, _ in seen if (a & ~v).any()]
    assert metrics("standard") == pytest.approx(
        [np.mean([iou(q, a) for q, a, _, _ in seen]), np.mean(hidden)]
    )

    shared, union = np.sum([[(q & a).sum(), (q | a).sum()] for q, a, _, _ in labelled], axis=0)
    assert metrics("pcnet") == pytest.approx([shared / union])

    def erode(mask):
        return binary_erosion(mask, np.ones((5, 5)), border_value=1)

    eroded = [score for q, a, v, _ in labelled if (score := iou(erode(q & ~v), erode(a & ~v)))]
    full = np.mean([iou(q | v, a) for q, a, v, _ in labelled])
    assert metrics("diffusion-vas") == pytest.approx([full, np.mean(eroded)])

    by_frame = [{}, {}]
    for q, a, v, (video, track, index) in seen:
        o = np.any([row[4] for row in rows if (row[0], row[2]) == (video, index) and row[1] != track], axis=0)
        for scores, (first, second) in zip(by_frame, [(v | q & o, a), (q & o, a & o)], strict=True):
            if (first != second).any():
                scores.setdefault((video, index), []).append(iou(first, second))
    expected = [np.mean([np.mean(frame) for frame in scores.values()]) for scores in by_frame]
    assert metrics("savos") == pytest.approx(expected, abs=1e-6)


def test_run_arithmetic_across_batches_and_sizes():
    rng = np.random.default_rng(0)
    sizes = [(1, 1), (3, 1), (1, 4), *rng.integers(1, 70, (600, 2))]
    dense = [[rng.random(size) < rng.choice([0, 0.001, 0.5, 1]) for size in sizes] for _ in range(3)]
    columns = [[rle.encode(mask) for mask in column] for column in dense]
    expected = [
        np.bincount((a + 2 * b + 4 * c).ravel(), minlength=8)[1:] for a, b, c in zip(*dense, strict=True)
    ]
    assert (venn(*columns)[:, 1:] == expected).all()
    assert checked_areas(columns[0]).tolist() == [mask.sum() for mask in dense[0]]
    assert [from_lengths(uncompressed(mask)["counts"], *mask.shape) for mask in dense[0]] == columns[0]
    first, second, rows = rle.spans_of(columns[0]), rle.spans_of(columns[1]), np.arange(len(sizes))[::-1]
    assert first.shared(rows, second, rows).tolist() == [(dense[0][at] & dense[1][at]).sum() for at in rows]
    boxes = [tuple(box) for box in first.boxes().T[first.area > 0].tolist()]
    assert boxes == [rle.box(mask) for mask in columns[0] if rle.area(mask)]


def test_the_longest_runs():
    side = 8192
    masks = [from_lengths(runs, side, side) for runs in ([side**2], [0, side**2], [1, side**2 - 4, 1, 1, 1])]
    assert checked_areas(masks).tolist() == [0, side**2, side**2 - 3]


def test_the_largest_frames_share_a_batch_with_the_smallest():
    side, count = 8192, 100  # together they pass 2**32 pixels
    large = from_lengths([side - 1, side + 2, side**2 - 2 * side - 1], side, side)  # it wraps two columns
    full, dot = from_lengths([0, side**2], side, side), from_lengths([0, 1], 1, 1)
    first, second = rle.spans_of([large, dot] * count), rle.spans_of([full, dot] * count)
    rows = np.arange(2 * count)
    assert first.shared(rows, second, rows).tolist() == [side + 2, 1] * count
    assert first.boxes().T.tolist() == [[0, 0, 3, side], [0, 0, 1, 1]] * count
    expected = [[0, 0, side**2 - side - 2, side + 2], [0, 0, 0, 1]] * count
    assert venn([large, dot] * count, [full, dot] * count).tolist() == expected


def test_uniting_very_long_runs_stays_within_its_buffer():
    """Four numbers of six characters fill the text that pycocotools allots, and its last byte overruns."""
    program = (
        "from amodalbench.masks import rle;"
        "mask = rle.from_lengths([2**24, 2**24 + 1000, 2**25 - 1010, 10], 8192, 8192);"
        "assert rle.union([mask, mask]) == rle.intersection([mask, mask]) == mask"
    )
    checks = {"LD_PRELOAD": "libc_malloc_debug.so.0", "MALLOC_CHECK_": "3"}  # only glibc heeds these
    subprocess.run([sys.executable, "-c", program], env=os.environ | checks, check=True)
