from pathlib import Path

import numpy as np
import pytest
import torch

from amodalbench.data.schema import Dataset, Frame, Instance
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.plugins import Crop, Example, Neighbour, Patch, Scene, Track
from amodalbench.tasks.completion.samples import TrackReader, TrainingClips
from amodalbench_methods import pcnet
from amodalbench_methods.asbu import ASBU, occlusion_boundary
from amodalbench_methods.pcnet import PCNet
from amodalbench_methods.pcnet.erasing import erase, large_enough, random_crop
from amodalbench_methods.pcnet.ordering import ancestors, close_gaps, recover_order, touching

CROP = Crop(size=32, mask_size=32)
both = pytest.mark.parametrize("method", [PCNet, ASBU])


def rectangle(x0, y0, x1, y1):
    mask = np.zeros((64, 80), bool)
    mask[y0:y1, x0:x1] = True
    return mask


def stacked(*boxes):
    """The amodal and visible masks of rectangles, given nearest first."""
    amodal = [rectangle(*box) for box in boxes]
    return amodal, [mask & ~np.any([rectangle(0, 0, 0, 0), *amodal[:i]], 0) for i, mask in enumerate(amodal)]


def track_of(masks, index):
    others = [Neighbour(mask, 0) for i, mask in enumerate(masks) if i != index]
    return Track(1, 64, 80, visible_mask=[masks[index]], neighbours=[others], category=0)


def scene_of(masks, category=0):
    return Scene(1, [Track(1, 64, 80, visible_mask=[mask], category=category) for mask in masks])


def completed(model, masks, index):
    return {number: mask for number, _, mask in model.complete_scene(scene_of(masks))}[index].mask()


def order_of(model, masks):
    return np.argwhere(model.order([model.seen(track) for track in scene_of(masks).tracks])).tolist()


def patches(masks):
    return [Patch.of(mask) for mask in masks]


def small(method, crop=CROP, **options):
    torch.manual_seed(0)
    return method(crop, widths=(4, 8), **options).eval()


class BoxFiller(PCNet):
    """Stands in for a trained network in a world of rectangles: it fills the visible mask's box."""

    def outputs(self, visible, eraser):
        inside = torch.ones_like(visible, dtype=torch.bool)
        for along, across in ((2, 3), (3, 2)):
            seen = visible.sum(across, keepdim=True)
            inside &= (seen.cumsum(along) > 0) & (seen.flip(along).cumsum(along).flip(along) > 0)
        return torch.cat([~inside, inside], dim=1) * 10.0


# 0 covers a corner of 1, 1 a corner of 2, and 3 stands alone.
CHAIN = [(4, 4, 24, 24), (16, 16, 40, 40), (32, 32, 56, 56), (64, 4, 76, 16)]


@both
def test_training_never_reads_an_amodal_label(method):
    _, visible = stacked(*CHAIN)
    example = Example(track_of(visible, 1), [visible[1]], None, None, lambda: Patch.of(visible[0]))
    model = small(method).train()
    clip, targets = model.training_pair(example, CROP, np.random.default_rng(0))
    assert method.targets == tuple(targets) == ("visible",)
    clip, targets = ({k: torch.from_numpy(v)[None] for k, v in each.items()} for each in (clip, targets))
    sum(model.loss(clip, targets).values()).backward()
    assert all(weights.grad.any() for weights in model.parameters())


@both
def test_the_harness_draws_the_same_samples_without_amodal_labels(method):
    amodal, visible = stacked(*CHAIN)

    def samples(labels):
        instances = [
            Instance(0, 1, label, rle.encode(mask)) for label, mask in zip(labels, visible, strict=True)
        ]
        dataset = Dataset("chain", "coco", Path(), {1: "box"}, [Frame(0, "none.png", 64, 80)], instances)
        clips = TrainingClips(TrackReader(dataset, method.info.inputs, {1: 0}), small(method), CROP)
        return [clips.draw(index, np.random.default_rng(index)) for index in range(len(CHAIN))]

    np.testing.assert_equal(samples(map(rle.encode, amodal)), samples([None] * len(CHAIN)))


def test_the_eraser_is_in_front_or_behind_and_the_target_is_the_visible_mask():
    _, visible = stacked(*CHAIN)
    in_front = 0
    for seed in range(200):
        left, eraser, whole = erase(*patches([visible[1], visible[0]]), 32, 0.8, np.random.default_rng(seed))
        assert (whole == random_crop(Patch.of(visible[1]), 32, np.random.default_rng(seed), shift=True)).all()
        assert (left == whole & ~eraser).all()
        assert left.sum() > 0.1 * whole.sum()
        in_front += (whole & eraser).any()
    assert 140 < in_front < 180


