"""Each option changes what it should, and nothing else."""

from functools import partial

import pytest
import torch
from eoras_builders import bilstm, eoras, make_clip, make_targets

from amodalbench_methods.eoras import EoRaS
from amodalbench_methods.eoras.base import focal_loss


@torch.no_grad()
def frames_moved_by(network, key, change):
    clip = make_clip(network)
    changed = {**clip, key: clip[key].clone()}
    changed[key][:, 1] = change(clip[key][:, 1])
    difference = (network(clip)["amodal"] - network(changed)["amodal"]).abs().amax((0, 2, 3))
    return (difference > 2e-7).nonzero().flatten().tolist()


@pytest.mark.parametrize(
    ("build", "moved"),
    [
        (eoras, [0, 1, 2, 3]),
        (bilstm, [0, 1, 2, 3]),
        (partial(eoras, bev=False), [0, 1, 2, 3]),
        (partial(eoras, bidirectional=False), [1, 2, 3]),
        (partial(eoras, temporal=False), [1]),
        (partial(eoras, temporal=False, bidirectional=False, bev=False), [1]),
    ],
)
def test_which_frames_learn_of_a_change_in_the_second(build, moved):
    assert frames_moved_by(build(), "rgb", torch.zeros_like) == moved


@pytest.mark.parametrize("bev", [True, False])
def test_only_the_bev_reads_the_camera(bev):
    zoom = torch.tensor([[3.0], [3.0], [1.0]])
    assert bool(frames_moved_by(eoras(bev=bev), "intrinsics", lambda camera: camera * zoom)) == bev
    assert ("intrinsics" in EoRaS.inputs_for({"bev": bev})) == bev


@pytest.mark.parametrize("guided", [True, False])
def test_only_shape_guidance_reads_the_visible_mask(guided):
    assert bool(frames_moved_by(eoras(shape_guidance=guided), "visible_mask", torch.zeros_like)) == guided
    assert ("visible_mask" in EoRaS.inputs_for({"shape_guidance": guided})) == guided


@pytest.mark.parametrize(
    "build",
    [
        bilstm,
        eoras,
        *(partial(eoras, **{name: False}) for name in ("temporal", "bidirectional", "bev")),
        partial(eoras, visible_weight=0),
        partial(eoras, slots=256),
    ],
)
def test_every_parameter_is_trained(build):
    network = build().train()
    clip = make_clip(network)
    sum(network.loss(clip, make_targets(clip)).values()).backward()
    assert [
        name for name, p in network.named_parameters() if p.grad is None or not p.grad.isfinite().all()
    ] == []


@pytest.mark.parametrize("quick", [True, False])
@torch.no_grad()
def test_a_quick_start_has_no_checkerboard(quick):
    logits = eoras(quick_start=quick).decoders["amodal"](torch.ones(1, 16, 4, 4))
    assert (logits.std() < 1e-6) == quick


def test_slot_count():
    network = eoras(slots=256)
    history = network.track_slots(*network.views(make_clip(network), chunk=4))
    assert [slots.shape for slots in history] == [(2, 1, 256, 8)] * 4


@torch.no_grad()
def test_lambda_scales_the_visible_loss_alone():
    clip = make_clip(eoras())
    targets = make_targets(clip)
    whole, quarter, none = (eoras(visible_weight=weight).loss(clip, targets) for weight in (1, 0.25, 0))
    assert quarter == {"amodal": whole["amodal"], "visible": whole["visible"] / 4}
    assert list(none) == ["amodal"]


def test_focal_loss_has_gamma_two_and_no_alpha():
    logits, truth = torch.tensor([0.8, 0.8]).logit().view(1, 2, 1, 1), torch.tensor([1.0, 0]).view(1, 2, 1, 1)
    assert focal_loss(logits, truth)[0].tolist() == pytest.approx(
        [0.04 * 0.223144, 0.64 * 1.609438], rel=1e-4
    )


@torch.no_grad()
def test_unlabelled_frames_teach_only_the_visible_mask():
    network = eoras()
    clip = make_clip(network)
    targets = make_targets(clip)
    dense = network.loss(clip, targets)
    sparse = network.loss(clip, {**targets, "labelled": torch.tensor([[False, False, True, False]])})
    assert sparse["amodal"] == focal_loss(network(clip)["amodal"], targets["amodal"])[0, 2] != dense["amodal"]
    assert sparse["visible"] == dense["visible"]
    assert network.loss(clip, {**targets, "labelled": ~targets["labelled"]})["amodal"] == 0


@pytest.mark.parametrize(
    "option",
    [{"slots": 0}, {"geometry": "fixed"}, {"visible_weight": -1}, {"heads": 3}, {"decoder_width": 1}],
)
def test_impossible_options_are_refused(option):
    with pytest.raises(ValueError, match=next(iter(option)).split("_")[0]):
        eoras(**option)
