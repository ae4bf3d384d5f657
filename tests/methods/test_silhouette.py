"""Silhouette's promises, checked on its shipped weights with shapes that it was not trained on."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from amodalbench.data.schema import Dataset, Frame, Instance
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.runs.resolve import resolve
from amodalbench.runs.weights import load_model
from amodalbench_methods.silhouette import Silhouette, cues, remake
from amodalbench_methods.silhouette.drawn import draw_shapes
from amodalbench_methods.silhouette.network import MOST_FRAMES, WEIGHTS
from amodalbench_methods.silhouette.unet import UNet

SIDE = 400
FROM_PIXELS = {"weights": "scratch", "masks": False, "rgb": True, "span": 2, "widths": [4, 8]}


def adapter_with(**options):
    return resolve(Silhouette, "completion", "smoke", "", {f"model.{k}": v for k, v in options.items()})


def predictions(dataset, **options):
    adapter = adapter_with(**options)
    model, labels = load_model(adapter, None, dataset)
    model, items = adapter.test(model.eval(), dataset, labels)
    with torch.no_grad():
        found = [each for index in range(len(items)) for each in model.start(items[index])()]
    return [rle.decode(each["segmentation"]) for each in found]


def complete(*visible, **options):
    """The first mask's completion, with the others as its neighbours."""
    instances = [Instance(0, 0, None, rle.encode(mask), id=id_) for id_, mask in enumerate(visible)]
    frames = [Frame(0, "0.png", *visible[0].shape)]
    return predictions(Dataset("one", "amodalbench", Path(), {0: "thing"}, frames, instances), **options)[0]


def polygon(*corners):
    return cv2.fillPoly(np.zeros((SIDE, SIDE), np.uint8), [np.int32(corners)], 1) > 0


def block(x0, y0, x1, y1):
    return polygon((x0, y0), (x1, y0), (x1, y1), (x0, y1))


def disc(x, y, radius):
    return cv2.circle(np.zeros((SIDE, SIDE), np.uint8), (x, y), radius, 1, -1) > 0


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


TURNS = np.arange(10) * np.pi / 5
WHOLE = {
    "disc": disc(200, 200, 70),
    "block": block(120, 150, 280, 250),
    "triangle": polygon((120, 270), (290, 250), (180, 120)),
    "star": polygon(*(200 + np.c_[np.sin(TURNS), -np.cos(TURNS)] * np.tile([90, 45], 5)[:, None])),
    "hammer": block(130, 120, 270, 165) | block(185, 120, 215, 290),
    "snowman": disc(200, 235, 55) | disc(200, 155, 35),
    "cut by the frame": disc(20, 380, 90),
}


def test_it_finds_what_a_neighbour_hides_and_leaves_the_one_in_front_alone():
    behind, front = disc(170, 190, 80), block(190, 170, 320, 300)
    visible = behind & ~front
    assert iou(complete(visible, front) & ~visible, behind & front) > 0.85
    assert iou(complete(front, visible), front) > 0.98


@pytest.mark.parametrize("others", [(), (disc(370, 30, 20),)], ids=["none listed", "another listed"])
def test_it_bridges_an_occluder_that_is_not_listed(others):
    whole, pole = block(100, 150, 300, 250), block(190, 0, 210, SIDE)
    visible = whole & ~pole
    assert iou(complete(visible, *others) & ~visible, whole & pole) > 0.6


@pytest.mark.parametrize("name", WHOLE)
def test_a_whole_object_stays_whole(name):
    whole = WHOLE[name]
    assert iou(complete(whole), whole) > 0.99
    assert iou(complete(whole, disc(340, 60, 40)), whole) > 0.99


def test_every_visible_pixel_is_kept_however_fine():
    lace = np.zeros((1500, 2100), np.bool_)
    lace[200:1300:7, 300:1900] = lace[5, 2099] = True
    speck = np.zeros_like(lace)
    speck[1499, 0] = True
    for mask, other in ((lace, speck), (speck, lace)):
        assert complete(mask, other, threshold=1, open_threshold=1).tobytes() == mask.tobytes()
        assert complete(mask, other)[mask].all()


def test_a_stray_pixel_is_kept_and_changes_nothing_else():
    front, stray = disc(250, 240, 60), block(390, 390, 391, 391)
    visible = block(100, 120, 260, 250) & ~front
    assert (complete(visible | stray, front) == complete(visible, front) | stray).all()


def test_a_track_longer_than_one_pass_gets_each_frames_own_completion():
    masks = [disc(30 + 5 * time, 200, 20) for time in range(MOST_FRAMES + 3)]
    frames = [Frame(at, f"{at}.png", SIDE, SIDE, video_id=0, index=at) for at in range(len(masks))]
    instances = [Instance(at, 0, None, rle.encode(mask), id=at, track_id=0) for at, mask in enumerate(masks)]
    found = predictions(Dataset("video", "amodalbench", Path(), {0: "thing"}, frames, instances))
    assert min(iou(*pair) for pair in zip(found, masks, strict=True)) > 0.99


@pytest.mark.parametrize("gap", [1, 3, 6, -3])
def test_a_small_gap_or_overlap_between_masks_changes_little(gap):
    front = disc(250, 240, 60)
    visible = block(100, 120, 260, 250) & ~front
    exact, untidy = (complete(visible, each) & ~visible for each in (front, disc(250, 240, 60 - gap)))
    assert iou(exact, untidy) > 0.9


