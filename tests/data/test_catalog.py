import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from official_layouts import NAMES, picture, save_palette, write_official
from PIL import Image

from amodalbench import catalog
from amodalbench.catalog import Source
from amodalbench.data.cards import cards
from amodalbench.data.formats.native import read_native, write_native
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.report import drawing


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("AMODALBENCH_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.mark.parametrize("name", [name for name, card in cards().items() if card.nature == "official"])
def test_every_card(name, data, tmp_path, monkeypatch):
    assert name in NAMES
    assert not catalog.available(Source(name))
    with pytest.raises(BadInput, match=f"data download {name}") as refusal:
        catalog.load(Source(name))
    assert str(data) in str(refusal.value)

    write_official(name, data)
    official = [each for each in map(catalog.Source, catalog.known()) if catalog.nature(each) == "official"]
    assert [each.name for each in official if catalog.available(each)] == [name]
    for split in cards()[name].splits:
        dataset = catalog.load(Source(name, split))
        assert all((dataset.root / frame.path).is_file() for frame in dataset.frames)
        assert any(
            each.amodal and rle.area(each.amodal) > rle.area(each.visible) for each in dataset.instances
        )
    before = catalog.fingerprint(Source(name))
    assert len({catalog.fingerprint(Source(name, split)) for split in cards()[name].splits}) == len(
        cards()[name].splits
    )
    monkeypatch.setenv("AMODALBENCH_DATA", str(data.rename(tmp_path / "moved")))
    assert catalog.fingerprint(Source(name)) == before


def test_d2sa_trains_on_both_files(data):
    write_official("d2sa", data)
    dataset = catalog.load(Source("d2sa", "train"))
    assert len({frame.id for frame in dataset.frames}) == len({frame.path for frame in dataset.frames}) == 8


def test_own_files_are_noticed_changing(data):
    write_official("kins", data)
    labels, images = data / "KINS/instances_val.json", data / "KINS/testing/image_2"
    source = Source(str(labels), images=images)
    prints = [catalog.fingerprint(source, ["images"])]
    Image.new("RGB", (128, 64)).save(images / "000100.png")
    prints.append(catalog.fingerprint(source, ["images"]))
    labels.write_text(labels.read_text().replace("tram", "streetcar"))
    prints.append(catalog.fingerprint(source, ["images"]))
    assert len(set(prints)) == 3
    assert catalog.load(source).categories[5] == "streetcar"


def test_a_changed_movi_mask_changes_the_fingerprint(data):
    write_official("movi-d", data)
    shutil.copytree(data / "movid_bev", data / "copy")
    save_palette(np.ones((64, 64)), data / "copy/test/2/segmentation_0_00000.png")
    assert catalog.fingerprint(Source(str(data / "copy"))) != catalog.fingerprint(
        Source(str(data / "movid_bev"))
    )


def test_names(tmp_path):
    assert Source.parse("kins:train") == Source("kins", "train")
    assert Source.parse("a:b.json", "val") == Source("a:b.json", "val")
    with pytest.raises(BadInput, match="no split 'val'; it has train, test"):
        catalog.load(Source("kins", "val"))
    with pytest.raises(BadInput, match=r"kinz is not a file.*kins"):
        catalog.load(Source("kinz"))
    with pytest.raises(BadInput, match="not a dataset"):
        catalog.load(Source(str(tmp_path)))


@pytest.fixture
def native(data):
    write_official("kitti", data)
    dataset = catalog.load(Source("kitti"))
    write_native(dataset, dataset.root / "own.json")
    return dataset, dataset.root / "own.json"


def test_native_round_trip(native):
    dataset, path = native
    again = read_native(path)
    assert (again.frames, again.instances) == (dataset.frames, dataset.instances)
    assert (again.root, again.categories) == (dataset.root, dataset.categories)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.update(version=2), "version"),
        (lambda file: file["frames"][1].update(id=file["frames"][0]["id"]), r"frames\[1\].id"),
        (lambda file: file["frames"][1].update(index=0), r"frames\[1\].index"),
        (lambda file: file["frames"][1].update(height=10**6), r"frames\[1\].*limits"),
        (lambda file: file["instances"][2].update(frame=-1), r"instances\[2\].frame"),
        (lambda file: file["instances"][2].update(category_id=9), r"instances\[2\].category_id"),
        (lambda file: file["instances"][2].update(track_id=None), r"instances\[2\].id"),
        (lambda file: file["instances"][2].update(frame=0), r"instances\[2\].id.*instances\[0\]"),
        (
            lambda file: file["instances"][2]["visible"].update(size=[1, 2]),
            r"instances\[2\].visible.*64, 128",
        ),
        (
            lambda file: file["instances"][2]["visible"].update(counts="12"),
            r"instances\[2\].visible: corrupt",
        ),
    ],
)
def test_damaged_native(native, damage, message):
    _, path = native
    content = json.loads(path.read_text())
    damage(content)
    path.write_text(json.dumps(content))
    with pytest.raises(BadInput, match=message):
        read_native(path)


