"""What holds across labelling tools, and their exports as COCO."""

import base64
import io
import json

import numpy as np
import pytest
from labelling_files import (
    FAULTS,
    REFERENCE,
    SQUARE,
    areas,
    box,
    image,
    load,
    shape,
    write_cvat,
    write_labelme,
)
from official_layouts import picture
from PIL import Image

import amodalbench
from amodalbench.data.pixels import require_images
from amodalbench.masks import rle
from amodalbench.masks.rle import placed, without


def labelme_mask(label, mask, group):
    x0, y0, x1, y1 = rle.box(rle.encode(mask))
    Image.fromarray(mask[y0:y1, x0:x1].astype(np.uint8)).save(file := io.BytesIO(), "PNG")
    text = base64.b64encode(file.getvalue()).decode()
    return shape(label, [(x0, y0), (x1 - 1, y1 - 1)], "mask", group, mask=text)


def test_both_tools_score_as_coco_does(tmp_path):
    names, images, annotations, xml = ("ball", "cup", "ball"), [], [], ""
    completions, detections = [], []
    for number in range(3):
        made, drawn, elements = picture(number, width=80), [], ""
        images.append({"id": number, "file_name": f"{number}.png", "height": 64, "width": 80})
        for k, name in enumerate(names):
            ids = {"image_id": number, "category_id": 1 + k % 2}
            masks = {"segmentation": [made.polygons[k]], "visible_mask": rle.encode(made.visible[k])}
            annotations.append({"id": len(annotations) + 1, **ids, **masks})
            guess = rle.encode(np.roll(made.amodal[k], number + k, axis=1))
            completions.append({"annotation_id": len(annotations), "segmentation": guess})
            detections.append({**ids, "score": 1 / len(annotations), "segmentation": guess})
            points = np.reshape(made.polygons[k], (-1, 2)).tolist()
            drawn += [shape(f"{name}_amodal", points, group=k)]
            drawn += [labelme_mask(f" {name.upper()}_Visible", made.visible[k], k)]
            text = ";".join(f"{x},{y}" for x, y in points)
            elements += f'<polygon label="{name}" points="{text}" z_order="{1 - k}"/>'
        write_labelme(tmp_path / f"labelme/{number}.json", drawn)
        xml += image(elements, number)
    categories = [{"id": 1, "name": "ball"}, {"id": 2, "name": "cup"}]
    coco = tmp_path / "coco.json"
    coco.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    for predictions in (completions, detections):
        truths = (coco, tmp_path / "labelme", write_cvat(tmp_path / "labels.txt", xml))
        expected, *found = (
            amodalbench.evaluate(it, predictions, breakdown=True, intervals=True) for it in truths
        )
        assert 10 < next(iter(expected.metrics.values())) < 90
        for scores in found:
            for part in ("metrics", "counts", "breakdown", "intervals"):
                assert getattr(scores, part) == getattr(expected, part)


@pytest.mark.parametrize("form", ["xml", "coco"])
def test_shapes_at_one_depth_never_pass_for_unoccluded_objects(form, tmp_path, cli):
    path = write_cvat(tmp_path / "a", image(box((0, 0, 10, 10), z_order=0) + box((20, 0, 30, 10), z_order=0)))
    if form == "coco":
        shapes = [{"image_id": 0, "segmentation": [[x, 0, x + 9, 0, x, 9]], "z_order": 0} for x in (0, 20)]
        path.write_text(json.dumps({"images": [{"id": 0, "height": 64, "width": 80}], "annotations": shapes}))
    status, _, err = cli("run", "vm", path)
    assert status == 2 and "data paste" in err
    assert [each.amodal for each in load(path).as_modal().instances] == [None, None]