def test_without_neighbours_it_is_as_if_none_were_listed():
    front = disc(250, 240, 60)
    visible = block(100, 120, 260, 250) & ~front
    withheld = complete(visible, front, neighbours=False)
    assert "neighbours" not in adapter_with(neighbours=False).inputs
    assert iou(withheld, complete(visible)) > 0.9999
    assert (withheld != complete(visible, front)).any()


def test_a_mirrored_scene_gets_the_mirrored_completion():
    front = polygon((200, 180), (330, 200), (260, 320))
    visible = block(100, 120, 259, 249) & ~front
    mirrored = complete(visible[:, ::-1], front[:, ::-1])[:, ::-1]
    assert iou(mirrored & ~visible, complete(visible, front) & ~visible) > 0.95


def test_the_weights_are_small():
    assert WEIGHTS.stat().st_size < 5e6


@pytest.mark.parametrize("options", [{"rgb": True}, {"widths": [8, 8]}, {"window": 3}, {"masks": False}])
def test_options_that_the_shipped_weights_do_not_fit_are_refused(options):
    with pytest.raises(BadInput, match="the shipped weights fix"):
        adapter_with(**options).build([0])


def test_a_window_takes_its_size_from_the_frames_within_the_span():
    boxes = [(0, 0, 40, 20), (10, 10, 20, 20), (10, 10, 20, 20)]
    assert cues.squares(boxes, 2, span=1) == [(-20, -30, 60, 50), (-25, -25, 55, 55), (5, 5, 25, 25)]


@pytest.mark.parametrize(("span", "reached"), [(0, [0]), (1, [0, 1]), (3, [0, 1, 2, 3])])
def test_frames_inform_each_other_within_the_span_and_never_across_clips(span, reached):
    torch.manual_seed(0)
    clips = torch.rand(2, 5, 1, 8, 8, requires_grad=True)
    UNet(1, 1, (8, 8), span).eval()(clips)[0, 0].sum().backward()
    assert clips.grad.flatten(2).any(2).nonzero().tolist() == [[0, time] for time in reached]


def test_drawn_scenes_repeat_and_their_masks_agree():
    drawn, more = draw_shapes("val", 12), draw_shapes("val", 13)
    assert [each.amodal for each in drawn.instances] == [
        each.amodal for each in more.instances if each.frame < 12
    ]
    assert drawn.instances[0].amodal != draw_shapes("train", 1).instances[0].amodal
    for frame in range(12):
        objects = drawn.by_frame[frame]
        amodal = np.array([rle.decode(each.amodal) for each in objects])
        visible = np.array([rle.decode(each.visible) for each in objects])
        assert (visible <= amodal).all()
        assert (visible.sum(0) == amodal.any(0)).all()
    assert 0.4 < np.mean([each.amodal != each.visible for each in drawn.instances]) < 0.8


def test_the_remaking_command_writes_weights_of_the_shipped_form(work, tmp_path):
    remake.remake(tmp_path / "new.safetensors", scenes=8, steps=2)
    new, shipped = load_file(tmp_path / "new.safetensors"), load_file(WEIGHTS)
    assert {k: (v.shape, v.dtype) for k, v in new.items()} == {
        k: (v.shape, v.dtype) for k, v in shipped.items()
    }
    assert not torch.equal(new["unet.out.weight"], shipped["unet.out.weight"])


def run(cli, *words, **options):
    settings = [word for key, it in options.items() for word in ("--set", f"model.{key}={json.dumps(it)}")]
    status, out, err = cli("run", "silhouette", *words, *settings, "--json")
    assert status == 0, err
    return json.loads(out)["metrics"]


def test_it_trains_nothing_unless_asked_and_tuning_starts_from_the_shipped_weights(cli, work):
    smoke = "tabletop", "--tier", "smoke"
    shipped = run(cli, *smoke)
    assert not list(work.rglob("*.safetensors"))
    run(cli, *smoke, "--set", "train.lr=0", weights="tuned")
    (tuned,) = work.rglob("weights.safetensors")
    assert torch.equal(
        load_file(tuned)["method.unet.out.weight"], load_file(WEIGHTS)["unet.out.weight"].float()
    )
    assert shipped["mIoU_occ"] > run(cli, *smoke, weights="scratch", widths=[4, 8])["mIoU_occ"] + 20


@pytest.mark.slow
@pytest.mark.parametrize("masks", [False, True])
def test_it_learns_from_pixels_and_other_frames(cli, work, masks):
    words = ["orbit-simple:train", "--train", "orbit-simple", "--tier", "smoke"]
    words += ["--set", "crop.frames=4", "--set", "crop.size=32", "--set", "train.lr=0.01"]
    options = {**FROM_PIXELS, "masks": masks, "widths": [8, 16, 16]}
    before, after = (run(cli, *words, "--set", f"train.steps={steps}", **options) for steps in (1, 200))
    assert after["mIoU_occ"] > before["mIoU_occ"] + 15


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "least", "visible_full"),
    [
        ("osd-amodal/OSD_load_all.json", (93, 66), 80.235),
        ("lm-o-sample/annotations.json", (94.5, 42), 91.513),
        ("cocoa/COCO_amodal_val2014.excerpt.json", (85.758, 38.9), 85.758),
    ],
)
def test_on_real_masks_it_gains_with_neighbours_and_does_no_harm_without(
    cli, real, file, least, visible_full
):
    scores = run(cli, real / file)
    assert scores["mIoU_full"] >= least[0]
    assert scores["mIoU_occ"] >= least[1]
    assert run(cli, real / file, neighbours=False)["mIoU_full"] >= visible_full - 1