def test_check(data, cli, monkeypatch):
    status, out, _ = cli("data", "check", "kins-2020")
    assert status == 1 and "MISSING" in out and "data download kins-2020" in out
    write_official("kins-2020", data)
    status, out, _ = cli("data", "check", "kins-2020:test")
    assert status == 1 and out.startswith("kins-2020:test (4 of its 7,517 images)")
    for split in ("train", "test"):
        monkeypatch.setitem(cards()["kins-2020"].splits[split].counts, "images", 4)
    catalog._read.cache_clear()
    status, out, _ = cli("data", "check", "kins-2020:test")
    pictures = [picture(number, width=128 + number % 2) for number in range(100, 104)]
    assert status == 0 and "train" not in out and "8 (66.7%)" in out
    hidden = np.mean([1 - made.visible[1].sum() / made.amodal[1].sum() for made in pictures]) / 3
    assert float(out.split("mean share hidden")[1].split("%")[0]) == pytest.approx(100 * hidden, abs=2)

    image = data / "KINS/training/image_2/000001.png"
    image.write_bytes(image.read_bytes()[:500])
    (data / "KINS/testing/image_2/000102.png").unlink()
    status, out, _ = cli("data", "check", "kins-2020")
    assert status == 1 and "000001.png: not a readable" in out and "000102.png" in out

    write_official("kins", data)
    status, out, _ = cli("data", "check")
    assert status == 1 and "4 images, where 7,517" in out and "MISSING d2sa:train" in out
    assert cli("data", "check", "kinz")[0] == cli("data", "check", "kins:val")[0] == 2


@pytest.mark.parametrize(("name", "only"), [("cocoa-cls", "2"), ("kitti", "2011_09_26_drive_0005_sync")])
def test_show(data, cli, tmp_path, name, only):
    write_official(name, data)
    heights = []
    for options in (["--count", 4], ["--id", only]):
        assert cli("data", "show", name, "--out", tmp_path / "a.png", *options)[0] == 0
        with Image.open(tmp_path / "a.png") as image:
            heights.append(image.height)
    assert heights[0] != heights[1]
    assert cli("data", "show", name, "--id", "nobody", "--out", tmp_path / "b.png")[0] == 2


def test_overlay_tells_occluded_from_visible():
    made = picture(0)
    black = np.zeros_like(made.rgb)
    red = drawing.overlay(black, [drawing.Shape(made.amodal[1], made.visible[1], (250, 0, 0))])[..., 0]
    assert not black.any() and not red[~made.amodal[1]].any()
    assert np.median(red[made.visible[1]]) == 75
    assert set(red[made.amodal[1] & ~made.visible[1]]) == {0, 250}


def test_generate(cli):
    status, out, _ = cli("data", "generate", "tabletop", "--tier", "smoke", "--split", "val")
    assert status == 0
    assert (
        catalog.load(Source(out.strip())).instances
        == catalog.load(Source("tabletop", "val", "smoke")).instances
    )


@pytest.mark.parametrize(("page", "hidden"), [("formats.md", 4), ("own-data.md", 80 * 100)])
def test_the_manual_s_example_files(page, hidden, tmp_path):
    text = (Path(__file__).parents[2] / "docs" / page).read_text("utf-8")
    (tmp_path / "test.json").write_text(text.split("```json")[1].split("```")[0])
    (instance,) = catalog.load(Source(str(tmp_path))).instances
    assert rle.area(instance.amodal) - rle.area(instance.visible) == hidden


def test_two_candidates_for_one_split_are_refused(tmp_path):
    for name in ("val.json", "valid.json", "test.json"):
        (tmp_path / name).write_text("{}")
    with pytest.raises(BadInput, match=r"val\.json and .*valid\.json could be the val split"):
        catalog.load(Source(str(tmp_path), "val"))
