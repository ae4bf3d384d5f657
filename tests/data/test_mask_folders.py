"""BOP, OSD-Amodal and DAVIS, and the known answers on real files."""

import json
import shutil

import numpy as np
import pytest
from official_layouts import FRAMES, picture, save_binary, write_bop_scene, write_davis, write_official
from PIL import Image

import amodalbench
from amodalbench import catalog
from amodalbench.catalog import Source
from amodalbench.data.pixels import read_rgb
from amodalbench.errors import BadInput
from amodalbench.masks import rle


def load(path, split="test"):
    catalog.clear_caches()
    return catalog.load(Source(str(path), split))


def masks(dataset):
    return [(each.amodal, each.visible) for each in dataset.instances]


def expected(pictures):
    return [(rle.encode(made.amodal[k]), rle.encode(made.visible[k])) for made in pictures for k in range(3)]


def visible_mask_score(dataset):
    scored = [each for each in dataset.instances if each.amodal]
    scores = amodalbench.evaluate(
        dataset, [{**dataset.address(it), "segmentation": it.visible} for it in scored]
    )
    return round(scores.metrics["mIoU_full"], 3), scores.counts["objects"], scores.counts["occluded"]


@pytest.fixture
def scene(tmp_path):
    write_official("lm-o", tmp_path)
    return tmp_path / "lmo/test/000002"


@pytest.fixture
def osd(tmp_path):
    write_official("osd-amodal", tmp_path)
    return tmp_path / "OSD-0.2-depth"


def test_bop_stills(scene):
    for folder in (scene, scene.parent, scene.parents[1]):
        dataset = load(folder)
        assert masks(dataset) == expected(map(picture, (3, 17, 36)))
        assert np.array_equal(read_rgb(dataset, dataset.frames[1]), picture(17).rgb)
    assert dataset.address(dataset.instances[4]) == {"image_id": "000002/17", "region": 2}
    assert dataset.frames[0].intrinsics == (70, 71, 31.5, 32.5)
    assert list(dataset.categories) == [1, 5, 6]


def test_bop_s_newer_sets_name_a_sensor(scene):
    expected = load(scene)
    for name in ("mask", "mask_visib", "rgb", "scene_gt.json", "scene_camera.json"):
        (scene / name).rename((scene / name).with_stem(f"{(scene / name).stem}_cam1"))
    scene.parent.rename(scene.parent.with_name("test_primesense"))
    dataset = load(scene.parents[1])
    assert (dataset.instances, dataset.frames[1].id) == (expected.instances, "000002/17")
    assert np.array_equal(read_rgb(dataset, dataset.frames[1]), picture(17).rgb)


def test_bop_masks_of_an_unlisted_image_are_counted(scene):
    shutil.copy(scene / "mask/000003_000000.png", scene / "mask/000004_000000.png")
    assert load(scene).left_out == {"scene_gt.json doesn't list the image": 1}


def test_a_mask_without_a_frame_is_named(tmp_path, cli):
    for time in range(3):
        save_binary(picture(0).visible[0], tmp_path / f"frames/{time + 1}.png")
        save_binary(picture(0).visible[0], tmp_path / f"masks/{time}.png")
    _, _, err = cli("predict", "vm", tmp_path / "frames", "--masks", tmp_path / "masks")
    assert f"1 mask file(s) have no image of their name, first {tmp_path / 'masks/0.png'}" in err


def test_bop_video(tmp_path):
    write_official("ycb-v", tmp_path)
    dataset = load(tmp_path / "ycbv")
    assert [len(track) for track in dataset.tracks] == [FRAMES] * 6
    assert dataset.address(dataset.tracks[4][2]) == {"video_id": "000049", "track_id": 5, "frame": 2}
    write_bop_scene(tmp_path / "ycbv/test/000050", {t: picture(0, t) for t in range(3)}, classes=(1, 1, 2))
    assert load(tmp_path / "ycbv").counts == {"videos": 0, "images": 11, "instances": 33}