def test_the_eraser_is_scaled_but_stays_in_the_middle_of_its_window():
    square, rng = Patch.of(rectangle(20, 10, 60, 50)), np.random.default_rng(0)
    crops = [random_crop(square, 64, rng, shift=False) for _ in range(200)]
    zooms = [np.sqrt(3 * crop.mean()) for crop in crops]
    assert (min(zooms), max(zooms)) == pytest.approx((0.8, 1.2), abs=0.04)
    assert all(np.argwhere(crop).mean(axis=0) == pytest.approx(31.5, abs=2) for crop in crops)


def test_a_speck_is_redrawn_unless_there_are_only_specks():
    speck, larger = patches([rectangle(0, 0, 4, 2), rectangle(0, 0, 3, 3)])
    assert large_enough(speck, iter([speck, larger]).__next__) is larger
    assert large_enough(larger, lambda: speck) is larger
    assert large_enough(speck, lambda: speck) is speck


def test_a_gap_is_shared_between_its_two_sides_and_nothing_else_grows():
    masks = patches([rectangle(1, 4, 10, 24), rectangle(14, 4, 30, 24), rectangle(40, 4, 60, 24)])
    left, right, apart = (each.mask() for each in close_gaps(masks, 2))
    assert (left[8:20] == rectangle(1, 4, 12, 24)[8:20]).all()
    assert (right[8:20] == rectangle(12, 4, 30, 24)[8:20]).all()
    assert (apart == masks[2].mask()).all()


def test_closing_gaps_lets_a_mask_be_completed_and_leaves_its_occluder_alone():
    front, behind = rectangle(4, 4, 24, 24), rectangle(12, 12, 44, 44)
    masks = [front, behind & ~rectangle(2, 2, 26, 26)]
    plain, closing = (small(BoxFiller, Crop(size=128), confine=True, gap_radius=radius) for radius in (0, 2))
    assert (completed(plain, masks, 1) == masks[1]).all()
    assert completed(closing, masks, 1)[14:26, 14:26].all()
    assert (completed(closing, masks, 0) == front).all()


def test_a_dilated_eraser_wins_the_overlap_in_ordering_and_in_completion():
    def inputs(kernel):
        model, seen = small(BoxFiller, confine=True, dilate_kernel=kernel), []
        fill = model.outputs
        model.outputs = lambda *masks: seen.append(masks) or fill(*masks)
        completed(model, stacked(*CHAIN[:2])[1], 1)
        return seen

    assert len(inputs(3)) == 2
    for (visible, eraser), (left, dilated) in zip(inputs(0), inputs(3), strict=True):
        assert torch.equal(dilated, torch.nn.functional.max_pool2d(eraser, 3, 1, 1))
        assert torch.equal(left, visible * (1 - dilated)) and left.sum() < visible.sum()


def test_the_class_scales_the_mask_unless_switched_off():
    mask = rectangle(4, 4, 24, 24)
    for options, given, value in (({"num_classes": 3}, {"category": 2}, 3), ({"use_category": False}, {}, 1)):
        example = Example(Track(1, 64, 80, **given), [mask], [None], [None], lambda: Patch.of(mask))
        clip, _ = small(PCNet, **options).training_pair(example, CROP, np.random.default_rng(0))
        assert set(np.unique(clip["visible_mask"])) == {0, value}
        assert ("category" in PCNet.inputs_for(options)) == bool(given)


def test_masks_touch_by_an_edge_or_an_overlap_but_not_by_a_corner():
    boxes = [(0, 0, 4, 4), (4, 0, 8, 2), (4, 4, 8, 8), (6, 6, 12, 12), (13, 6, 16, 12), (0, 0, 0, 0)]
    assert touching(patches(rectangle(*box) for box in boxes)) == [(0, 1), (2, 3)]


def test_the_mask_that_grows_more_is_behind_and_a_tie_gives_no_edge():
    masks = [rectangle(4 * i, 0, 4 * i + 4, 4) for i in range(3)]
    gains = {(0, 1): 2, (1, 0): 5, (1, 2): 3, (2, 1): 3}
    order = recover_order(patches(masks), lambda pairs: [gains[pair] for pair in pairs], [True] * 3)
    assert np.argwhere(order).tolist() == [[1, 0]]


def test_ancestors_are_transitive_and_survive_a_cycle():
    order = np.zeros((5, 5), bool)
    order[[0, 1, 2, 2, 4], [1, 2, 0, 3, 0]] = True
    assert [ancestors(order, i) for i in (0, 3, 4)] == [[1, 2, 3], [], [0, 1, 2, 3]]


@pytest.mark.parametrize("pixels_per_batch", [1, 2**20])
def test_the_order_of_stacked_rectangles_is_recovered(pixels_per_batch, monkeypatch):
    monkeypatch.setattr(pcnet, "PIXELS_PER_BATCH", pixels_per_batch)
    _, visible = stacked(*CHAIN)
    assert order_of(small(BoxFiller), visible) == [[1, 0], [2, 1]]


