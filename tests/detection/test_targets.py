"""Training items and mask targets: who is trained on, and whether masks stay on their pixels."""

import importlib
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import torch
from detection_data import detector_of, ellipses
from torchvision.ops import roi_align

from amodalbench.data.occluders import occluder_mask, occluder_masks
from amodalbench.data.schema import Instance
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.tasks.detection import samples
from amodalbench.tasks.detection.samples import TrainingImages, cut_targets, paste_rle

TARGETS = ("amodal", "visible", "invisible", "occluder")


def draw(dataset, targets=TARGETS, index=0, **settings):
    return TrainingImages(dataset, detector_of(**settings), targets).draw(index, np.random.default_rng(0))


def changed(dataset, which=lambda instance: True, **fields):
    instances = [msgspec.structs.replace(e, **fields) if which(e) else e for e in dataset.instances]
    return replace(dataset, instances=instances)


def rectangle(x0, y0, x1, y1):
    mask = np.zeros((60, 80), bool)
    mask[y0:y1, x0:x1] = True
    return rle.encode(mask)


def test_targets_equal_regions_cut_from_whole_frames(tmp_path):
    dataset = ellipses(tmp_path, [5])
    image = draw(dataset, flip=0)
    objects = torch.arange(5).repeat(3)
    jitter = torch.randn(15, 4, generator=torch.Generator().manual_seed(0)) * 3
    boxes = (image.boxes[objects] + jitter).clamp(torch.zeros(4), torch.tensor([96, 64] * 2))
    targets = cut_targets(image, boxes, objects, TARGETS, 14)

    whole = {name: [getattr(each, name) for each in dataset.instances] for name in ("amodal", "visible")}
    whole["occluder"] = [occluder_mask(each, dataset.instances) for each in dataset.instances]
    for name, masks in whole.items():
        frames = torch.tensor(np.stack([rle.decode(mask) for mask in masks]))[:, None].float()
        expected = roi_align(frames, torch.cat([objects[:, None], boxes], 1), 14, aligned=True)[:, 0]
        decided = (expected - 0.5).abs() > 1e-4
        assert torch.equal(targets[name][decided], (expected[decided] >= 0.5).float())
    assert torch.equal(targets["invisible"], (targets["amodal"] != targets["visible"]).float())
    assert all(target.any() for target in targets.values())


@pytest.mark.parametrize("flip", [0, 1])
@pytest.mark.parametrize("short_side", [90, 200])
def test_every_target_stays_on_its_pixels_through_resize_and_flip(tmp_path, flip, short_side):
    dataset = ellipses(tmp_path, [3], 128, 150, seed=4)
    image = draw(dataset, flip=flip, short_sides=[short_side], max_long_side=999)
    assert image.pixels.shape[0] == short_side
    targets = cut_targets(image, image.boxes, torch.arange(3), TARGETS, 28)
    colours = roi_align(image.pixels.permute(2, 0, 1)[None] / 255, [image.boxes], 28, aligned=True) >= 0.5
    own = colours[range(3), range(3)]
    others = colours.any(1) & ~own

    def iou(target, expected):
        return (target.bool() & expected).sum() / (target.bool() | expected).sum()

    assert iou(targets["visible"], own) > 0.97
    assert iou(targets["occluder"], others) > 0.93
    assert iou(targets["invisible"], targets["amodal"].bool() & others) > 0.93
    # The box is the amodal mask's own, so that mask reaches all four sides.
    assert targets["amodal"].amax(1)[:, [0, -1]].all() and targets["amodal"].amax(2)[:, [0, -1]].all()


def test_flipping_mirrors_pixels_and_boxes(tmp_path):
    dataset = ellipses(tmp_path)
    plain, flipped = draw(dataset, flip=0), draw(dataset, flip=1)
    assert torch.equal(flipped.pixels, plain.pixels.flip(1))
    assert torch.equal(flipped.boxes[:, 0], 96 - plain.boxes[:, 2])


def test_a_large_frame_is_resized_within_the_cap_and_stores_only_its_objects(tmp_path):
    dataset = ellipses(tmp_path, [4], 1440, 1920)
    image = draw(dataset, short_sides=[800], max_long_side=1000)
    assert image.pixels.shape == (750, 1000, 3)
    assert sum(patch.untyped_storage().nbytes() for patch in image.patches) < 2 * 1440 * 1920  # of 12 masks


def test_the_modal_floor_reads_no_amodal_label(tmp_path):
    dataset = ellipses(tmp_path, [4])
    labelled, bare = (
        draw(each, labels="visible", flip=0) for each in (dataset, changed(dataset, amodal=None))
    )
    assert (
        labelled.boxes.tolist()
        == bare.boxes.tolist()
        == [list(rle.box(e.visible)) for e in dataset.instances]
    )
    assert all(torch.equal(*pair) for pair in zip(labelled.patches, bare.patches, strict=True))
    assert not cut_targets(labelled, labelled.boxes, torch.arange(4), TARGETS, 8)["invisible"].any()


