import json
import os
import pickle
from collections import OrderedDict, defaultdict

import numpy as np
import pytest
from official_layouts import FRAMES, KITTI_LABELLED, picture, save_palette, write_movi_video, write_official
from PIL import Image

from amodalbench import catalog
from amodalbench.catalog import Source
from amodalbench.data import packed
from amodalbench.data.formats import movi
from amodalbench.data.formats.kitti import read_calibration
from amodalbench.data.formats.plain_pickle import read_plain_pickle
from amodalbench.data.pixels import read_flow, read_rgb
from amodalbench.data.reading import read_dataset
from amodalbench.errors import BadInput
from amodalbench.masks import rle

VIDEO = "2011_09_26_drive_0005_sync"


@pytest.fixture
def split(tmp_path):
    write_official("movi-b", tmp_path)
    return tmp_path / "movib_bev/test"


@pytest.fixture
def kitti(tmp_path):
    write_official("kitti", tmp_path)
    return tmp_path / "KINS_Video_Car"


def same(coded, dense):
    return np.array_equal(rle.decode(coded), dense)


@pytest.mark.parametrize(("name", "folder"), [("movi-b", "movib_bev"), ("movid-a", "MOViD_A")])
def test_movi_masks_and_pixels(tmp_path, name, folder):
    write_official(name, tmp_path)
    dataset = read_dataset(tmp_path / folder)
    assert [frame.video_id for frame in dataset.frames] == ["2"] * FRAMES + ["10"] * FRAMES
    assert [len(track) for track in dataset.tracks] == [FRAMES] * 6
    for each in dataset.instances:
        frame = dataset.frames[each.frame]
        made = picture(int(frame.video_id), frame.index)
        assert same(each.amodal, made.amodal[each.track_id])
        assert same(each.visible, made.visible[each.track_id])
        assert np.array_equal(read_rgb(dataset, frame), made.rgb)
        if name == "movi-b":
            np.testing.assert_allclose(read_flow(dataset, frame), made.flow, atol=1e-3)
        else:
            assert frame.flow is None


def test_kubric_intrinsics_project_alike(tmp_path):
    write_movi_video(tmp_path / "0", [picture(0, width=96)])
    (frame,) = movi.read_video(tmp_path / "0", {0: 1}).frames
    fx, fy, cx, cy = frame.intrinsics
    u, v, w = np.array(json.loads((tmp_path / "0/metadata.json").read_text())["camera"]["K"]) @ (1, 2, -8)
    assert (fx * 1 / 8 + cx, fy * -2 / 8 + cy) == pytest.approx((u / w * 96, v / w * 64))


def test_movi_hidden_absent_and_unlisted_objects(tmp_path):
    pictures = [picture(0, t) for t in range(4)]
    for made in pictures[1:]:
        made.visible[1][:] = False
    pictures[2].amodal[1][:] = False  # out of view
    write_movi_video(tmp_path / "0", pictures)
    (tmp_path / "0/segmentation_1_00003.png").unlink()
    part = movi.read_video(tmp_path / "0", {1: 2})
    seen, hidden = part.instances
    assert list(part.left_out.values()) == [2 * 4]
    assert (seen.frame, hidden.frame) == (0, 1)
    assert rle.area(hidden.visible) == 0 < rle.area(hidden.amodal)
    assert same(seen.others_visible, pictures[0].visible[0] | pictures[0].visible[2])


def test_movi_is_parsed_once_until_it_changes(split, monkeypatch, work):
    def again():
        catalog.clear_caches()
        return catalog.load(Source(str(split)))

    first = again()
    with monkeypatch.context() as patch:
        patch.setattr(movi, "read_video", None)
        (split / "2/segmentation_bev_0_00000.png").write_bytes(b"never read")
        assert again() == first
    save_palette(np.ones((64, 64)), split / "2/segmentation_0_00000.png")
    assert rle.area(again().instances[0].amodal) == 64 * 64
    (split / "2/forward_flow_full_00000.png").unlink()
    assert again().frames[0].flow is None
    np.save(split / "instance_list.npy", ["10-1"])
    assert len(again().tracks) == 1
    assert len(list(work.rglob("*.json"))) == 1


