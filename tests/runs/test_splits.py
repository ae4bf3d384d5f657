"""Test images among the training images, and classes that differ between the two."""

import dataclasses
import json
import shutil

import pytest
import torch
from msgspec.structs import replace
from PIL import Image
from torch import nn

import amodalbench
from amodalbench import catalog
from amodalbench.data.formats.native import write_native
from amodalbench.plugins import CompletionNetwork, MethodInfo
from amodalbench.plugins.registry import METHODS
from amodalbench.runs.measure import run
from amodalbench.runs.plan import make_plan
from amodalbench.store.request import Request

SMOKE = ("--tier", "smoke")


def copy_of(folder, name="tabletop", split="test", rename=None):
    dataset = catalog.load(catalog.Source(name, split, "smoke"))
    shutil.copytree(dataset.root, folder)
    categories = {id_: (rename or str)(it) for id_, it in dataset.categories.items()}
    dataset = dataclasses.replace(dataset, root=folder, categories=categories)
    write_native(dataset, folder / "annotations.json")
    return folder / "annotations.json", dataset


@pytest.mark.parametrize("name", ["tabletop", "orbit-simple"])
def test_a_copy_of_a_test_image_is_left_out_of_training_with_its_video(cli, work, tmp_path, name):
    (test, tested), (train, dataset) = (copy_of(tmp_path / it, name, it) for it in ("test", "train"))
    clean = make_plan(Request(method="pcnet", test=str(test), train=str(train), tier="smoke"))
    leaked = dataset.frames[1]
    with Image.open(tested.root / tested.frames[0].path) as image:  # other bytes, the same picture
        image.save(dataset.root / leaked.path, compress_level=0)
    status, out, _ = cli("run", "pcnet", test, "--train", train, *SMOKE, "--json")
    gone = [it for it in dataset.frames if it is leaked or (it.video_id and it.video_id == leaked.video_id)]
    assert status == 0 and f"{len(gone)} training image(s) were left out" in json.loads(out)["notes"][-1]
    (training,) = make_plan(clean.request).trainings
    left = training.data.load()
    assert training.key != clean.trainings[0].key
    assert left.frames == [frame for frame in dataset.frames if frame not in gone]
    pairs = [[(it.frames[each.frame].id, each.amodal) for each in it.instances] for it in (left, dataset)]
    assert pairs[0] == [pair for pair in pairs[1] if pair[0] not in {frame.id for frame in gone}]


def test_a_training_set_of_nothing_but_copies_is_refused(cli, work, tmp_path):
    status, _, err = cli(
        "run", "pcnet", copy_of(tmp_path / "a", split="train")[0], "--train", "tabletop", *SMOKE
    )
    assert status == 2 and "nothing is left to train on" in err


def without_photos(path, dataset):
    write_native(dataclasses.replace(dataset, root=path.parent), path)
    return path


def smoke_set(split):
    return catalog.load(catalog.Source("tabletop", split, "smoke"))


def with_first_test_scene(dataset, keep=lambda each: True):
    """Add it under another name, as a file without photos would hold it."""
    test, at = smoke_set("test"), len(dataset.frames)
    added = [replace(it, frame=at, id=f"copy {it.id}") for it in test.by_frame[0] if keep(it)]
    frames = [*dataset.frames, replace(test.frames[0], id="copy", path="copy.png")]
    return dataclasses.replace(dataset, frames=frames, instances=[*dataset.instances, *added])


@pytest.mark.parametrize("keep", [lambda it: True, lambda it: it.amodal != it.visible], ids=["all", "some"])
def test_a_test_scene_is_known_by_its_masks_alone(work, tmp_path, keep):
    test = without_photos(tmp_path / "test.json", smoke_set("test"))
    train = without_photos(tmp_path / "train.json", with_first_test_scene(smoke_set("train"), keep))
    record = amodalbench.run("pcnet", test, train=train, tier="smoke")
    assert record.scores.notes[-1].startswith("1 training image(s) were left out")
    assert make_plan(record.request).train.load().frames == smoke_set("train").frames
    (weights,) = work.glob("training/*/weights.safetensors")
    assert not amodalbench.run("pcnet", test, weights=weights, tier="smoke").trained_on_test


def test_validation_leaves_out_the_same_scenes(work, tmp_path, capsys):
    splits = {"train": smoke_set("train"), "test": smoke_set("test")}
    splits["val"] = with_first_test_scene(smoke_set("val").subset([]))
    for split, dataset in splits.items():
        without_photos(tmp_path / "set" / f"{split}.json", dataset)
    amodalbench.run("pcnet", tmp_path / "set", tier="smoke", set={"train.validations": 1})
    assert "each of its scenes shows a test image" in capsys.readouterr().err
    assert not list(work.glob("training/*/best.safetensors"))


