import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from predict_files import read_mask

import amodalbench
from amodalbench.masks import rle
from amodalbench.nn import sam
from amodalbench.nn.occluders import Proposal, may_hide, separate_things
from amodalbench.predict.segmenter import Segmenter, separate

CONFINED = "--set", "model.confine=true"  # a hull that needs neighbours


def block(x0, y0, x1, y1, side=32):
    logits = np.full((side, side), -9, np.float32)
    logits[y0:y1, x0:x1] = 9
    return logits


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


@pytest.fixture
def tiny_sam(monkeypatch):
    """Random weights. Returns the list that grows with each encoded frame."""
    encoded = []

    def randomise(model):
        generator = torch.Generator().manual_seed(0)
        for each in model.parameters():
            each.data.normal_(0, 0.2, generator=generator)
        model.mask_decoder.pred_obj_score_head.proj_out.bias.data.fill_(99)  # the object is in view
        model.vision_encoder.register_forward_hook(lambda *_: encoded.append(1))

    monkeypatch.setattr(sam, "build_sam", partial(sam.build_sam, tiny=True))
    monkeypatch.setattr(sam, "load_released", randomise)
    monkeypatch.setattr(Segmenter.__init__, "__defaults__", (64,))
    return encoded


def test_a_whole_is_preferred_to_its_parts_and_the_backdrop_is_no_object():
    whole, other, wall = block(4, 4, 16, 16), block(20, 20, 26, 26), block(0, 0, 32, 10)
    offers = block(4, 4, 8, 8), other, wall, whole
    assert np.array_equal(separate_things(offers, []), [whole, other])
    assert np.array_equal(separate_things(offers, [block(5, 5, 17, 17) > 0]), [other])


def test_what_looks_like_scenery_counts_as_an_occluder_only_if_it_is_crisp():
    dog = block(4, 16, 24, 24) > 0

    def counts(logits, stability):
        rows, columns = np.nonzero(logits > 0)
        unsure = np.arange(len(rows)) % 10 >= 10 * stability
        logits[rows[unsure], columns[unsure]] = 0.5
        return may_hide(Proposal(logits, 0.9), dog)

    post, bush, wall = (24, 4, 27, 29), (8, 6, 20, 16), (24, 12, 32, 22)
    assert [counts(block(*box), 0.7) for box in (post, bush, wall)] == [True, False, False]
    assert all(counts(block(*box), 1) for box in (post, bush, wall))


def test_masks_are_separated_and_cleared_of_specks():
    large, small, neighbour = block(0, 0, 20, 20), block(16, 16, 24, 24), block(22, 22, 26, 26)
    large[30, 30] = 9
    masks = [rle.decode(each) for each in separate([large, small], [neighbour], 32, 32)]
    assert np.array_equal(masks[0], (block(0, 0, 20, 20) > 0) & (small < 0))
    assert np.array_equal(masks[1], small > 0)
    assert np.array_equal(masks[2], (neighbour > 0) & (small < 0))


def test_a_second_prompt_on_one_object_leaves_no_slivers_to_complete():
    first, again = block(4, 4, 24, 24), block(5, 5, 24, 25)
    masks = [rle.decode(each) for each in separate([first, again], [], 32, 32)]
    assert np.array_equal(masks, [first > 0, np.zeros((32, 32), bool)])


def test_prompts_are_tracked_with_one_encoding_a_frame_and_can_be_given_back(cli, video, tiny_sam):
    assert cli("predict", "convex", "frames", "--box", 5, 5, 30, 30, "--point", 40, 20, "--out", "a")[0] == 0
    assert len(tiny_sam) == 4
    listed = json.loads(Path("a/predictions.json").read_text())
    assert {each["frame"] for each in listed} == {0, 1, 2, 3}
    assert {each["track_id"] for each in listed} == {1, 2}
    assert cli("predict", "convex", "frames", "--masks", "a/visible", "--out", "b")[0] == 0
    assert json.loads(Path("b/predictions.json").read_text()) == listed


def test_a_picture_without_objects_says_so(cli, video, tiny_sam):
    for images in ("photo.png", "frames"):
        status, out, err = cli(
            "predict", "convex", images, *CONFINED, "--everything", "--out", f"{images}-out"
        )
        assert status == 0 and out.startswith("0 mask(s)") and "SAM found no object" in err


@pytest.mark.slow
def test_a_person_on_a_chair_goes_to_the_box_that_fits_the_person(real):
    photo = next((real / "coco128").rglob("*0536.jpg"))
    with pytest.warns(UserWarning, match="Prompt 1 gave"):
        chair, person = amodalbench.load("vm").detect(
            photo, boxes=[[288, 139, 445, 335], [293, 134, 448, 332]]
        )
    assert not chair.visible.any() and person.visible.sum() > 14_000


@pytest.mark.slow
def test_the_released_weights_find_and_track_a_dog(cli, real, tmp_path):
    frames, masks = (real / "davis" / kind / "480p/libby" for kind in ("JPEGImages", "Annotations"))
    (clip := tmp_path / "clip").mkdir()
    for path in sorted(frames.iterdir())[:6:2]:
        (clip / path.name).symlink_to(path)
    truth = {path.stem: read_mask(masks / f"{path.stem}.png") for path in sorted(clip.iterdir())}
    box = rle.box(rle.encode(next(iter(truth.values()))))
    assert cli("predict", "convex", clip, "--box", *box, "--out", tmp_path / "out")[0] == 0
    for stem, mask in truth.items():
        assert iou(np.asarray(Image.open(tmp_path / f"out/visible/{stem}.png")) == 1, mask) > 0.75


@pytest.mark.slow
def test_the_released_detector_finds_whole_named_objects(real):
    found = amodalbench.load("silhouette").detect(next((real / "coco128").rglob("*0536.jpg")))
    people = [each for each in found if each.category == "person"]
    assert len(people) == 3 and all(each.score > 0.9 and each.visible.sum() > 8000 for each in people)