def test_a_command_compares_a_split_s_files_once(split, monkeypatch, cli, work):
    read_dataset(split)  # parsing opens the files too
    asked, stat = [], os.stat
    monkeypatch.setattr(os, "stat", lambda path, **more: asked.append(str(path)) or stat(path, **more))
    assert cli("run", "vm", split)[0] == 0
    assert sum(path.endswith("segmentation_full_00000.png") for path in asked) == 2  # once for each video


@pytest.mark.slow
def test_movi_in_parallel(split, monkeypatch, tmp_path):
    alone = read_dataset(split)
    monkeypatch.setenv("AMODALBENCH_WORK", str(tmp_path / "other"))
    monkeypatch.setattr(packed, "FILES_PER_PROCESS", 1)
    monkeypatch.setattr(packed, "cpu_count", lambda: 2)
    assert read_dataset(split) == alone
    (split / "10/metadata.json").unlink()
    catalog.clear_caches()
    with pytest.raises(BadInput, match=r"10/metadata\.json"):
        read_dataset(split)


def whiten(split):
    for path in split.glob("2/segmentation_0_*.png"):
        Image.new("L", (64, 64), 255).save(path)


def edit_metadata(split, old, new):
    path = split / "2/metadata.json"
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda at: edit_metadata(at, "num_frames", "frames"), "metadata.json.*num_frames"),
        (lambda at: edit_metadata(at, '"width": 64', '"width": 32'), "64x64.*32x64"),
        (lambda at: edit_metadata(at, "-1.09375", "70"), "camera.K"),
        (lambda at: np.save(at / "instance_list.npy", ["2-0", "7-0"]), "lists video 7"),
        (lambda at: np.save(at / "instance_list.npy", ["2-0", "../2-0"]), "entry 2"),
        (lambda at: np.save(at / "instance_list.npy", np.array(["2-0"], object)), "instance_list.npy: not a"),
        (lambda at: (at / "instance_list.npy").unlink(), "not a dataset"),
    ],
)
def test_damaged_movi(split, damage, message):
    damage(split)
    with pytest.raises(BadInput, match=message):
        read_dataset(split)


@pytest.mark.parametrize(
    ("damage", "message", "count", "scored"),
    [
        (lambda at: (at / "2/segmentation_1_00002.png").unlink(), "1_00002.png: no such", 1, 23),
        (lambda at: (at / "2/segmentation_1_00002.png").write_bytes(b"\x89PNG"), "not a readable", 1, 23),
        (lambda at: Image.new("RGB", (64, 64)).save(at / "2/segmentation_1_00002.png"), "palette", 1, 23),
        (lambda at: Image.new("L", (9, 8)).save(at / "2/segmentation_1_00002.png"), "(8, 9)", 1, 23),
        (lambda at: (at / "2/segmentation_full_00001.png").write_bytes(b""), "full_00001.png", 3, 21),
        (whiten, "pixel of value 1", FRAMES, 20),
    ],
)
def test_a_movi_parse_counts_damaged_masks_and_goes_on(split, damage, message, count, scored, cli):
    damage(split)
    for _ in ("parsed", "cached"):
        catalog.clear_caches()
        dataset = catalog.load(Source(str(split)))
        assert len(dataset.unusable) == count and message in dataset.notes[0]
        assert sum(bool(each.amodal and rle.area(each.amodal)) for each in dataset.instances) == scored
    status, out, _ = cli("data", "check", split)
    assert status == 1 and f"{count} label(s) can't be used" in out


