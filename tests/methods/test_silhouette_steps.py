"""The plain steps around Silhouette's network: thin pieces, a consistent scene, the memory and SAM."""

import json
import weakref

import cv2
import numpy as np
import pytest

import amodalbench
from amodalbench.nn import occluders
from amodalbench.plugins import Patch
from amodalbench_methods.silhouette import memory
from amodalbench_methods.silhouette.scene import Draft, consistent, joined
from amodalbench_methods.silhouette.with_sam import SilhouetteSam


def complete(masks, **options):
    return amodalbench.load("silhouette", set={f"model.{k}": v for k, v in options.items()}).complete(masks)


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def strip(length, width, degrees, centre=(500, 500), side=1000):
    corners = cv2.boxPoints((centre, (length - 1, width - 1), degrees))
    return cv2.fillPoly(np.zeros((side, side), np.uint8), [np.int32(corners.round())], 1) > 0


@pytest.mark.parametrize(("length", "degrees"), [(400, 90), (900, 0), (900, 30), (600, 135), (900, 83)])
def test_a_thin_pole_is_joined_behind_a_bar(length, degrees):
    pole, bar = strip(length, 8, degrees), strip(300, 80, degrees + 80)
    visible = pole & ~bar
    assert iou(complete(np.stack([visible, bar]))[0] & ~visible, pole & bar) > 0.8


@pytest.mark.parametrize(
    "other",
    [strip(200, 8, 0, (750, 540)), strip(200, 8, 90, (700, 500)), strip(200, 8, 0, (400, 530))],
    ids=["offset", "across", "side by side"],
)
def test_pieces_that_do_not_line_up_stay_apart(other):
    pieces = strip(200, 8, 0, (400, 500)) | other
    assert (joined(Patch.of(pieces)).mask() == pieces).all()


def test_no_two_objects_grow_behind_each_other():
    rng = np.random.default_rng(0)
    owners = np.zeros((240, 320), np.uint8)
    for number in range(1, 16):
        corners = cv2.boxPoints((rng.uniform(40, (280, 200)).tolist(), rng.uniform(40, 90, 2).tolist(), 20))
        cv2.fillPoly(owners, [np.int32(corners)], number)
    visible = owners == np.unique(owners)[1:, None, None]

    def mutual_pairs(amodal):
        behind = np.einsum("iyx,jyx->ij", (amodal & ~visible).astype(int), visible) > 0
        return (behind & behind.T).sum()

    assert mutual_pairs(complete(visible, consistent=False)) > 0
    assert mutual_pairs(agreed := complete(visible)) == 0
    assert (agreed >= visible).all() and (agreed > visible).sum() > 1000


