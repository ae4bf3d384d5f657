"""The files of LabelMe and its forks."""

import json
import shutil

import numpy as np
import pytest
from labelling_files import COLUMNS, DISC, FAULTS, ROWS, SQUARE, areas, load, shape, write_labelme
from PIL import Image

from amodalbench import catalog
from amodalbench.catalog import Source
from amodalbench.data.formats import shapes
from amodalbench.data.pixels import read_image, read_rgb
from amodalbench.errors import BadInput
from amodalbench.masks import rle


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
