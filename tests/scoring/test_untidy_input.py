"""Files as people really have them: the right value, or a message that names file, record and field."""

import json

import numpy as np
import pytest
import scoring_files as make
from pycocotools import mask as coco
from scoring_files import BOXES, HEIGHT, REFERENCE, WIDTH, code, polygon, rectangle, uncompressed, write

import amodalbench
from amodalbench.data.formats.jsonfile import MAX_FILE_BYTES
from amodalbench.data.reading import read_dataset
from amodalbench.errors import BadInput
from amodalbench.scoring import evaluate

PERFECT = {"detection": ("AP", "AR100", "AP_occ"), "completion": ("mIoU_full", "mIoU_occ")}
BOTH = pytest.mark.parametrize("records", [make.detections, make.completions])


@pytest.fixture
def score(tmp_path):
    def run(predictions, truth=None, *arguments, **options):
        path = tmp_path / "found.json"
        path.write_bytes(predictions if isinstance(predictions, bytes) else json.dumps(predictions).encode())
        dataset = read_dataset(write(tmp_path / "truth.json", truth or make.truth()))
        return evaluate(dataset, path, *arguments, breakdown=True, intervals=True, **options)

    return run


@pytest.fixture
def refusal(score):
    def run(*arguments):
        with pytest.raises(BadInput) as caught:
            score(*arguments)
        return str(caught.value)

    return run


def is_perfect(scores):
    return all(scores.metrics[name] == 100 for name in PERFECT[scores.task])


def test_no_detections(score):
    assert set(score([]).metrics.values()) == {0}


def test_a_file_that_stops_early_is_said_to(score):
    truth, found = (json.loads((REFERENCE / f"{name}.json").read_text()) for name in ("truth", "detections"))
    first = [each for each in found if each["image_id"] == found[0]["image_id"]]
    assert any(note.startswith("59 of the 60 images") for note in score(first, truth).notes)
    assert not any("no detection" in note for note in score(found, truth).notes)


def test_data_check_notices_swapped_masks(cli, tmp_path):
    truth = make.truth()
    assert "swapped" not in cli("data", "check", write(tmp_path / "right.json", truth))[1]
    for each in truth["annotations"]:
        each["segmentation"], each["visible_mask"] = each["visible_mask"], each["segmentation"]
    assert "Are the two swapped?" in cli("data", "check", write(tmp_path / "swapped.json", truth))[1]


def test_no_completions(score):
    for scores in (score([], task="completion"), score([], None, "eoras")):
        assert (scores.metrics["mIoU_full"], scores.counts["missing"]) == (0, 2)


@pytest.mark.parametrize("emptied", [["annotations"], ["annotations", "images", "categories"]])
@pytest.mark.parametrize("task", ["detection", "completion"])
def test_no_truth(score, task, emptied):
    scores = score([], make.truth() | {key: [] for key in emptied}, task=task)
    assert set(scores.metrics.values()) == {None}
    assert scores.notes


def test_the_order_of_the_truths_lists_changes_nothing(tmp_path):
    truth = json.loads((REFERENCE / "truth.json").read_text())
    turned = write(
        tmp_path / "turned.json", truth | {key: truth[key][::-1] for key in ("categories", "images")}
    )
    first, second = (
        amodalbench.evaluate(path, REFERENCE / "detections.json", breakdown=True, intervals=True)
        for path in (REFERENCE / "truth.json", turned)
    )
    assert first == second


def test_an_empty_class_shifts_no_label(score):
    names = dict(enumerate(["cyclist", "pedestrian", "rider", "car", "tram", "truck", "van", "misc"], 1))
    shapes = {id_: [polygon(4 * id_, 0, 4 * id_ + 4, 9)] for id_ in names if id_ != 3}
    truth = make.truth() | {
        "categories": [{"id": id_, "name": name} for id_, name in names.items()],
        "annotations": [
            {"id": c, "image_id": 1, "category_id": c, "a_segm": s, "i_segm": s} for c, s in shapes.items()
        ],
    }
    scores = score(
        [{"image_id": 1, "category_id": c, "score": 1, "segmentation": s} for c, s in shapes.items()], truth
    )
    assert (scores.metrics["AP"], scores.counts["classes"]) == (100, 7)
    by_class = {group.name: group.metrics["AP"] for group in scores.breakdown["class"]}
    assert by_class == dict.fromkeys(names.values(), 100) | {"rider": None}


def test_one_perfect_and_one_missed(score):
    records = make.completions()
    records[1]["segmentation"] = code(*BOXES[1][1])
    scores = score(records)
    assert (scores.metrics["mIoU_occ"], scores.counts["mIoU_occ"]) == (50, 2)


def test_an_object_without_a_completion_is_scored_as_empty(score):
    scores = score(make.completions()[:1])
    assert scores.metrics == {"mIoU_full": 50, "mIoU_occ": 50}
    assert (scores.counts["objects"], scores.counts["missing"]) == (2, 1)
    assert "no completion" in scores.notes[0]


