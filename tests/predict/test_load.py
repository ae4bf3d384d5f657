import json
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from predict_files import SIZE, read_mask, split_bar, trained, whole_bar

import amodalbench
from amodalbench.engine import fit
from amodalbench.masks import rle
from amodalbench.plugins.registry import get_method

NOTHING = np.zeros(SIZE, bool)
POLE = whole_bar() & ~split_bar()


@pytest.fixture(scope="module")
def convex():
    return amodalbench.load("convex")


def test_naming_load_imports_no_torch():
    program = "import sys, amodalbench; amodalbench.load; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_the_result_has_the_shape_of_the_input(convex):
    still, expected = np.stack([split_bar(), NOTHING, split_bar(5)]), [whole_bar(), NOTHING, whole_bar(5)]
    assert convex.complete(still).dtype == bool
    assert np.array_equal(convex.complete(still), expected)
    assert np.array_equal(convex.complete(still[0]), expected[0])
    assert np.array_equal(convex.complete([still, still[::-1]]), [expected, expected[::-1]])
    assert convex.complete(still[:0]).shape == (0, *SIZE)
    assert not convex.complete([NOTHING]).any()


@pytest.mark.parametrize(
    "form", [list, torch.tensor, np.float32, np.asfortranarray, lambda m: m * np.uint8(255)]
)
def test_masks_as_other_libraries_return_them(form, convex):
    assert np.array_equal(convex.complete(form(split_bar()[None])), [whole_bar()])


def test_the_objects_are_each_others_neighbours():
    model = amodalbench.load("convex", set={"model.confine": True})
    assert np.array_equal(model.complete([split_bar()])[0], split_bar())
    assert np.array_equal(model.complete([split_bar(), POLE])[0], whole_bar())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([split_bar() * 0.9], "Threshold"),
        ([split_bar() + 2 * POLE], "map of ids"),
        ([split_bar()[0]], "booleans"),
        ([np.dstack([split_bar(), POLE])], "moveaxis"),
        ([np.stack([split_bar(), POLE])[..., None]], "a channel last"),
        ([[np.dstack([split_bar(), POLE])] * 3], "moveaxis"),
        ([[[split_bar()], [POLE]]], "video=True"),
        ([[[split_bar()], [split_bar()]]], "video=True"),
        ([torch.ones(SIZE, requires_grad=True)], "detach"),
        ([[NOTHING, NOTHING[1:]]], "one array"),
        ([split_bar(), np.zeros((9, 7, 3), np.uint8)], "the image is 7x9"),
        ([split_bar(), np.zeros((*SIZE, 3))], "uint8"),
        ([[[split_bar(), POLE]] * 2, np.zeros((*SIZE, 3), np.uint8)], "must hold 2 pictures"),
    ],
)
def test_bad_arrays_are_explained(arguments, message, convex):
    with pytest.raises(amodalbench.BadInput, match=message):
        convex.complete(*arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"points": [[[4, 2], [9, 2]]]}, "one row for each"), ({"boxes": [[1, 2, 9, 9], [1, 2]]}, "one array")],
)
def test_bad_prompts_are_explained(options, message, convex):
    with pytest.raises(amodalbench.BadInput, match=message):
        convex.detect(np.zeros((*SIZE, 3), np.uint8), **options)


def test_video_says_what_the_first_axis_is():
    model, masks = amodalbench.load("convex", set={"model.confine": True}), np.stack([split_bar(), POLE])
    for shaped in (masks, masks[:, None]):
        assert np.array_equal(model.complete(shaped, video=True), shaped)  # neither has a neighbour
        assert np.array_equal(model.complete(shaped, video=False)[0].squeeze(), whole_bar())


def test_the_background_of_a_one_hot_map_is_no_neighbour():
    model = amodalbench.load("convex", set={"model.confine": True})
    one_hot = np.stack([~split_bar(), split_bar()])
    assert np.array_equal(model.complete(one_hot), one_hot)
    halves = np.arange(SIZE[1]) // 28 == np.arange(2)[:, None, None] + np.zeros((SIZE[0], 1))
    with pytest.raises(amodalbench.BadInput, match="background is unclear"):
        model.complete(halves)


def test_no_boxes_give_no_objects(convex):
    assert convex.detect(np.zeros((*SIZE, 3), np.uint8), boxes=np.zeros((0, 4))) == []


def test_a_category_is_a_name(convex):
    with pytest.raises(amodalbench.BadInput, match="by its name"):
        convex.complete(split_bar(), category=3)


def test_a_video_network_gives_what_the_command_gives(cli, video):
    weights = trained(cli, "eoras", "orbit-simple")
    assert cli("predict", weights, "frames", "--masks", "masks", "--out", "out")[0] == 0
    numbers = np.stack([Image.open(f"masks/{number}.png") for number in (1, 2, 10)])
    visible, paths = (
        numbers[:, None] == np.array([1, 2])[:, None, None],
        [f"frames/{n}.JPG" for n in (1, 2, 10)],
    )
    state = torch.get_rng_state()
    model = amodalbench.load("eoras", train="orbit-simple", tier="smoke")
    for pictures in (paths, list(map(Image.open, paths)), np.stack(list(map(Image.open, paths)))):
        amodal = model.complete(visible, pictures)
        assert amodal.any() and not amodal[1, 0].any()
        for each in json.loads(Path("out/predictions.json").read_text()):
            assert rle.encode(amodal[each["frame"], each["track_id"] - 1]) == each["segmentation"]
    assert torch.equal(state, torch.get_rng_state())
    with pytest.raises(amodalbench.BadInput, match="pass it as `image`"):
        model.complete(visible)


def test_an_unfinished_training_is_used_as_it_stands(cli, photo, work, monkeypatch):
    words = "run", "pcnet", "tabletop", "--tier", "smoke"

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(fit, "CHECKPOINT_SECONDS", 0)
        patch.setattr("amodalbench.runs.weights.save_weights", interrupt)
        assert cli(*words)[0] == 130
    (checkpoint,) = work.glob("training/*/unfinished/checkpoint.pt")
    by_name = "--train", "tabletop", "--tier", "smoke"
    assert f"give {checkpoint} as MODEL" in cli("predict", "pcnet", photo, "--masks", "mask.png", *by_name)[2]
    assert cli("predict", checkpoint, photo, "--masks", "mask.png", "--out", "out")[0] == 0
    assert np.array_equal(
        read_mask("out/masks/1/photo.png"), amodalbench.load(checkpoint).complete(split_bar())
    )


def test_silhouette_completes_offline(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it went online"))
    bar, pole = np.zeros((2, 120, 160), bool)
    bar[45:75, 20:140], pole[10:110, 70:90] = True, True
    amodal = amodalbench.load("silhouette").complete([bar & ~pole, pole])
    assert (amodal != [bar, pole]).sum() < 0.3 * (bar & pole).sum()


def test_an_unnamed_class_passes_for_none_of_the_models(cli, monkeypatch):
    model, seen = amodalbench.load(trained(cli, "pcnet", "tabletop")), []
    number = get_method("pcnet")._number
    monkeypatch.setattr(
        get_method("pcnet"), "_number", lambda it, of: seen.append(of.category) or number(it, of)
    )
    for category, label in ((None, len(model.classes)), (f" {model.classes[1].upper()}", 1)):
        seen.clear()
        model.complete([split_bar(), POLE], category=category)
        assert set(seen) == {label}
    with pytest.raises(amodalbench.BadInput, match="these weights know"):
        model.complete([split_bar()], category="unicorn")