def test_run_length_arithmetic_equals_dense():
    rng = np.random.default_rng(0)
    for _ in range(200):
        small, other = (
            rng.random((4, 7)) < rng.choice([0, 0.5, 1]),
            rng.random((5, 6)) < rng.choice([0, 0.5, 1]),
        )
        left, top = rng.integers(-8, 9, 2)
        canvas = np.zeros((40, 40), bool)
        canvas[10 + top : 14 + top, 10 + left : 17 + left] = small
        dense = canvas[10:15, 10:16]
        assert placed(small, left, top, 5, 6) == rle.encode(dense)
        assert without(rle.encode(dense), rle.encode(other)) == rle.encode(dense & ~other)


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize("export", ["cvat", "coco_instances"])
def test_datumaro_s_exports_hold_the_objects_that_it_reads(export, split):
    expected = json.loads((REFERENCE / "datumaro/expected.json").read_text())[export][split]
    dataset = load(REFERENCE / "datumaro" / export, split)
    found = [[dataset.categories[it.category_id], it.amodal["counts"]] for it in dataset.instances]
    assert sorted(found) == expected and len(found) == 5
    assert not any(each.crowd for each in dataset.instances)
    require_images(dataset)


def test_a_background_shape_cuts_a_hole(tmp_path):
    dataset = load(FAULTS / "cvat-background-hole.xml")
    assert (areas(dataset), dataset.categories) == ([(1200, 1200)], {1: "washer"})
    assert amodalbench.evaluate(dataset, FAULTS / "cvat-background-hole.json").metrics["mIoU_full"] == 100
    under = box((0, 0, 40, 40)) + box((0, 0, 30, 30), z_order=1, group_id=1)
    over = box((0, 0, 9, 9), "background", z_order=2, group_id=1) + box((0, 0, 5, 5), z_order=3)
    assert areas(load(write_cvat(tmp_path / "a.xml", image(under + over)))) == [
        (1600, 756),
        (819, 819),
        (25, 25),
    ]
    drawn = [shape("a", SQUARE), shape("_background_", [(0, 0), (20, 20)], "rectangle"), shape("a", SQUARE)]
    assert areas(load(write_labelme(tmp_path / "1.json", drawn))) == [(300, None), (400, None)]


def write_coco(path, name="a.png", **more):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (80, 64)).save(path.parent / name)
    annotation = {"id": 0, "image_id": 0, "category_id": 1, "segmentation": [np.ravel(SQUARE).tolist()]}
    images = [{"id": 0, "file_name": name, "height": 64, "width": 80}]
    annotations = [annotation, annotation | {"id": 1, **more}]
    path.write_text(json.dumps({"images": images, "annotations": annotations}))
    return path


def test_a_roboflow_export_has_three_splits(tmp_path):
    for name in ("train", "valid", "test"):
        write_coco(tmp_path / name / "_annotations.coco.json", f"{name}0.jpg")
    for split, name in (("train", "train"), ("val", "valid"), ("test", "test")):
        for dataset in (load(tmp_path, split), load(tmp_path / name)):
            assert dataset.root / dataset.frames[0].path == tmp_path / name / f"{name}0.jpg"


@pytest.mark.parametrize(
    ("written", "ignored"), [(1, True), (True, True), ("1", True), (0, False), (None, False)]
)
def test_an_ignored_object_is_not_missed(written, ignored, tmp_path):
    truth = write_coco(tmp_path / "a.json", ignore=written, segmentation=[[50, 50, 60, 50, 60, 60]])
    found = [{"image_id": 0, "category_id": 1, "score": 1, "segmentation": [np.ravel(SQUARE).tolist()]}]
    assert amodalbench.evaluate(truth, found).metrics["AR100"] == (100 if ignored else 50)


def test_one_photo_under_two_ids_is_named(cli):
    status, out, _ = cli("data", "check", FAULTS / "one-file-two-ids.json")
    assert status == 1
    assert "PROBLEM 1 image(s) repeat the file of another; the first is a.png, with the ids 1 and 3" in out


def test_real_exports(real):
    folder = real / "labelling-tools"
    photo = load(folder / "labelme_2011_000003.json")
    assert [photo.categories[each.category_id] for each in photo.instances] == ["person", "person", "bottle"]
    assert sum(photo.left_out.values()) == 1
    stills = load(folder / "cvat_images_fixture.xml")
    assert (len(stills.frames), len(stills.instances), sum(stills.left_out.values())) == (6, 6, 6)
    assert areas(stills)[0] == (8, None) and "Test, Train, Validation" in stills.notes[0]
    video = load(folder / "cvat_video_fixture.xml")
    assert (len(video.frames), areas(video), sum(video.left_out.values())) == (4, [(7, None)], 2)