def test_osds_test_records_are_found_in_a_training_file_without_photos(real, tmp_path):
    records = json.loads((real / "osd-amodal/OSD_load_all.json").read_text())
    (test := tmp_path / "test.json").write_text(json.dumps(records[::6]))
    (train := tmp_path / "train.json").write_text(json.dumps(records))
    settings = {"model.weights": "tuned"}
    asked = Request(method="silhouette", test=str(test), train=str(train), tier="mini", overrides=settings)
    assert make_plan(asked).train.left_out == set(range(0, len(records), 6))


def test_the_mark_travels_with_the_weights(work, tmp_path):
    def run_with(test, **options):
        record = amodalbench.run("pcnet", test, tier="smoke", **options)
        return record, next((step.path for step in make_plan(record.request).trainings), None)

    test = without_photos(tmp_path / "test.json", smoke_set("test"))
    part = without_photos(tmp_path / "part.json", smoke_set("test").subset([0]))
    leaky = run_with(test, train=test)[1]
    given = run_with(part, weights=leaky)[0]
    assert given.trained_on_test and "trained on 1 of the test images" in given.scores.notes[-1]
    tuned, weights = run_with("tabletop", set={"train.start": str(leaky)})
    assert tuned.trained_on_test and run_with(test, weights=weights)[0].trained_on_test
    assert not run_with("tabletop:val", weights=weights)[0].trained_on_test


def test_missing_test_images_are_reported_before_training(cli, work, tmp_path):
    test, dataset = copy_of(tmp_path / "test")
    (dataset.root / dataset.frames[-1].path).unlink()
    status, _, err = cli("run", "eoras", test, "--train", "tabletop", *SMOKE)
    assert status == 2 and "missing" in err and not (work / "training").exists()


def predictions(method, test, **fields):
    request = Request(method=method, test=str(test), train="tabletop", tier="smoke", **fields)
    return run(request).scores.notes, json.loads(make_plan(request).prediction.path.read_text())


def test_case_and_outer_spaces_do_not_change_a_detectors_classes(tmp_path):
    notes, usual = predictions("mask-rcnn", "tabletop")
    assert usual
    assert predictions("mask-rcnn", copy_of(tmp_path / "a", rename=lambda it: f" {it.upper()} ")[0]) == (
        notes,
        usual,
    )


@pytest.fixture
def with_new_class(tmp_path):
    usual = catalog.load(catalog.Source("tabletop", tier="smoke"))
    known = usual.categories[usual.instances[0].category_id]
    return copy_of(tmp_path / "a", rename=lambda it: "zebra" if it == known else it.title())


def test_a_detector_names_the_class_that_it_lacks(with_new_class):
    test, dataset = with_new_class
    notes, found = predictions("mask-rcnn", test)
    assert "'zebra'" in notes[-1]
    assert dataset.instances[0].category_id not in {each["category_id"] for each in found}


def test_in_completion_an_unknown_class_is_named_and_has_a_label_of_its_own(with_new_class, install):
    (test, dataset), seen = with_new_class, []
    notes, _ = predictions(install(lambda labels: seen.extend(labels.tolist())), test)
    zebra, count = dataset.instances[0].category_id, len(dataset.categories)
    expected = [
        count if it.category_id == zebra else dataset.labels[it.category_id] for it in dataset.instances
    ]
    assert set(seen) == set(expected) and "'zebra'" in notes[-1]


def test_a_method_with_no_room_for_an_unknown_class_is_refused(with_new_class, install, cli, work):
    test, dataset = with_new_class
    name = install(nn.Embedding(len(dataset.categories), 1).forward)
    status, _, err = cli("run", name, test, "--train", "tabletop", *SMOKE)
    assert status == 2 and "'zebra'" in err


@pytest.fixture
def install(monkeypatch):
    def register(use_labels):
        class Classed(CompletionNetwork):
            inputs = frozenset({"visible_mask", "visible_box", "category"})
            info = MethodInfo(name="classed", title="Classed", version=1, citation="", inputs=inputs)

            def __init__(self):
                super().__init__()
                self.gain = nn.Parameter(torch.ones(1))

            def forward(self, clip):
                if not self.training:
                    use_labels(clip["category"])
                return {"amodal": self.gain * clip["visible_mask"][:, :, 0]}

        monkeypatch.setitem(METHODS.module_dict, "classed", Classed)
        return "classed"

    return register
