"""LabelMe's and CVAT's files against the same shapes in COCO form."""

import base64
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from official_layouts import picture
from PIL import Image

import amodalbench
from amodalbench import catalog
from amodalbench.catalog import Source
from amodalbench.data.formats import cvat, shapes
from amodalbench.data.pixels import read_image, read_rgb, require_images
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.rle import placed, without

REFERENCE = Path(__file__).parents[1] / "reference"
FAULTS = REFERENCE / "faults"
ROWS, COLUMNS = np.mgrid[:64, :80] + 0.5
DISC = (COLUMNS - 40) ** 2 + (ROWS - 30) ** 2 <= 10**2
SQUARE = [(10, 10), (30, 10), (30, 30), (10, 30)]


def load(path, split="test"):
    catalog.clear_caches()
    return catalog.load(Source(str(path), split))


def areas(dataset):
    masks = ((each.amodal, each.visible) for each in dataset.instances)
    return [tuple(mask and rle.area(mask) for mask in pair) for pair in masks]


def shape(label, points, kind="polygon", group=None, **more):
    return {"label": label, "points": points, "shape_type": kind, "group_id": group, **more}


def write_labelme(path, drawn, **more):
    path.parent.mkdir(parents=True, exist_ok=True)
    sizes = {"imageHeight": 64, "imageWidth": 80}
    path.write_text(json.dumps({"shapes": drawn, "imagePath": f"{path.stem}.png", **sizes, **more}))
    return path


def write_cvat(path, body):
    path.write_text(f'<?xml version="1.0"?>\n<annotations><version>1.1</version>{body}</annotations>')
    return path


def image(body, id_=0):
    return f'<image id="{id_}" name="{id_}.png" width="80" height="64">{body}</image>'


def box(corners, label="a", **more):
    fields = dict(zip(("xtl", "ytl", "xbr", "ybr"), corners, strict=True), label=label, **more)
    return "<box " + " ".join(f'{name}="{value}"' for name, value in fields.items()) + "/>"


def brush(mask, left, top):
    inside = mask[top:, left:]
    edges = np.flatnonzero(np.diff(inside.ravel(), prepend=False))
    runs = ", ".join(map(str, np.diff(edges, prepend=0, append=inside.size)))
    return f'left="{left}" top="{top}" height="{inside.shape[0]}" width="{inside.shape[1]}" rle="{runs}"'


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


def test_labelme_shapes_and_groups(tmp_path):
    drawn = [
        shape("a", [(30, 30), (10, 20)], "rectangle", 1),
        shape("b", [(40, 30), (46, 38)], "circle", 1),
        shape("A ", [(50, 50), (60, 60)], "rectangle", 1.0),
        shape("a", SQUARE, None),
        shape("a", [(1, 1), (9, 9)], "line"),
        shape("__ignore__", SQUARE),
    ]
    dataset = load(write_labelme(tmp_path / "1.json", drawn))
    assert areas(dataset) == [(300, None), (DISC.sum(), None), (400, None)]
    assert np.array_equal(rle.decode(dataset.instances[1].amodal), DISC)
    assert dataset.categories == {1: "a", 2: "b"} and dataset.modal
    assert list(dataset.left_out.values()) == [1, 1]


def test_labelme_folders(tmp_path):
    drawn = [shape("a", SQUARE)]
    (tmp_path / "images").mkdir()
    Image.new("RGB", (80, 64)).save(tmp_path / "images/1.png")
    write_labelme(tmp_path / "train/1.json", drawn, imagePath="..\\images\\1.png", imageHeight=None)
    write_labelme(tmp_path / "test/10.json", drawn)
    write_labelme(tmp_path / "test/2.json", [])
    write_labelme(tmp_path / "test/more/2.json", drawn)
    (tmp_path / "test/._2.json").write_bytes(b"\0\5\26\7")
    (tmp_path / "test/found.json").write_text("[]")
    (frame,) = catalog.load(Source(str(tmp_path), "train")).frames
    assert (frame.path, frame.height) == ("../images/1.png", 64)
    assert (
        catalog.load(Source(str(tmp_path), "train", images=tmp_path / "images"))
        .root.joinpath(frame.path)
        .is_file()
    )
    dataset, before = load(tmp_path), catalog.fingerprint(Source(str(tmp_path)))
    assert [frame.id for frame in dataset.frames] == ["2", "10", "more/2"]
    assert "found.json" in dataset.notes[0]
    write_labelme(tmp_path / "test/more/2.json", drawn * 2)
    assert len(load(tmp_path).instances) == 3
    assert catalog.fingerprint(Source(str(tmp_path))) != before


