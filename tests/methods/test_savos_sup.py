import numpy as np
import pytest
import torch

from amodalbench.errors import BadInput
from amodalbench.plugins import Crop, Track
from amodalbench.plugins.track import Lazy
from amodalbench_methods.savos_sup import SaVosSup

CROP = Crop(size=16, mask_size=16, aspect=2, frames=8)


@pytest.fixture
def model():
    torch.manual_seed(0)
    return SaVosSup(CROP, width=2, dim=8)


def clip_of(frames, batch=1, size=16):
    channels = {"rgb": 3, "visible_mask": 1, "flow": 2}
    return {name: torch.rand(batch, frames, count, size, 2 * size) for name, count in channels.items()}


def track_of(boxes):
    def mask(box):
        filled = np.zeros((40, 60), bool)
        filled[box[1] : box[3], box[0] : box[2]] = True
        return filled

    return Track(
        len(boxes),
        40,
        60,
        rgb=Lazy(lambda _: np.zeros((40, 60, 3), np.uint8), boxes),
        flow=Lazy(lambda _: np.zeros((40, 60, 2), np.float32), boxes),
        visible_mask=Lazy(mask, boxes),
        visible_box=boxes,
    )


def test_the_defaults_are_the_published_layers():
    model = SaVosSup(Crop(size=64, aspect=2))
    layers = [each for each in model.patch_encoder if isinstance(each, torch.nn.Conv2d)]
    assert [each.out_channels for each in layers] == [32, 64, 128, 256, 256, 512]
    assert [each.kernel_size for each in layers] == [(4, 4)] * 4 + [(3, 4), (4, 4)]
    mirrored = [each for each in model.decoder if isinstance(each, torch.nn.ConvTranspose2d)]
    assert [each.out_channels for each in mirrored] == [256, 256, 128, 64, 32, 2]
    assert model(clip_of(1, size=64))["amodal"].shape == (1, 1, 64, 128)


@pytest.mark.parametrize("name", ["rgb", "visible_mask", "flow"])
def test_a_frame_uses_earlier_and_later_frames_of_its_own_clip_only(model, name):
    clip = clip_of(3, batch=2)
    clip[name].requires_grad_()
    model(clip)["amodal"][0, 1].sum().backward()
    assert clip[name].grad.flatten(2).any(2).tolist() == [[True] * 3, [False] * 3]


def test_playing_a_clip_backwards_reverses_the_masks(model):
    clip = clip_of(4)
    backwards = {name: frames.flip(1) for name, frames in {**clip, "flow": -clip["flow"]}.items()}
    torch.testing.assert_close(model(backwards)["amodal"].flip(1), model(clip)["amodal"])


def test_only_labelled_frames_count(model):
    clip, truth = clip_of(3, batch=2), torch.rand(2, 3, 16, 32).round()
    labelled = torch.tensor([[False, True, False], [True, False, True]])
    truth[~labelled] = torch.nan
    logits = model(clip)["amodal"]
    expected = torch.nn.functional.binary_cross_entropy_with_logits(logits[labelled], truth[labelled])
    torch.testing.assert_close(model.loss(clip, {"amodal": truth, "labelled": labelled})["amodal"], expected)


def test_a_batch_without_labels_has_zero_gradients(model):
    targets = {"amodal": torch.zeros(1, 2, 16, 32), "labelled": torch.zeros(1, 2, dtype=torch.bool)}
    model.loss(clip_of(2), targets)["amodal"].backward()
    assert not any(weights.grad.any() for weights in model.parameters())


def test_the_most_visible_frame_sets_one_scale(model):
    assert model.windows(track_of([(0, 0, 2, 2), (20, 10, 28, 22)])) == [(-17, -8, 19, 10), (6, 7, 42, 25)]


@pytest.mark.parametrize(("frames", "lengths"), [(1, [1]), (9, [5, 4]), (300, [8] * 34 + [7] * 4)])
def test_a_track_of_any_length_is_predicted_in_short_clips(model, frames, lengths):
    seen = []
    model.register_forward_pre_hook(lambda _, given: seen.append(given[0]["rgb"].shape[1]))
    torch.nn.init.constant_(model.decoder[-1].bias, 100)
    track = track_of([(time % 50, 10, time % 50 + 2, 12) for time in range(frames)])
    with torch.no_grad():
        masks = [frame["amodal"] for frame in model.predict(track, CROP, ["amodal"])]
    assert seen == lengths
    # The whole window is predicted, so each mask must lie on its own frame's object.
    for mask, visible in zip(masks, track.visible_mask, strict=True):
        assert mask[visible].all() and mask.sum() <= 18


def test_a_size_that_the_strides_do_not_divide_is_refused():
    with pytest.raises(BadInput, match=r"crop\.size"):
        SaVosSup(Crop(size=40))