def test_bop_objects_out_of_view_are_counted(scene):
    for kind in ("mask", "mask_visib"):
        save_binary(np.zeros((64, 64)), scene / kind / "000003_000000.png")
    save_binary(np.zeros((64, 64)), scene / "mask_visib/000003_000001.png")
    dataset = load(scene)
    assert dataset.left_out == {"the object lies outside the image": 1}
    assert (dataset.instances[0].region, rle.area(dataset.instances[0].visible)) == (2, 0)


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda at: (at / "mask/000017_000001.png").unlink(), "mask/000017_000001.png: no such"),
        (lambda at: save_binary(np.zeros((64, 64)), at / "mask/000017_000001.png"), "is empty"),
        (lambda at: save_binary(~picture(17).amodal[1], at / "mask/000017_000001.png"), "black on white"),
        (lambda at: save_binary(np.ones((8, 9)), at / "mask_visib/000017_000001.png"), "9x8.*64x64"),
        (lambda at: save_binary(np.ones((64, 64)), at / "mask/000017_000003.png"), "no entry in scene_gt"),
        (lambda at: shutil.rmtree(at / "mask"), "no folder `mask`"),
        (lambda at: edit(at / "scene_gt.json", '"17"', '"x"'), "'x' is not the number"),
        (lambda at: edit(at / "scene_gt.json", "obj_id", "id"), "scene_gt.json.*obj_id"),
        (lambda at: edit(at / "scene_gt.json", "[{", "[" + '{"obj_id": 1},' * 1000 + "{"), "<= 1000"),
        (lambda at: edit(at / "scene_camera.json", "0, 0, 1]", "31, 32, 1]"), "image 3, cam_K"),
        (lambda at: [(at / a).rename(at / b) for a, b in SWAP], "swapped"),
    ],
)
def test_damaged_bop(scene, damage, message):
    damage(scene)
    with pytest.raises(BadInput, match=message):
        load(scene.parent)


SWAP = (("mask", "other"), ("mask_visib", "mask"), ("other", "mask_visib"))


@pytest.mark.parametrize("name", ["rgb/000003.png", "mask/000003_000000.png"])
def test_show_never_draws_over_the_set_s_own_pictures(scene, cli, name):
    before = (scene / name).read_bytes()
    assert cli("data", "show", scene, "--out", scene / name)[0] == 2
    assert (scene / name).read_bytes() == before
    assert [cli("data", "show", scene, "--out", scene / "drawn.png")[0] for _ in range(2)] == [0, 0]


def test_osd(osd):
    dataset = load(osd)
    assert [frame.id for frame in dataset.frames] == ["learn2", "learn10", "test0"]
    assert masks(dataset) == expected(map(picture, range(3)))
    ids = np.asarray(Image.open(osd / "annotation/test0.png"))
    Image.fromarray(np.roll(ids, 1, 0)).save(osd / "annotation/test0.png")  # as another hand draws it
    assert masks(load(osd)) == masks(dataset)
    shutil.rmtree(osd / "occlusion_annotation")
    assert masks(load(osd))[:6] == masks(dataset)[:6]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("amodal_annotation/test0_2.png", "object 2 has no amodal"),
        ("annotation/test0.png", "test0 has masks"),
    ],
)
def test_incomplete_osd(osd, name, message):
    (osd / name).unlink()
    with pytest.raises(BadInput, match=message):
        load(osd)


def test_id_masks(tmp_path, cli):
    write_davis(tmp_path, {"a": [picture(0, t) for t in range(3)], "b": [picture(1)]})
    (tmp_path / "Annotations/480p/a/00001.png").unlink()
    dataset = load(tmp_path)
    assert [(frame.video_id, frame.index) for frame in dataset.frames] == [("a", 0), ("a", 2), ("b", 0)]
    assert masks(dataset) == [(None, it) for _, it in expected([picture(0), picture(0, 2), picture(1)])]
    assert [len(track) for track in dataset.tracks] == [2, 2, 2, 1, 1, 1]
    assert cli("data", "check", tmp_path)[0] == 0
    for kind in ("Annotations", "JPEGImages"):
        shutil.copytree(tmp_path / kind / "480p/a", tmp_path / "flat" / kind)
    assert load(tmp_path / "flat").counts == {"videos": 0, "images": 2, "instances": 6}