@pytest.mark.parametrize(
    ("drawn", "more", "message"),
    [
        ([shape("a_visible", SQUARE)], {}, "has no group"),
        ([shape("a", SQUARE, group=0), shape("a_amodal", SQUARE, group=0)], {}, "both 'a' and 'a_amodal'"),
        ([shape("a", [(0.1, 0.1), (0.9, 0.9)], "rectangle")], {}, r"shapes\[0\].*between 0 and 1"),
        ([shape("cup_amodal", SQUARE, group=0), shape("cap_visible", SQUARE, group=0)], {}, "not a class"),
        ([shape("a", SQUARE[:2])], {}, "covers no pixel"),
        ([shape("a", SQUARE[:3], "circle")], {}, "a circle has 2"),
        ([shape("a", SQUARE, "star")], {}, "'star' is not"),
        ([shape("a", SQUARE[:2], "mask", mask="AAAA")], {}, "not a picture"),
        ([shape(" ", SQUARE)], {}, r"shapes\[0\].label"),
        ([shape("a", [(0, 0), (1e9, 1)], "circle")], {}, r"shapes\[0\].points\[1\]"),
        ([shape("a", SQUARE)] * (shapes.MAX_SHAPES + 1), {}, "limit of 2,000"),
        ([], {"imageWidth": 10**6}, "outside the limits"),
        ([], {"imageWidth": None}, "imageWidth: missing"),
    ],
)
def test_bad_labelme(tmp_path, drawn, more, message):
    with pytest.raises(BadInput, match=message):
        load(write_labelme(tmp_path / "1.json", drawn, **more))


def test_cvat_shapes(tmp_path):
    elements = [
        '<ellipse label="a" cx="40" cy="30" rx="10" ry="10"/>',
        f'<mask label="a" {brush(DISC, 30, 20)}/>',
        '<ellipse label="a" cx="40" cy="30" rx="20" ry="5" rotation="45"/>',
        box((20, 25, 60, 35), rotation=45),
        box((20, 25, 60, 35), rotation=90),
    ]
    dataset = load(write_cvat(tmp_path / "a.xml", "".join(map(image, elements, range(5)))))
    disc, brushed, oval, slanted, upright = (rle.decode(each.amodal) for each in dataset.instances)
    assert np.array_equal(disc, DISC) and np.array_equal(brushed, DISC)
    assert all(mask[40, 50] and not mask[20, 50] for mask in (oval, slanted))  # clockwise
    assert rle.box(rle.encode(upright)) == (35, 10, 45, 50)


def test_cvat_depth(tmp_path):
    chain = box((0, 0, 10, 10), z_order=-1, group_id=1) + box((20, 0, 30, 10), z_order=5, group_id=1)
    tied = box((0, 0, 10, 10), z_order=1) + box((5, 0, 15, 10), z_order=1) + box((0, 0, 30, 10))
    body = image(chain + box((5, 0, 25, 10), "b")) + image(tied, 1)
    dataset = load(write_cvat(tmp_path / "a.xml", body))
    assert areas(dataset) == [(200, 150), (200, 150), (100, None), (100, None), (300, 150)]
    with pytest.raises(BadInput, match=r"2 true object.*z_order.*image_id 1, region 1"):
        amodalbench.evaluate(dataset, [], task="completion")


@pytest.mark.parametrize("form", ["xml", "coco"])
def test_shapes_at_one_depth_never_pass_for_unoccluded_objects(form, tmp_path, cli):
    path = write_cvat(tmp_path / "a", image(box((0, 0, 10, 10), z_order=0) + box((20, 0, 30, 10), z_order=0)))
    if form == "coco":
        shapes = [{"image_id": 0, "segmentation": [[x, 0, x + 9, 0, x, 9]], "z_order": 0} for x in (0, 20)]
        path.write_text(json.dumps({"images": [{"id": 0, "height": 64, "width": 80}], "annotations": shapes}))
    status, _, err = cli("run", "vm", path)
    assert status == 2 and "data paste" in err
    assert [each.amodal for each in load(path).as_modal().instances] == [None, None]


VIDEO = """<meta><task><name>yard</name><start_frame>10</start_frame><stop_frame>19</stop_frame>
<frame_filter>step=3</frame_filter><original_size><width>80</width><height>64</height></original_size></task></meta>"""