def test_a_frame_is_left_out_if_an_object_in_it_has_no_amodal_label(tmp_path):
    dataset = changed(ellipses(tmp_path, [3, 2, 0]), lambda each: each.id == 1, amodal=None)
    assert len(TrainingImages(dataset, detector_of(), TARGETS)) == 2
    assert [len(draw(dataset, index=index).boxes) for index in range(2)] == [2, 0]
    assert len(TrainingImages(dataset, detector_of(labels="visible"), TARGETS)) == 3


@pytest.mark.parametrize(
    "fields", [{"crowd": True}, {"visible": rle.encode(np.zeros((64, 96)))}, {"visible": None}]
)
def test_crowds_and_objects_with_no_visible_pixel_are_skipped(tmp_path, fields):
    assert draw(changed(ellipses(tmp_path), lambda each: each.id == 1, **fields)).labels.tolist() == [0, 2]


def test_images_without_objects_can_be_left_out(tmp_path):
    dataset = ellipses(tmp_path, [3, 0])
    assert [len(TrainingImages(dataset, detector_of(empty_images=it), TARGETS)) for it in (True, False)] == [
        2,
        1,
    ]


def test_polygons_drop_an_object_that_is_too_thin_to_trace(tmp_path):
    line = np.zeros((64, 96))
    line[5, 10:30] = 1
    dataset = changed(ellipses(tmp_path), lambda each: each.id == 1, visible=rle.encode(line))
    images = TrainingImages(dataset, detector_of(targets="polygons"), TARGETS)
    assert images.draw(0, np.random.default_rng(0)).labels.tolist() == [0, 2]
    assert draw(dataset).labels.tolist() == [0, 1, 2]


def test_missing_labels_are_bad_input(tmp_path):
    dataset = ellipses(tmp_path, [3, 0])
    with pytest.raises(BadInput, match="ellipses: nothing to train"):
        draw(changed(dataset, amodal=None))
    with pytest.raises(BadInput, match="ellipses: this method trains on visible masks"):
        draw(changed(dataset, visible=None))
    assert len(draw(changed(dataset, visible=None), ("amodal",)).boxes) == 3


def test_test_items_carry_no_labels(tmp_path):
    items = samples.TestImages(ellipses(tmp_path), detector_of(test_short_side=32))
    pixels, image_id, size = items[1]
    assert (pixels.shape, image_id, size, items.dataset.instances) == ((32, 48, 3), 101, (64, 96), [])


def test_occluders_ignore_depth_and_stop_at_the_amodal_box():
    front = Instance(0, 1, rectangle(10, 10, 40, 40), rectangle(10, 10, 40, 20), depth_order=0)
    behind = Instance(0, 1, rectangle(30, 20, 60, 50), rectangle(30, 20, 60, 50), depth_order=1)
    grazing = Instance(0, 1, rectangle(0, 30, 14, 60), rectangle(0, 30, 14, 60))  # 40 pixels, but IoU 0.04
    frame = [front, behind, grazing]
    assert occluder_mask(front, frame) == rectangle(30, 20, 40, 40)
    assert occluder_masks(frame, frame) == [occluder_mask(each, frame) for each in frame]


@pytest.mark.parametrize(("rows", "boxes", "area"), [(7, "amodal", 21), (6, "amodal", 0), (7, "visible", 0)])
def test_occluders_need_21_pixels_and_a_box_that_is_near(rows, boxes, area):
    instance = Instance(0, 1, rectangle(10, 10, 40, 40), rectangle(10, 10, 30, 40))
    other = Instance(0, 1, rectangle(20, 10, 40, 40), rectangle(37, 10, 40, 10 + rows))
    assert rle.area(occluder_mask(instance, [instance, other], boxes)) == area


def test_pasting_agrees_with_mmdet():
    importlib.import_module("amodalbench.tasks.detection.mmcv_ops")
    from mmdet.models.roi_heads.mask_heads.fcn_mask_head import _do_paste_mask

    rng = np.random.default_rng(0)
    for _ in range(30):
        probabilities = rng.random((8, 8), np.float32)
        box = np.sort(rng.uniform(-5, 45, (2, 2)), 0).clip(0, (40, 30)).ravel() + np.array([0, 0, 0.3, 0.3])
        expected, _ = _do_paste_mask(
            torch.tensor(probabilities)[None, None], torch.tensor(box[None]).float(), 30, 40, False
        )
        decided = (expected[0] - 0.5).abs().numpy() > 1e-4
        pasted = rle.decode(paste_rle(probabilities, box.tolist(), 30, 40))
        assert np.array_equal(pasted[decided], expected[0].numpy()[decided] >= 0.5)