@pytest.mark.parametrize("lacking", [1, 2])
def test_truth_without_visible_masks(score, refusal, lacking):
    truth = make.truth()
    for annotation in truth["annotations"][:lacking]:
        del annotation["visible_mask"]
    for protocol in ("standard", "aisformer"):
        scores = score(make.detections(), truth, protocol)
        assert [scores.metrics[name] for name in ("AP", "AP_occ", "AP_visible")] == [100, None, None]
        assert "no visible mask" in scores.notes[0]
    message = refusal(make.completions(), truth)
    assert "truth.json" in message and "`visible_mask`" in message
    assert ("annotation_id 11" in message) == (lacking == 1)


@BOTH
def test_a_mask_of_the_wrong_size(refusal, records):
    found = records()
    found[1]["segmentation"] = code(0, 0, 5, 5, height=WIDTH, width=HEIGHT)
    message = refusal(found)
    assert all(part in message for part in ("found.json", "record [1]", "image 2", "40×30", "30×40"))


def rle(counts, size=(HEIGHT, WIDTH)):
    return {"size": size, "counts": counts}


GOOD = code(3, 3, 20, 20)["counts"]
BAD_MASKS = [
    *map(
        rle,
        ["", GOOD[:-1], GOOD[:-2], GOOD + "5", "O" + GOOD, "o" * 40 + "0", f"b'{GOOD}", "é" + GOOD, "0\0"],
    ),
    *map(rle, [[], [5, 5], [-1, 1201], [2**32, 1200], [600.5, 599.5], None, "0" * 5000]),
    rle(GOOD, [HEIGHT]),
    rle("0", [10**6, 10**6]),
    {"counts": GOOD},
    GOOD,
    None,
    [[0, 0, 1e12, 0, 5, 5]],
    [[0, 0, float("nan"), 0, 5, 5]],
    [[0, 0, 19_000, 0] * 200],
    [[0, 0], [9, 0], [9, 9]],
    [0, 0, [9, 0, 9, 9]],
    [[0, 0, 9, 0, 9, 9], 3],
    [rle(GOOD[:-2])],
]


@pytest.mark.parametrize("mask", BAD_MASKS)
def test_a_corrupt_mask(refusal, mask):
    for records in (make.detections(), make.completions()):
        records[1]["segmentation"] = mask
        assert "found.json: record [1], segmentation" in refusal(records)
    truth = make.truth()
    truth["annotations"][1]["segmentation"] = mask
    assert "truth.json: annotations[1] (id 12, image 2), segmentation" in refusal([], truth)


@pytest.mark.parametrize(
    ("records", "field", "value"),
    [
        (make.detections, "image_id", 3),
        (make.detections, "image_id", None),
        (make.detections, "image_id", True),
        (make.detections, "category_id", 2),
        (make.detections, "category_id", 1.5),
        (make.detections, "score", float("nan")),
        (make.detections, "score", float("inf")),
        (make.detections, "score", "nan"),
        (make.detections, "score", [0.5]),
        (make.detections, "visible_segmentation", rle("123")),
        (make.completions, "annotation_id", 13),
        (make.completions, "annotation_id", 11),
        (make.completions, "annotation_id", None),
        (make.completions, "image_id", 1),
    ],
)
def test_a_bad_field_of_a_prediction(refusal, records, field, value):
    found = records()
    found[1][field] = value
    assert f"found.json: record [1], {field}" in refusal(found)


@pytest.mark.parametrize(
    ("section", "field", "value"),
    [
        ("annotations", "image_id", 3),
        ("annotations", "category_id", 2),
        ("annotations", "iscrowd", "perhaps"),
        ("annotations", "visible_mask", code(0, 0, 1, 1, height=7)),
        ("images", "id", 1),
        ("images", "height", 0),
        ("images", "height", 10**9),
        ("images", "width", None),
        ("categories", "id", 1),
    ],
)
def test_a_bad_field_of_the_truth(refusal, section, field, value):
    truth = make.truth()
    truth[section][1][field] = value
    message = refusal([], truth)
    assert f"truth.json: {section}[1]" in message and field in message


@pytest.mark.parametrize(
    "content",
    [
        b"",
        json.dumps(make.detections()).encode()[:-20],
        b"\x1f\x8b\x08\xff",
        b"{}",
        b"[7]",
        b"[]\n[]",
        b"[" * 10**5,
    ],
    ids=lambda content: repr(content[:8]),
)
def test_a_file_that_is_neither_truth_nor_predictions(tmp_path, refusal, content):
    assert "found.json" in refusal(content)
    with pytest.raises(BadInput, match=r"found\.json"):
        read_dataset(tmp_path / "found.json")


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(BadInput, match="limit of 2 GiB"):
        read_dataset(tmp_path / "huge.json")


def with_empty_runs(box):
    first, *rest = uncompressed(rectangle(*box))["counts"]
    padded = coco.frPyObjects(rle([first, 0, 0, *rest, 0], [HEIGHT, WIDTH]), HEIGHT, WIDTH)
    return rle(padded["counts"].decode())


