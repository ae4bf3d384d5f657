"""Batching, chunking and the BEV's shortcuts leave the outputs as they are frame by frame."""

import pytest
import torch
from eoras_builders import CAMERA, KITTI_CAMERA, bilstm, eoras, make_clip, make_track
from torch.testing import assert_close

from amodalbench_methods.eoras.base import CHUNK
from amodalbench_methods.eoras.frame_by_frame import frame_by_frame

EXACT = {"atol": 1e-6, "rtol": 0}


def batch_sizes(module):
    sizes = []
    module.register_forward_hook(lambda module, inputs, output: sizes.append(len(output)))
    return sizes


@pytest.mark.parametrize(
    ("options", "camera", "bev_frames"),
    [
        ({}, CAMERA, [2 * CHUNK, 4]),
        ({"geometry": "released"}, CAMERA, [2 * CHUNK, 4]),
        ({"geometry": "released", "released_camera": "kitti"}, KITTI_CAMERA, [1]),
    ],
)
@torch.no_grad()
def test_inference_equals_the_plain_computation(options, camera, bev_frames):
    network = eoras(**options)
    clip = make_clip(network, *(make_track(CHUNK + 2, seed, camera=camera) for seed in (0, 1)))
    translated, decoded = batch_sizes(network.bev), batch_sizes(network.decoders["visible"])
    expected = frame_by_frame(eoras(**options, fused_attention=False), clip)
    assert_close(network.infer(clip, ["amodal"]), {"amodal": expected["amodal"]}, **EXACT)
    assert (translated, decoded) == (bev_frames, [])


@pytest.mark.parametrize("bev_width", [4, 12])  # narrower and wider than the features: two orders of work
@torch.no_grad()
def test_batch_norm_sees_one_time_step_at_a_time(bev_width):
    network, plain = eoras(bev_width=bev_width).train(), eoras(bev_width=bev_width).train()
    clip = make_clip(network, make_track(seed=0), make_track(seed=1))
    expected = frame_by_frame(plain, clip)
    assert_close(network(clip), expected, **EXACT)
    assert_close(network.state_dict(), plain.state_dict())
    pooled = eoras(bev_width=bev_width, norm_per_step=False).train()(clip)
    assert (pooled["amodal"] - expected["amodal"]).abs().max() > 1e-4


@pytest.mark.parametrize("build", [eoras, bilstm])
@torch.no_grad()
def test_a_long_track_is_run_in_chunks_with_the_same_result(build):
    network = build()
    clip = make_clip(network, make_track(301))
    whole = network(clip)
    sizes = [batch_sizes(module) for module in (network.encoder, *network.decoders.values())]
    assert_close(network.infer(clip, ["amodal", "visible"]), whole, **EXACT)
    assert [max(each) for each in sizes] == [CHUNK] * 3


@pytest.mark.parametrize("build", [eoras, bilstm])
@torch.no_grad()
def test_clips_of_a_batch_do_not_mix(build):
    network, tracks = build(), [make_track(seed=seed) for seed in range(3)]
    alone = [network(make_clip(network, track))["amodal"] for track in tracks]
    assert_close(network(make_clip(network, *tracks))["amodal"], torch.cat(alone), **EXACT)


@pytest.mark.parametrize("build", [eoras, bilstm])
@torch.no_grad()
def test_mixed_precision_stays_close(build):
    network = build()
    clip = make_clip(network)
    with torch.autocast("cpu", torch.bfloat16), torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        mixed = network(clip)["amodal"]
    assert_close(mixed.float(), network(clip)["amodal"], atol=0.02, rtol=0)
