"""Predictions whose ids are all valid, but name other things than their author meant."""

import json
from pathlib import Path

import pytest
import scoring_files as make
from PIL import Image
from scoring_files import REFERENCE, code, rectangle, write

import amodalbench

FAULTS = Path(__file__).parents[1] / "faults"


def kinds(scores):
    return {note.kind: note.count for note in scores.caveats}


@pytest.mark.parametrize("truth", ["test", "test/000002"])
def test_bop_results_name_an_image_by_scene_and_number(truth, work):
    folder = FAULTS / "bop-results"
    assert amodalbench.evaluate(folder / truth, folder / "predictions.json").metrics["AP"] == pytest.approx(
        100
    )


def test_results_of_another_scene_are_never_taken_for_this_one(work, tmp_path):
    folder = FAULTS / "bop-results"
    found = json.loads((folder / "predictions.json").read_text())
    with pytest.raises(amodalbench.BadInput, match="'7/3' is not in the truth"):
        amodalbench.evaluate(folder / "test", [found[0] | {"scene_id": 7}])
    mixed = [each | {"scene_id": scene} for each in make.detections() for scene in (1, 2)]
    with pytest.raises(amodalbench.BadInput, match="image 1 is in several scenes"):
        amodalbench.evaluate(write(tmp_path / "truth.json", make.truth()), mixed)


def test_shifted_class_ids_are_noted():
    folder = FAULTS / "class-ids-off-by-one"
    scores = amodalbench.evaluate(folder / "truth.json", folder / "predictions.json")
    assert scores.metrics["AP"] == 0
    assert "such as 0 for 1 (jar). The ids look shifted" in scores.notes[-1]


def test_masks_numbered_in_another_order_are_noted(tmp_path):
    truth, boxes = make.truth(), [(0, 0, 10, 10), (20, 10, 40, 30), (12, 0, 18, 9)]
    truth["annotations"] = [
        {"id": n, "image_id": 1, "category_id": 1, "segmentation": code(*box), "visible_mask": code(*box)}
        for n, box in enumerate(boxes, 1)
    ]
    for name, box in zip((2, 1, 3), boxes, strict=True):
        (tmp_path / f"masks/{name}").mkdir(parents=True)
        Image.fromarray(rectangle(*box)).save(tmp_path / f"masks/{name}/1.png")
    scores = amodalbench.evaluate(write(tmp_path / "truth.json", truth), tmp_path / "masks")
    assert kinds(scores)["renumbered objects"] == 2

    # A method that outlines a neighbour, and gets that neighbour right too, has made an ordinary mistake.
    listed = [{"annotation_id": n, "segmentation": code(*boxes[1])} for n in (1, 2)]
    assert "renumbered objects" not in kinds(amodalbench.evaluate(tmp_path / "truth.json", listed))
    assert "renumbered objects" not in kinds(amodalbench.evaluate(tmp_path / "truth.json", listed[:1]))


@pytest.mark.parametrize("name", ["detections", "completions"])
def test_ordinary_mistakes_raise_no_suspicion(name):
    scores = amodalbench.evaluate(REFERENCE / "truth.json", REFERENCE / f"{name}.json")
    assert not {"shifted classes", "renumbered objects"} & set(kinds(scores))


def test_records_keep_their_numbers_when_a_foreign_class_is_left_out(tmp_path):
    truth = make.truth()
    classes = [{"id": 0, "name": "zebra"}, *(it | {"id": it["id"] + 10} for it in truth["categories"])]
    ours = [each | {"category_id": each["category_id"] + 10} for each in make.detections()]
    whole = {"categories": classes, "annotations": [ours[0] | {"category_id": 0}, *ours]}
    files = write(tmp_path / "truth.json", truth), write(tmp_path / "p.json", whole)
    assert kinds(amodalbench.evaluate(*files))["foreign class"] == 1
    assert amodalbench.objects(*files).detection.tolist() == [1, 2]
    ours[1]["score"] = None
    with pytest.raises(amodalbench.BadInput, match=r"record \[2\], score"):
        amodalbench.evaluate(files[0], write(files[1], whole))