def test_a_small_object_s_rim_does_not_put_it_behind_a_large_one():
    large, small = strip(400, 400, 0), strip(40, 10, 0, (700, 500))
    rimmed = cv2.dilate(small.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    pairs = [(large & ~small, large), (small, rimmed)]
    drafts = {at: Draft(*map(Patch.of, pair), [], True) for at, pair in enumerate(pairs)}
    assert (consistent(drafts, rim=2)[0].amodal.mask() == large).all()
    assert (consistent(drafts)[0].amodal.mask() == large & ~small).all()


def passing_behind_a_wall(shape_at, frames=16):
    """Return the true masks (T, H, W), and the visible masks (T, 2, H, W) of the object and the wall."""
    wall = np.zeros((160, 320), np.bool_)
    wall[:, 190:300] = True
    whole = np.stack([shape_at(time, (80 + 6 * time, 80)) for time in range(frames)])
    return whole, np.stack([whole & ~wall, np.broadcast_to(wall, whole.shape)], axis=1)


def key_shape(time, centre):
    """Its teeth can't be guessed from the part that stays in sight."""
    mask = cv2.circle(np.zeros((160, 320), np.uint8), (centre[0] - 25, 80), 30, 1, -1)
    mask[70:90, centre[0] : centre[0] + 60] = mask[45:115, centre[0] + 40 : centre[0] + 60] = 1
    return mask > 0


def test_the_memory_recalls_a_part_that_was_seen_earlier():
    whole, visible = passing_behind_a_wall(key_shape)
    remembered, alone = complete(visible)[-1, 0], complete(visible, memory=False)[-1, 0]
    hidden = whole[-1] & ~visible[-1, 0]
    assert iou(remembered & ~visible[-1, 0], hidden) > 0.65 > 0.5 > iou(alone & ~visible[-1, 0], hidden)
    assert (alone == complete(visible[-1])[0]).all()


def test_one_frame_that_saw_a_part_outweighs_many_that_guessed():
    whole, visible = passing_behind_a_wall(key_shape)
    order = [0] + [15] * 16
    remembered = complete(visible[order])[-1, 0]
    assert iou(remembered & ~visible[-1, 0], whole[-1] & ~visible[-1, 0]) > 0.65


def test_frames_that_saw_the_whole_object_overrule_a_large_false_guess():
    whole, visible = passing_behind_a_wall(key_shape)
    wrong = [(complete(visible, memory=on)[9, 0] & ~whole[9]).sum() for on in (True, False)]
    assert wrong[0] < 50 and wrong[1] > 1000


def test_frames_that_lack_the_occluder_s_mask_are_completed_and_mislead_no_other():
    whole, visible = passing_behind_a_wall(key_shape)
    visible[[10, 13, 14], 1] = False
    found = complete(visible)[:, 0]
    for time in (10, 13, 15):
        assert iou(found[time] & ~visible[time, 0], whole[time] & ~visible[time, 0]) > 0.65


def test_the_memory_stays_out_where_the_object_deforms():
    def amoeba(time, centre):
        turns = np.linspace(0, 2 * np.pi, 60)
        phases = np.random.default_rng(time).uniform(0, 2 * np.pi, 3)
        radii = 45 + sum(7 * np.sin((3 + at) * turns + phase) for at, phase in enumerate(phases))
        corners = centre + radii[:, None] * np.c_[np.cos(turns), np.sin(turns)]
        return cv2.fillPoly(np.zeros((160, 320), np.uint8), [np.int32(corners)], 1) > 0

    visible = passing_behind_a_wall(amoeba)[1]
    alone = complete(visible, memory=False)[:, 0] & ~visible[:, 0]
    assert iou(complete(visible)[:, 0] & ~visible[:, 0], alone) > 0.85


def test_the_memory_holds_a_bounded_number_of_frames():
    alive, most = weakref.WeakSet(), 0

    def frames():
        for _ in range(300):
            alive.add(mask := Patch.of(np.ones((4, 4), np.bool_)))
            yield {0: Draft(mask, mask, [], True)}

    for count, _ in enumerate(memory.with_memory(frames()), 1):  # noqa: B007
        most = max(most, len(alive))
    assert count == 300 and most < 160


def test_points_surround_the_object_and_keep_off_the_picture_s_edge():
    mask = np.zeros((128, 128), np.bool_)
    mask[:60, 30:90] = True
    x, y = occluders.points_around(mask, 24).T
    assert len(x) == 24 and not mask[y, x].any()
    assert x.min() < 30 and x.max() >= 90 and y.max() >= 60
    assert not len(occluders.points_around(np.ones((128, 128), np.bool_), 24))


def test_a_thin_object_in_a_wide_picture_stays_on_the_grid():
    for x in range(10):
        mask = np.zeros((100, 640), np.bool_)
        mask[30:40, x] = True
        assert occluders.on_grid(mask, 128).any()


def test_each_photo_is_encoded_once(cli, work, monkeypatch):
    encoded, encode = [], SilhouetteSam.encode_frame
    monkeypatch.setattr(SilhouetteSam, "encode_frame", lambda *given: encoded.append(1) or encode(*given))
    scores = amodalbench.run("silhouette-sam", "tabletop", tier="smoke").scores
    assert len(encoded) == scores.counts["images"] < scores.counts["objects"]


def test_tuning_takes_a_gentler_rate_than_training_from_scratch(work):
    def rate(weights):
        settings = {"model.weights": weights, "train.steps": 1}
        return amodalbench.run("silhouette", "tabletop", tier="smoke", set=settings).settings["train"]["lr"]

    assert rate("tuned") <= rate("scratch") / 10


@pytest.mark.slow
def test_tuning_on_a_few_real_scenes_does_not_wreck_the_weights(real, tmp_path, work):
    records = json.loads((real / "osd-amodal/OSD_load_all.json").read_text())
    (tmp_path / "few.json").write_text(json.dumps(records[::6]))
    (tmp_path / "rest.json").write_text(json.dumps(records[3::6]))
    shipped = amodalbench.run("silhouette", tmp_path / "rest.json")
    settings = {"model.weights": "tuned", "train.steps": 400}
    tuned = amodalbench.run("silhouette", tmp_path / "rest.json", train=tmp_path / "few.json", set=settings)
    assert tuned.scores.metrics["mIoU_occ"] > shipped.scores.metrics["mIoU_occ"] - 1


@pytest.mark.slow
def test_on_real_objects_that_deform_the_steps_lose_under_a_point(real):
    videos = sorted({path.parent for path in (real / "davis/Annotations").rglob("*.png")})
    assert len(videos) == 2
    for folder in videos:
        whole = np.stack([cv2.imread(str(path), 0) > 0 for path in sorted(folder.glob("*.png"))])
        ys, xs = np.nonzero(whole[len(whole) // 2])
        disc = (
            cv2.circle(np.zeros(whole.shape[1:], np.uint8), (int(xs.mean()), int(ys.mean())), 45, 1, -1) > 0
        )
        visible = np.stack([whole & ~disc, np.broadcast_to(disc, whole.shape)], axis=1)
        scores = []
        for off in ([], ["memory"], ["memory", "join", "consistent"]):
            found = complete(visible, **dict.fromkeys(off, False))[:, 0]
            hidden = [
                iou(a & ~v, b & ~v)
                for a, b, v in zip(found, whole, visible[:, 0], strict=True)
                if (b & ~v).any()
            ]
            scores.append(
                100
                * np.array(
                    [np.mean([iou(*pair) for pair in zip(found, whole, strict=True)]), np.mean(hidden)]
                )
            )
        print(folder.name, scores)
        assert (scores[0] > np.max(scores, axis=0) - 1).all()


def test_the_memory_keeps_a_pole_that_is_thinner_than_its_grid():
    poles, bar = (
        np.stack([strip(900, 4, 30, (500 + shift, 500)) for shift in (0, 5, 10)]),
        strip(300, 80, 110),
    )
    visible = np.stack([poles & ~bar, np.broadcast_to(bar, poles.shape)], axis=1)
    assert iou(complete(visible)[:, 0] & bar, poles & bar) > 0.7


def test_a_narrow_gap_gets_a_point_and_stands_in_for_an_occluder_that_sam_misses(monkeypatch):
    mask, post = np.zeros((128, 128), np.bool_), np.full((128, 128), -9, np.float32)
    mask[30:90, 20:60] = mask[30:90, 63:100] = True
    post[10:110, 60:63] = 9

    def at_the_post(model, maps, points):
        return [[occluders.Proposal(post, 0.9)] for x, y in points // 4 if x == 61 and 30 <= y < 90]

    monkeypatch.setattr(occluders, "propose", at_the_post)
    (found,) = occluders.find_occluders(None, [], [mask])
    assert np.array_equal(found > 0, post > 0)
    monkeypatch.setattr(occluders, "propose", lambda *_: [])
    (gap,) = occluders.find_occluders(None, [], [mask])
    assert iou(gap > 0, post > 0) > 0.55 and (gap[30:90, 60:63] > 0).all()


def test_a_small_thing_that_cuts_an_object_in_two_stays_in_front():
    body, twig = strip(600, 200, 0), strip(220, 20, 90)
    drafts = {
        0: Draft(Patch.of(body & ~twig), Patch.of(body), [], True),
        1: Draft(Patch.of(twig), Patch.of(strip(220, 80, 90)), [], True),
    }
    agreed = consistent(drafts)
    assert (agreed[0].amodal.mask() == body).all() and not (agreed[1].amodal.mask() & body & ~twig).any()


def test_an_object_in_pieces_is_completed_behind_an_unlabelled_occluder():
    disc = cv2.circle(np.zeros((1000, 1000), np.uint8), (500, 500), 200, 1, -1) > 0
    visible = np.stack([disc & ~strip(600, 160, 80), strip(50, 50, 0, (50, 50))])
    hidden = disc & ~visible[0]
    with_join, without = (iou(complete(visible, join=on)[0] & ~visible[0], hidden) for on in (True, False))
    assert with_join > 0.7 > without