def test_cvat_tracks(tmp_path):
    still = "".join(box((0, 0, 10, 10), frame=t, outside=int(t == 16)) for t in (10, 13, 16))
    moving = "".join(box((t - 5, 0, 30, 10), frame=t, z_order=1) for t in (10, 13))
    (tmp_path / "images").mkdir()
    Image.new("RGB", (80, 64)).save(tmp_path / "images/frame_000013.PNG")
    write_cvat(
        tmp_path / "annotations.xml", f'{VIDEO}<track id="4">{still}</track><track id="0">{moving}</track>'
    )
    dataset = load(tmp_path)
    assert [frame.index for frame in dataset.frames] == [0, 1, 2, 3]
    assert dataset.frames[1].path == "images/frame_000013.PNG"
    assert areas(dataset) == [(100, 50), (250, 250), (100, 80), (220, 220)]
    assert dataset.address(dataset.instances[2]) == {"video_id": "yard", "track_id": 4, "frame": 1}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (image(box((0, 0, "nan", 9))), r"image\[0\] \(0.png\), shape 0 \(box\), xbr"),
        (image(box((0, 0, 9, 9), z_order="top")), "z_order"),
        (image('<box xtl="1"/>'), "label"),
        (image('<polygon label="a" points="1,2,3,4,5,6"/>'), r"points\[0\]"),
        (image('<polygon label="a" points=".1,.2;.9,.2;.5,.8"/>'.replace(".", "0.")), "between 0 and 1"),
        (image('<mask label="a" left="0" top="0" width="4" height="4" rle="3, 4"/>'), "covers 7 pixels"),
        (image('<mask label="a" left="0" top="0" width="99999" height="99999" rle="3"/>'), "limits"),
        (image('<star label="a"/>'), "not a polygon"),
        (image(box((0, 0, 9, 9)) * (shapes.MAX_SHAPES + 1)), "limit of 2,000"),
        (image("") * 2, "another image too"),
        ('<track id="0"/>', "not a video"),
        (VIDEO.replace(">19<", ">2000000000<") + '<track id="0"/>', "limit of 200,000"),
        ("<image>", "not valid XML"),
        ("", "not CVAT's"),
    ],
    ids=range(14),
)
def test_bad_cvat(tmp_path, body, message):
    with pytest.raises(BadInput, match=message):
        load(write_cvat(tmp_path / "a.xml", body))


def test_xml_entities_are_not_expanded_and_size_is_limited(tmp_path, monkeypatch):
    path = tmp_path / "a.xml"
    body = image(box((0, 0, 9, 9), "&name;"))
    path.write_text(f'<!DOCTYPE annotations [<!ENTITY name "cup">]><annotations>{body}</annotations>')
    with pytest.raises(BadInput, match="entities are not read"):
        load(path)
    monkeypatch.setattr(cvat, "MAX_FILE_BYTES", 100)
    with pytest.raises(BadInput, match="larger than the limit"):
        load(path)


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


def test_a_box_in_a_group_only_bounds_the_object(tmp_path):
    assert areas(load(FAULTS / "cvat-box-in-group.xml")) == [(400, None)]
    whole = box((0, 0, 40, 40), "a_amodal", group_id=1)
    shown = '<polygon label="a_visible" points="0,0;10,0;10,10;0,10" group_id="1"/>'
    assert areas(load(write_cvat(tmp_path / "a.xml", image(whole + shown)))) == [(1600, 100)]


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


def test_a_video_reads_alike_from_its_task_and_its_project():
    task, project = (load(FAULTS / f"cvat-video-{scope}.xml") for scope in ("task", "project"))
    assert (project.frames, project.instances) == (task.frames, task.instances)
    assert project.address(project.instances[0]) == {"video_id": "clip", "track_id": 0, "frame": 2}


def task(id_, subset, more=""):
    size = "<original_size><width>80</width><height>64</height></original_size>"
    frames = "<size>3</size><start_frame>1</start_frame><stop_frame>5</stop_frame>"
    frames += "<frame_filter>step=2</frame_filter>"
    return f"<task><id>{id_}</id><name>clip{id_}</name><subset>{subset}</subset>{frames}{size}{more}</task>"


def track(id_, frame, task_id=1, subset="Test"):
    names = f'id="{id_}" task_id="{task_id}" subset="{subset}" group_id="1"'
    return f"<track {names}>{box((id_, 0, 9, 9), frame=frame)}</track>"


def test_a_project_s_videos_and_subsets(tmp_path):
    meta = (
        f"<meta><project><tasks>{task(1, 'Test')}{task(2, 'Test')}{task(3, 'Train')}</tasks></project></meta>"
    )
    file = write_cvat(
        tmp_path / "annotations.xml", meta + track(0, 3) + track(1, 12, 2) + track(2, 1, 3, "Train")
    )
    for name in ("Test/frame_000012.PNG", "Train/frame_000001.PNG"):
        (tmp_path / "images" / name).parent.mkdir(parents=True)
        Image.new("RGB", (80, 64)).save(tmp_path / "images" / name)
    whole, test, train = load(file), load(tmp_path), load(tmp_path, "train")
    addresses = [("clip1", 0, 1), ("clip2", 1, 2), ("clip3", 2, 0)]
    for dataset, expected in ((whole, addresses), (test, addresses[:2]), (train, addresses[2:])):
        assert [tuple(dataset.address(each).values()) for each in dataset.instances] == expected
    assert (test.frames[5].path, len(train.frames)) == ("images/Test/frame_000012.PNG", 3)
    assert len({catalog.fingerprint(Source(str(tmp_path), it)) for it in ("train", "test")}) == 2


