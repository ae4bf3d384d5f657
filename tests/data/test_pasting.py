import json
import shutil
from itertools import chain
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import amodalbench
from amodalbench import catalog
from amodalbench.catalog import Source
from amodalbench.data import pasting
from amodalbench.data.cards import Card, Pasting, cards
from amodalbench.data.pasting import whole_mask
from amodalbench.data.pixels import read_rgb
from amodalbench.data.schema import SPLITS, Dataset, Instance
from amodalbench.masks import rle

# Each photo is one flat colour that survives tinting, and its object's class is its number.
COLOURS = np.array([(0, 0, 1), (0, 1, 0), (1, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0), (1, 1, 1)])


def write_modal(folder, count=None):
    """Every photo is there twice, under two names."""
    images, annotations = [], []
    for number, colour in enumerate(COLOURS[:count]):
        Image.new("RGB", (120, 90), tuple(colour * 200)).save(folder / f"{number}.png")
        shutil.copy(folder / f"{number}.png", folder / f"{number} copy.png")
        for name in (f"{number}.png", f"{number} copy.png"):
            images.append({"id": len(images), "file_name": name, "width": 120, "height": 90})
            polygon = [20, 10, 90, 20, 100, 80, 10, 60]
            ids = {"id": len(annotations), "image_id": len(annotations), "category_id": number}
            annotations.append({**ids, "segmentation": [polygon]})
    categories = [{"id": number, "name": str(number)} for number in range(len(COLOURS))]
    path = folder / "modal.json"
    path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    return path


def paste(cli, modal, out, *options):
    return cli("data", "paste", modal, "--out", out, "--size", 96, "--count", 20, *options)


def test_splits_share_no_photo_and_labels_fit_the_pixels(tmp_path, cli):
    assert paste(cli, write_modal(tmp_path), tmp_path / "set")[0] == 0
    credits = json.loads((tmp_path / "set/sources.json").read_text())["photos"]
    assert sorted(int(name[0]) for names in credits.values() for name in names) == list(range(len(COLOURS)))
    for split, count in zip(SPLITS, (14, 2, 4), strict=True):
        dataset = catalog.load(Source(str(tmp_path / "set"), split))
        assert len(dataset.frames) == count
        own = [COLOURS[int(name[0])].tolist() for name in credits[split]]
        for frame, instances in zip(dataset.frames, dataset.by_frame, strict=True):
            rgb, covered = read_rgb(dataset, frame), np.zeros((96, 96), bool)
            for each in sorted(instances, key=lambda each: each.depth_order):
                amodal, visible = rle.decode(each.amodal), rle.decode(each.visible)
                assert np.array_equal(visible, amodal & ~covered)
                assert visible.sum() > amodal.sum() / 4
                assert (np.median(rgb[visible], axis=0) > 100).tolist() == COLOURS[each.category_id].tolist()
                assert each.source in credits[split] and each.source.startswith(str(each.category_id))
                covered |= amodal
            assert (np.median(rgb[~covered], axis=0) > 100).tolist() in own


def test_seams_do_not_show_who_is_in_front():
    backdrop, left_rgb, right_rgb = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), dtype=np.uint8)

    def layer(rgb, start, stop):
        mask = np.zeros((32, 32), bool)
        mask[8:24, start:stop] = True
        return pasting.Placed(rgb, mask, None)

    left_in_front = pasting.flatten(backdrop, [layer(left_rgb, 4, 16), layer(right_rgb, 10, 28)])
    right_in_front = pasting.flatten(backdrop, [layer(right_rgb, 16, 28), layer(left_rgb, 4, 22)])
    assert np.array_equal(left_in_front, right_in_front)
    assert np.array_equal(left_in_front[9:23, 5:15], left_rgb[9:23, 5:15])
    assert not np.array_equal(left_in_front[9:23, 15], left_rgb[9:23, 15])


def test_seed(tmp_path, cli):
    modal, contents = write_modal(tmp_path), []
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        paste(cli, modal, tmp_path / name, "--seed", seed, "--count", 3)
        contents.append([path.read_bytes() for path in sorted((tmp_path / name).rglob("*.*"))])
    assert contents[0] == contents[1] != contents[2]


@pytest.mark.parametrize(
    ("boxes", "crowd", "usable"),
    [
        ([(10, 10, 60, 60)], False, True),
        ([(10, 10, 60, 60)], True, False),
        ([(10, 10, 30, 30)], False, False),
        ([(10, 10, 60, 60), (10, 62, 60, 80)], False, False),
        ([(1, 10, 60, 60)], False, False),
        ([(10, 10, 90, 20), (10, 10, 20, 90)], False, False),
    ],
    ids=["whole", "crowd", "tiny", "fragmented", "cut by the border", "sliver"],
)
def test_choice_of_objects(boxes, crowd, usable):
    mask = np.zeros((100, 100), bool)
    for x0, y0, x1, y1 in boxes:
        mask[y0:y1, x0:x1] = True
    assert (whole_mask(Instance(0, 1, rle.encode(mask), None, crowd=crowd)) is not None) == usable


