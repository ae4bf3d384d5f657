"""CVAT's XML, for images and for video."""

import numpy as np
import pytest
from labelling_files import DISC, FAULTS, areas, box, image, load, write_cvat
from PIL import Image

import amodalbench
from amodalbench import catalog
from amodalbench.catalog import Source
from amodalbench.data.formats import cvat, shapes
from amodalbench.data.pixels import require_images
from amodalbench.errors import BadInput
from amodalbench.masks import rle


def brush(mask, left, top):
    inside = mask[top:, left:]
    edges = np.flatnonzero(np.diff(inside.ravel(), prepend=False))
    runs = ", ".join(map(str, np.diff(edges, prepend=0, append=inside.size)))
    return f'left="{left}" top="{top}" height="{inside.shape[0]}" width="{inside.shape[1]}" rle="{runs}"'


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


def test_a_box_in_a_group_only_bounds_the_object(tmp_path):
    assert areas(load(FAULTS / "cvat-box-in-group.xml")) == [(400, None)]
    whole = box((0, 0, 40, 40), "a_amodal", group_id=1)
    shown = '<polygon label="a_visible" points="0,0;10,0;10,10;0,10" group_id="1"/>'
    assert areas(load(write_cvat(tmp_path / "a.xml", image(whole + shown)))) == [(1600, 100)]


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


def test_a_video_whose_shapes_lie_outside_its_stated_frames_says_so(tmp_path):
    dataset = load(write_cvat(tmp_path / "a.xml", VIDEO + track(0, 11) + track(0, 40)))
    assert len(dataset.frames) == 2 and "`frame` counts only its frames with shapes" in dataset.notes[0]
    assert not load(write_cvat(tmp_path / "b.xml", VIDEO + track(0, 13))).notes
