from typing import get_args

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from amodalbench import catalog
from amodalbench.data.schema import Dataset, Frame, Instance
from amodalbench.masks import rle
from amodalbench.masks.patch import crop_mask, doubled, paste
from amodalbench.plugins import CompletionNetwork, Crop, Input, crop_frames
from amodalbench.plugins.inputs import INPUTS
from amodalbench.plugins.track import Track, UndeclaredInput
from amodalbench.tasks.completion.samples import TrackReader, TrainingClips, mirrored_arrays

BOXED = {"visible_box", "visible_mask"}


def square(x, size=8):
    mask = np.zeros((48, 64), bool)
    mask[20 : 20 + size, x : x + size] = True
    return rle.encode(mask)


def video(tmp_path, labelled=(), hidden=(), length=10):
    """A square on a texture, both moving two pixels to the right a frame."""
    texture = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8), (5, 5), 0)
    for time in range(length):
        cv2.imwrite(str(tmp_path / f"{time}.png"), np.roll(texture, 2 * time, axis=1))
    frames = [Frame(time, f"{time}.png", 48, 64, "v", time) for time in range(length)]
    instances = [
        Instance(
            t,
            1,
            square(2 * t, 10) if t in labelled else None,
            square(2 * t, 8 * (t not in hidden)),
            track_id=0,
        )
        for t in range(length)
    ]
    return Dataset("video", "test", tmp_path, {1: "square"}, frames, instances)


def test_windows_are_the_doubled_box_clipped_to_the_frame():
    assert doubled((10, 20, 14, 26), 100, 100) == (8, 17, 17, 30)
    assert doubled((0, 90, 10, 100), 100, 100) == (0, 85, 16, 100)


@pytest.mark.parametrize("window", [(2, 10, 30, 40), (-10, -5, 70, 60)])
def test_paste_undoes_crop(window):
    mask = rle.decode(square(10))
    assert np.array_equal(paste(crop_mask(mask, window, (256, 256)).astype(np.float32), window, 48, 64), mask)


def test_a_track_holds_only_declared_inputs_and_skips_hidden_frames(tmp_path):
    reader = TrackReader(video(tmp_path, hidden=(3, 4)), {"visible_box"}, {})
    track = reader.track(reader.scenes()[0][0])
    assert [box[0] for box in track.visible_box] == [0, 2, 4, 10, 12, 14, 16, 18]
    with pytest.raises(UndeclaredInput, match=r"track\.rgb"):
        _ = track.rgb


def test_clips_of_a_sparsely_labelled_track_always_hold_a_label(tmp_path):
    clips = TrainingClips(
        TrackReader(video(tmp_path, labelled=(7,)), BOXED, {}), CompletionNetwork(), Crop(frames=3)
    )
    drawn = [clips.draw(0, np.random.default_rng(seed))[1] for seed in range(30)]
    assert {tuple(targets["labelled"]) for targets in drawn} == {(1, 0, 0), (0, 1, 0), (0, 0, 1)}
    assert all(np.array_equal(targets["amodal"].any(axis=(1, 2)), targets["labelled"]) for targets in drawn)


def test_a_self_supervised_method_is_shown_no_amodal_label(tmp_path):
    class Spy(CompletionNetwork):
        targets = ("visible", "occluder")

        def training_pair(self, example, crop, rng):
            self.seen = [*example.amodal, *example.occluder]
            return super().training_pair(example, crop, rng)

    spy = Spy()
    clips = TrainingClips(TrackReader(video(tmp_path, labelled=range(10)), BOXED, {}), spy, Crop(frames=2))
    clips.draw(0, np.random.default_rng(0))
    assert spy.seen == [None] * 4


def test_flow_comes_from_files_or_an_estimator_and_is_zero_for_stills(tmp_path):
    dataset = video(tmp_path)
    reader = TrackReader(dataset, {"flow"}, {})
    np.testing.assert_allclose(
        np.median(reader.track(reader.scenes()[0][0]).flow[0], (0, 1)), [2, 0], atol=0.2
    )
    assert INPUTS["flow"].origin(dataset) == "estimated"
    dataset.frames = [replace(frame, video_id=None) for frame in dataset.frames]
    reader = TrackReader(dataset, {"flow"}, {})
    assert not reader.track(reader.scenes()[0][0]).flow[0].any()
    assert INPUTS["flow"].origin(dataset) == "zero"
    assert INPUTS["flow"].origin(catalog.load(catalog.Source("orbit-simple", tier="smoke"))) == "true"


def test_crop_intrinsics_and_flow_follow_the_window_and_the_mirror():
    camera = np.array([[[50, 0, 32], [0, 50, 24], [0, 0, 1]]], np.float32)
    track = Track(1, 48, 64, intrinsics=camera, flow=[np.ones((48, 64, 2), np.float32)])
    clip = CompletionNetwork().prepare(track, [(40, 20, 56, 28)], Crop(size=32))
    point = np.array([0.24, 0.04, 1])  # pixel (44, 26) of the frame
    np.testing.assert_allclose(clip["intrinsics"][0] @ point, [8, 24, 1], atol=1e-4)
    assert clip["flow"][0, :, 0, 0].tolist() == [2, 4]
    mirrored = mirrored_arrays(clip, 32)
    np.testing.assert_allclose(mirrored["intrinsics"][0] @ (point * [-1, 1, 1]), [24, 24, 1], atol=1e-4)
    assert mirrored["flow"][0, :, 0, 0].tolist() == [-2, 4]


def test_every_input_that_a_track_can_hold_is_defined():
    assert set(INPUTS) == set(get_args(Input)) == set(Track.__annotations__) - {"features"}


def test_a_picture_of_one_channel_keeps_its_axis():
    crops = crop_frames([np.ones((9, 9, 1), np.float32)] * 2, [(0, 0, 9, 9), (2, 2, 6, 6)], (4, 6))
    assert crops.shape == (2, 1, 4, 6) and crops.all()