def test_refusals(tmp_path, cli):
    modal = write_modal(tmp_path, 2)
    for out, options, message in (
        (tmp_path, [], "already exists"),
        (tmp_path / "set", [], "2 different photos"),
        (tmp_path / "set", ["--images", tmp_path / "nowhere"], "--images"),
    ):
        status, _, err = paste(cli, modal, out, *options)
        assert status == 2 and message in err
    assert not (tmp_path / "set").exists()


@pytest.mark.slow
def test_coco_photos(real, tmp_path, cli):
    modal, images = real / "coco128/instances_train2017.json", real / "coco128/images"
    assert cli("data", "paste", modal, "--images", images, "--out", tmp_path, "--count", 150)[0] == 0
    assert cli("data", "check", tmp_path)[0] == 0
    instances = catalog.load(Source(str(tmp_path), "train")).instances
    shown = np.array([rle.area(each.visible) / rle.area(each.amodal) for each in instances])
    assert 0.65 < shown.mean() < 0.75
    assert 0.2 < (shown == 1).mean() < 0.4


def listed(monkeypatch, sources, ids):
    pasting = Pasting(count=10, size=64, seed=0, sources=sources, photos={"train2017": list(ids)})
    monkeypatch.setitem(cards(), "pasted-coco", Card("", "", "", pasting=pasting))
    catalog.clear_caches()
    return Source("pasted-coco", "train")


def test_a_named_pasted_set_takes_the_listed_photos_and_knows_an_excerpt(tmp_path, monkeypatch, work):
    monkeypatch.setenv("AMODALBENCH_DATA", str(tmp_path))
    write_modal(tmp_path)
    source = listed(monkeypatch, {"absent.json": ".", "modal.json": "."}, range(2, 102))
    assert catalog.count_mismatch(source) == "12 source photos in place of its 100"
    catalog.load(source)
    (credits,) = work.glob("pasted/*/sources.json")
    used = {
        Path(name).name[0] for names in json.loads(credits.read_text())["photos"].values() for name in names
    }
    assert used == set("123456")


def test_a_named_pasted_set_is_the_same_from_any_files_that_hold_its_photos(tmp_path, monkeypatch, work):
    monkeypatch.setenv("AMODALBENCH_DATA", str(tmp_path))
    whole = json.loads(write_modal(tmp_path).read_text())
    for name, part in (("late.json", slice(None, 5, -1)), ("early.json", slice(8))):
        entries = {key: whole[key][part] for key in ("images", "annotations")}
        (tmp_path / name).write_text(json.dumps(whole | entries))

    def fingerprint(sources, ids):
        return catalog.fingerprint(listed(monkeypatch, sources, ids), ["images"])

    from_one_file = fingerprint({"modal.json": "."}, range(12))
    assert fingerprint({"late.json": ".", "early.json": "."}, range(12)) == from_one_file
    assert fingerprint({"modal.json": "."}, range(11)) != from_one_file


def test_pasted_coco_holds_no_photo_of_a_real_test_set(real):
    tested = json.loads((real / "cocoa/COCO_amodal_val2014.excerpt.json").read_text())["images"]
    in_cocoa_cls = (real / "cocoa-cls-heavy/also-in-coco128-or-coco-more.txt").read_text().split()
    ids = cards()["pasted-coco"].pasting.image_ids
    assert len(ids) == 526
    assert ids.isdisjoint([*map(int, in_cocoa_cls), *(image["id"] for image in tested)])


@pytest.mark.parametrize("metric", ["mIoU_full", "AR100"])
def test_more_pictures_of_the_same_photos_do_not_narrow_an_interval(metric, tmp_path):
    photos = catalog.load(Source(str(write_modal(tmp_path))))
    groups = pasting.split_photos(photos, 7, 64, np.random.default_rng(0)).values()
    truth = Dataset(categories={0: "object"})
    pasting._fill(truth, tmp_path / "set", list(chain(*groups)), 100, 64, np.random.default_rng(0))
    found = []
    for each in truth.instances:  # a method that gets the objects of four photos right, and misses the rest
        if each.category_id < 4:
            detection = {"image_id": truth.frames[each.frame].id, "category_id": 0, "score": 1}
            names = {"annotation_id": each.id} if metric == "mIoU_full" else detection
            found.append({**names, "segmentation": each.amodal})
        each.category_id = 0
    scores = amodalbench.evaluate(truth, found, intervals=True)
    low, high = scores.intervals[metric]
    # Four of seven says little. As 550 independent objects, they would give about 53 to 61.
    assert low < 30 and high > 80 and scores.counts["images"] == 100