def test_growth_is_compared_in_pixels_of_the_frame():
    class Greedy(PCNet):
        def outputs(self, visible, eraser):
            return torch.cat([1 - eraser, eraser], dim=1) * 10.0

    # The small one's crop shows 28 pixels of the bar, and the bar's crop all 64 of the small one.
    # Counted in pixels of the crops, the small one would gain more.
    objects = [rectangle(36, 20, 44, 28), rectangle(10, 28, 70, 30)]
    assert order_of(small(Greedy, Crop(size=128)), objects) == [[1, 0]]


def test_an_object_is_completed_under_an_ancestor_that_it_does_not_touch():
    amodal, visible = stacked((4, 4, 22, 22), (8, 8, 28, 28), (16, 16, 48, 48))
    assert (0, 2) not in touching(patches(visible))
    model = small(BoxFiller, Crop(size=128), confine=True, amodal_threshold=0.5)
    result = completed(model, visible, 2)
    assert (result == amodal[2]).all()
    assert (result & amodal[0]).any()


def test_a_doubtful_detection_is_completed_but_hides_nothing():
    amodal, visible = stacked(*CHAIN[:3])
    model, scene = small(BoxFiller, Crop(size=128), confine=True, amodal_threshold=0.5), scene_of(visible)
    scene.tracks[1].is_neighbour = False
    masks = [mask.mask() for _, _, mask in model.complete_scene(scene)]
    assert (masks[1] == amodal[1]).all() and (masks[2] == visible[2]).all()


@both
@pytest.mark.parametrize(("classes", "value"), [(1, 1), (4, 2.5)])
def test_an_unknown_class_gets_a_number_within_those_of_training(method, classes, value):
    model, seen = small(method, num_classes=classes), []
    model.unet.register_forward_pre_hook(lambda _, given: seen.append(given[0][:, 0].max().item()))
    list(model.complete_scene(scene_of([rectangle(4, 4, 24, 24)], category=classes)))
    assert seen == [value]


@both
@pytest.mark.parametrize("confine", [False, True])
def test_lone_repeated_and_one_pixel_masks(method, confine):
    model = small(method, confine=confine)
    masks = [rectangle(0, 0, 1, 1), rectangle(79, 63, 80, 64), *[rectangle(70, 50, 79, 64)] * 2]
    results = [completed(model, masks, index) for index in range(4)]
    assert all(result.shape == (64, 80) and result.dtype == bool for result in results)
    assert (results[2] == results[3]).all()
    alone = completed(model, masks[2:3], 0)
    assert not confine or (alone == masks[2]).all()


def test_pixels_under_the_eraser_weigh_five_times():
    model = small(PCNet)
    torch.nn.init.zeros_(model.unet.out.weight)
    torch.nn.init.zeros_(model.unet.out.bias)
    eraser = torch.zeros(1, 1, 1, 32, 32)
    eraser[..., :8] = 1
    loss = model.loss({"visible_mask": 1 - eraser, "eraser": eraser}, {"visible": torch.ones(1, 1, 32, 32)})
    assert loss["completion"].item() == pytest.approx((5 * 0.25 + 0.75) * np.log(2))


def test_asbu_sees_only_the_boundary_of_the_eraser():
    visible, eraser, wider = (
        torch.from_numpy(rectangle(*box))[None, None].float()
        for box in ((10, 10, 20, 20), (20, 10, 30, 20), (20, 10, 50, 20))
    )
    assert (occlusion_boundary(3 * visible, eraser, 5)[0, 0].numpy() == rectangle(18, 8, 22, 22)).all()
    for boundary in (True, False):
        model = small(ASBU, boundary=boundary)
        assert torch.equal(model.outputs(visible, eraser), model.outputs(visible, wider)) == boundary


def test_asbu_loss_is_least_where_the_variance_equals_the_error():
    sigma = torch.linspace(0.1, 2, 1000)
    outputs = torch.stack([torch.zeros(1000), (sigma - 0.05).expm1().log()], dim=1)
    loss = small(ASBU, min_sigma=0.05).pixel_loss(outputs, torch.ones(1000))
    assert sigma[loss.argmin()].item() ** 2 == pytest.approx(0.5, abs=0.01)
    assert loss.min().item() == pytest.approx(0.5, abs=1e-4)


def test_sizes_that_cannot_work_are_refused():
    with pytest.raises(BadInput, match=r"model\.widths"):
        PCNet(Crop(size=8))
    with pytest.raises(BadInput, match=r"model\.class_numbers"):
        small(PCNet, class_numbers=(1, 2), num_classes=3)
    with pytest.raises(BadInput, match=r"model\.boundary_kernel"):
        small(ASBU, boundary_kernel=4)