def test_kitti(kitti):
    (kitti / f"Kitti/raw_video/2011_09_26/{VIDEO}/._8.png").write_bytes(b"left by macOS")
    dataset = read_dataset(kitti)
    assert [len(track) for track in dataset.tracks] == [4, 4, 3] * 2
    assert dataset.address(dataset.tracks[2][0]) == {"video_id": VIDEO, "track_id": 9, "frame": 1}
    assert dataset.frames[0].intrinsics == (721.5377, 721.5377, 60.5, 30.5)
    assert dataset.frames[-1].intrinsics[0] == 718.856
    for each in dataset.instances:
        frame, k = dataset.frames[each.frame], each.track_id - 7
        seed = int(frame.video_id.split("_")[4])
        made = picture(seed, frame.index, width=128)
        assert same(each.visible, made.visible[k])
        x0, y0, x1, y1 = rle.box(each.visible)
        assert each.stated_box == (x0, y0, x1 - 1, y1 - 1)
        assert same(each.others_visible, np.any(made.visible, 0) & ~made.visible[k])
        assert same(each.amodal, made.amodal[k]) if frame.index in KITTI_LABELLED else each.amodal is None
        assert np.array_equal(read_rgb(dataset, frame), made.rgb)
        assert np.array_equal(read_flow(dataset, frame), picture(seed, min(frame.index, 2), width=128).flow)


def test_real_calibration(real):
    assert read_calibration(real / "kitti/calib_0001.txt") == pytest.approx(
        (721.5377, 721.5377, 610.0593, 173.354)
    )


def edit_mask(root, **fields):
    path = root / "car_data/test_data.pkl"
    tracks = pickle.loads(path.read_bytes())
    tracks[VIDEO][8][2]["VM"].update(fields)
    path.write_bytes(pickle.dumps(tracks))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda at: edit_mask(at, counts=b"12"), f"{VIDEO}, track 8, frame 2: `VM`: corrupt"),
        (lambda at: edit_mask(at, size=[375, 1242]), "375×1242.*64×128"),
        (lambda at: (at / "car_data/test_data_full_mask.pkl").unlink(), "EoRaSMissing.zip"),
        (lambda at: (at / "car_data/test_data.pkl").write_bytes(pickle.dumps([1])), "should nest"),
        (lambda at: (at / "car_data/test_data.pkl").write_bytes(b"\x80\x04}"), "not a pickle"),
        (lambda at: (at / "Kitti/calib/3.txt").unlink(), "3.txt: no such"),
        (lambda at: (at / "Kitti/calib/26.txt").write_text("a\nb\nP2: 1 2"), "line 3"),
        (lambda at: (at / f"Kitti/raw_video/2011_09_26/{VIDEO}/9.png").unlink(), "frame 3.*3 images"),
        (lambda at: (at / f"Kitti/Kitti_flow/2011_09_26/{VIDEO}/9.flo").unlink(), "2 flow files"),
    ],
)
def test_damaged_kitti(kitti, damage, message):
    damage(kitti)
    with pytest.raises(BadInput, match=message):
        read_dataset(kitti)


@pytest.mark.parametrize("protocol", range(2, 6))
def test_plain_pickles(tmp_path, protocol):
    grid = np.arange(6).reshape(2, 3)
    arrays = [grid, np.asfortranarray(grid), grid.astype(">f4"), np.array(["ab", "c"]), np.zeros(0)]
    content = defaultdict(dict, {np.int32(3): OrderedDict(a=arrays, b=(b"\xff", b"", np.float64(0.5), {1}))})
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(content, protocol))
    expected = {"a": [array.tolist() for array in arrays], "b": (b"\xff", b"", 0.5, {1})}
    assert read_plain_pickle(tmp_path / "a.pkl") == {3: expected}


def test_pickles_run_nothing(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    for content in (Payload(), np.array([{}], object)):
        (tmp_path / "a.pkl").write_bytes(pickle.dumps(content))
        with pytest.raises(BadInput, match=r"refers to _?io.open|array of type 'O8'"):
            read_plain_pickle(tmp_path / "a.pkl")
    assert not (tmp_path / "ran").exists()