def test_a_group_s_number_counts_within_one_job(tmp_path):
    jobs = "".join(f"<segment><start>{a}</start><stop>{b}</stop></segment>" for a, b in ((0, 1), (2, 2)))
    body = f"<meta>{task(1, 'Test', f'<segments>{jobs}</segments>')}</meta>"
    body += track(0, 1) + track(1, 3) + track(2, 5)
    assert [each.track_id for each in load(write_cvat(tmp_path / "a.xml", body)).instances] == [0, 0, 2]


def test_a_job_s_export_and_frames_named_without_a_suffix(tmp_path):
    meta = VIDEO.replace("<task><name>yard</name>", "<job>").replace("</task>", "")
    meta = meta.replace("<original_size>", "</job><original_size>")
    assert [frame.index for frame in load(write_cvat(tmp_path / "a.xml", meta + track(0, 16))).frames] == [
        0,
        1,
        2,
        3,
    ]
    (tmp_path / "images").mkdir()
    Image.new("RGB", (80, 64)).save(tmp_path / "images/frame_000007.PNG")
    write_cvat(tmp_path / "annotations.xml", image(box((0, 0, 9, 9))).replace("0.png", "frame_000007"))
    require_images(load(tmp_path))


@pytest.mark.parametrize("embedded", [True, False])
@pytest.mark.parametrize("name", ["renamed", "renumbered"])
def test_renamed_labelme_files_keep_their_photos(name, embedded, tmp_path):
    folder = shutil.copytree(FAULTS / "labelme-renamed" / name, tmp_path / name)
    photos = {path.stem: read_image(path) for path in folder.glob("*.png")}
    for path in folder.glob("*.json"):
        if embedded:
            path.with_suffix(".png").unlink()
        else:
            path.write_text(json.dumps(json.loads(path.read_text()) | {"imageData": None}))
    dataset = load(folder)
    assert [frame.id for frame in dataset.frames] == sorted(photos)
    assert all(np.array_equal(read_rgb(dataset, frame), photos[frame.id]) for frame in dataset.frames)


@pytest.mark.parametrize("written", ["1.json", "1", "1.PNG", "C:\\photos\\1.png"])
def test_a_labelme_file_finds_its_photo_however_it_names_it(written, tmp_path):
    Image.new("RGB", (80, 64)).save(tmp_path / "1.png")
    drawn = [shape("tea cup", SQUARE), shape("Tea\xa0cup", SQUARE)]
    dataset = load(write_labelme(tmp_path / "1.json", drawn, imagePath=written))
    assert (dataset.frames[0].path, dataset.categories) == ("1.png", {1: "tea cup"})


def test_the_shapes_of_labelme_s_forks(tmp_path):
    upright = [(45, 10), (45, 50), (35, 50), (35, 10)]
    drawn = [shape("a", upright, kind) for kind in ("ellipse", "quadrilateral", "rotation", "rectangle")]
    dataset = load(write_labelme(tmp_path / "1.json", [*drawn, shape("a", upright * 2, "cuboid")]))
    oval = ((COLUMNS - 40) / 5) ** 2 + ((ROWS - 30) / 20) ** 2 <= 1
    assert np.array_equal(rle.decode(dataset.instances[0].amodal), oval)
    assert areas(dataset)[1:] == [(400, None)] * 3


def test_a_labelme_folder_holds_neither_splits_nor_the_work_folder(tmp_path, cli, monkeypatch):
    drawn = [shape("a", SQUARE, group=1), shape("a_visible", SQUARE[:3], group=1)]
    for name in ("test", "train", "other"):
        write_labelme(tmp_path / f"set/{name}.json", drawn)
        Image.new("RGB", (80, 64)).save(tmp_path / f"set/{name}.png")
    monkeypatch.chdir(tmp_path / "set")
    monkeypatch.delenv("AMODALBENCH_WORK")
    before = catalog.fingerprint(Source("."))
    assert cli("run", "convex", ".")[0] == 0
    write_labelme(tmp_path / "set/work/predicted/labelme/more.json", drawn)
    for work in ("work", "elsewhere"):
        monkeypatch.setenv("AMODALBENCH_WORK", work)
        assert (len(load(".").frames), load(".").notes) == (3, [])
        assert catalog.fingerprint(Source(".")) == before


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


def test_a_video_whose_shapes_lie_outside_its_stated_frames_says_so(tmp_path):
    dataset = load(write_cvat(tmp_path / "a.xml", VIDEO + track(0, 11) + track(0, 40)))
    assert len(dataset.frames) == 2 and "`frame` counts only its frames with shapes" in dataset.notes[0]
    assert not load(write_cvat(tmp_path / "b.xml", VIDEO + track(0, 13))).notes