@pytest.mark.parametrize(
    ("mask", "message"), [(~picture(0).visible[0], "black on white"), (np.eye(32), "32x32, but.*64x64")]
)
def test_bad_id_masks(tmp_path, mask, message):
    write_davis(tmp_path, {"a": [picture(0, t) for t in range(2)]})
    save_binary(mask, tmp_path / "Annotations/480p/a/00001.png")
    with pytest.raises(BadInput, match=message):
        load(tmp_path)


@pytest.mark.parametrize(
    ("videos", "splits"), [(1, ["train"]), (2, ["train", "test"]), (3, ["train", "val", "test"])]
)
def test_pasting_keeps_a_video_in_one_split(tmp_path, cli, videos, splits):
    write_davis(
        tmp_path / "in", {f"v{n}": [picture(n, t, 160, 160) for t in range(3)] for n in range(videos)}
    )
    assert (
        cli("data", "paste", tmp_path / "in", "--out", tmp_path / "out", "--size", 64, "--count", 10)[0] == 0
    )
    credits = json.loads((tmp_path / "out/sources.json").read_text())["photos"]
    assert list(credits) == splits
    assert all(
        len(names) == 3 and len({name.split("/")[2] for name in names}) == 1 for names in credits.values()
    )
    assert sum(len(load(tmp_path / "out", split).frames) for split in splits) == 10


def test_real_bop(real):
    dataset = load(real / "bop-layout/lmo")
    assert visible_mask_score(dataset)[:2] == (86.919, 24)
    assert dataset.frames[0].intrinsics == load(real / "lm-o-sample/annotations.json").frames[0].intrinsics


@pytest.mark.parametrize(
    ("name", "answer", "hull"),
    [
        ("cocoa-sample", (85.758, 48, 24), (83.04, 38.90)),
        ("osd-amodal-sada", (80.235, 472, 237), (90.868, 59.327)),
        ("lm-o-sample", (91.513, 404, 138), (84.884, 19.372)),
    ],
)
@pytest.mark.slow
def test_known_answers(real, monkeypatch, cli, work, name, answer, hull):
    monkeypatch.setenv("AMODALBENCH_DATA", str(real))
    assert visible_mask_score(load(name)) == answer
    assert cli("data", "check", name)[0] == cli("run", "convex", name)[0] == 0
    (record,) = work.glob("records/*.json")
    metrics = json.loads(record.read_text())["scores"]["metrics"]
    assert (metrics["mIoU_full"], metrics["mIoU_occ"]) == pytest.approx(hull, abs=0.005)


@pytest.mark.slow
def test_osd_s_two_forms_agree(real, tmp_path):
    records = load(real / "osd-amodal/OSD_load_all.json")
    assert sum((records.root / frame.path).is_file() for frame in records.frames) == 6
    for frame, instances in zip(records.frames, records.by_frame, strict=True):
        name, ids = frame.path.split("/")[-1][:-4], np.zeros((frame.height, frame.width), np.uint8)
        for id_, each in enumerate(instances, 1):
            amodal, visible = rle.decode(each.amodal), rle.decode(each.visible)
            ids[visible] = id_
            save_binary(amodal, tmp_path / f"amodal_annotation/{name}_{id_}.png")
            if (amodal & ~visible).any():
                save_binary(amodal & ~visible, tmp_path / f"occlusion_annotation/{name}_{id_}.png")
        (tmp_path / "annotation").mkdir(exist_ok=True)
        Image.fromarray(ids).save(tmp_path / f"annotation/{name}.png")
    assert visible_mask_score(load(tmp_path)) == (80.235, 472, 237)


@pytest.mark.slow
def test_real_davis(real, cli, tmp_path):
    assert load(real / "davis").counts["videos"] == 2
    assert cli("data", "paste", real / "davis", "--out", tmp_path, "--count", 20)[0] == 0
    assert cli("data", "check", tmp_path)[0] == 0