@BOTH
@pytest.mark.parametrize(
    "spelling",
    [
        lambda box: [polygon(*box)],
        lambda box: polygon(*box),
        lambda box: [[1, 1, 30, 30], [], [*polygon(*box), 7]],
        lambda box: [polygon(*box[:3], box[1] + 4), polygon(box[0], box[1] + 4, *box[2:])],
        lambda box: uncompressed(rectangle(*box)),
        lambda box: {
            key: np.array(value, float).tolist() for key, value in uncompressed(rectangle(*box)).items()
        },
        lambda box: [code(*box)],
        with_empty_runs,
        lambda box: rle(str(code(*box)["counts"].encode())),
    ],
)
def test_every_spelling_of_a_mask(score, records, spelling):
    found, truth = records(), make.truth()
    for record, annotation, (amodal, visible) in zip(found, truth["annotations"], BOXES, strict=True):
        record["segmentation"] = annotation["segmentation"] = spelling(amodal)
        annotation["visible_mask"] = spelling(visible)
    assert is_perfect(score(found))
    assert score(found) == score(records(), truth) == score(found, truth) == score(records())


@BOTH
def test_a_byte_order_mark(tmp_path, score, records):
    marked = tmp_path / "marked.json"
    marked.write_text(json.dumps(make.truth()), "utf-8-sig")
    assert is_perfect(score(json.dumps(records(), indent=1).encode("utf-8-sig")))
    assert is_perfect(evaluate(read_dataset(marked), tmp_path / "found.json"))


@BOTH
@pytest.mark.parametrize(
    ("in_truth", "in_predictions"),
    [
        (int, str),
        (str, int),
        (float, int),
        (int, float),
        ("{:06d}".format, int),
        (lambda n: n - 1,) * 2,
        ("x{}".format,) * 2,
        (lambda n: n + 2**70,) * 2,
    ],
)
def test_every_spelling_of_an_id(score, records, in_truth, in_predictions):
    def respell(items, spell):
        return [
            {key: spell(value) if key.endswith("id") else value for key, value in each.items()}
            for each in items
        ]

    truth = {section: respell(items, in_truth) for section, items in make.truth().items()}
    assert is_perfect(score(respell(records(), in_predictions), truth))


@BOTH
def test_fields_that_we_dont_use_may_hold_anything(score, records):
    odd, truth = {"bbox": [float("nan")], "area": [None], "extra": {"a": 1}}, make.truth()
    truth["annotations"] = [each | odd | {"iscrowd": False} for each in truth["annotations"]]
    truth["images"] *= 2
    assert is_perfect(score([each | odd for each in records()], truth))


@pytest.mark.parametrize("id_", [0, None])
def test_annotation_ids_that_repeat_or_are_absent(score, refusal, id_):
    truth = make.truth()
    truth["annotations"] = [each | {"id": id_} for each in truth["annotations"]]
    assert is_perfect(score(make.detections(), truth))
    assert "image_id and region" in refusal([{"annotation_id": 0, "segmentation": []}], truth)
    by_place = [{"image_id": n, "region": 1, "segmentation": code(*a)} for n, (a, _) in enumerate(BOXES, 1)]
    assert is_perfect(score(by_place, truth))


@pytest.mark.parametrize(
    ("field", "value"), [("video_id", "8"), ("track_id", 0), ("frame", 1), ("frame", None)]
)
def test_an_unknown_video_address(tmp_path, field, value):
    mask = rectangle(0, 0, 9, 9)
    truth, record = make.video_set([("007", 3, 0, mask, mask)]), make.video_completion(7, "3", 0, mask)
    assert evaluate(truth, write(tmp_path / "p.json", [record])).metrics["mIoU_full"] == 100
    with pytest.raises(BadInput, match=rf"p\.json: record \[0\], {field}"):
        evaluate(truth, write(tmp_path / "p.json", [record | {field: value}]))


def test_a_protocol_of_the_other_task(refusal):
    assert "`eoras` scores only completion" in refusal(make.detections(), None, "eoras")
    assert "`aisformer` scores only detection" in refusal(make.completions(), None, "aisformer")
    assert "choose from standard" in refusal([], None, "coco")


@pytest.mark.parametrize(
    ("endings", "reason"),
    [
        (["1", "O"], "covers 1201 pixels"),  # with one pixel too many and one too few, the total is right
        (["0" * 2500], "more than any mask of this size needs"),
    ],
)
def test_a_corrupt_mask_is_refused_even_past_the_best_100(endings, reason, refusal):
    good, blank = make.detections()[0], code(0, 0, 0, 0)
    masks = [blank | {"counts": blank["counts"] + ending} for ending in endings]
    message = refusal([good] * 100 + [good | {"score": 0.1, "segmentation": mask} for mask in masks])
    assert "record [100], segmentation" in message and reason in message
