"""What the harness does around a completion network: batches, threads, long videos and mirroring."""

import json
import shutil
import threading
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from msgspec import structs
from torch import nn

from amodalbench import catalog
from amodalbench.data import pixels
from amodalbench.engine.infer import write_predictions
from amodalbench.plugins import (
    CompletionNetwork,
    Crop,
    MethodInfo,
    crop_frames,
    crop_masks,
    flippable,
)
from amodalbench.plugins.registry import METHODS, get_method
from amodalbench.runs.resolve import resolve
from amodalbench.tasks.completion import caches
from amodalbench.tasks.completion.samples import TrackReader, TrainingClips

INPUTS = {"rgb", "visible_box", "visible_mask", "neighbours", "flow", "intrinsics"}


class Net(CompletionNetwork):
    info = MethodInfo(name="net", title="Net", version=1, citation="-", inputs=INPUTS)

    def __init__(self):
        super().__init__()
        self.conv, self.passes = nn.Conv2d(3, 1, 3, padding=1), []

    def forward(self, clip):
        self.passes.append(tuple(clip["rgb"].shape[:2]))
        logits = self.conv(clip["rgb"].flatten(0, 1)).unflatten(0, self.passes[-1]) + clip["visible_mask"]
        return {"amodal": (logits - logits.mean((-2, -1), keepdim=True))[:, :, 0]}


def dataset(name="orbit-simple"):
    return catalog.load(catalog.Source(name, tier="smoke"))


@pytest.fixture
def predict(tmp_path):
    def run(method, data, **settings):
        torch.manual_seed(0)
        adapter = resolve(method, "completion", "smoke", "", {f"test.{k}": v for k, v in settings.items()})
        model = adapter.build(data.category_ids)
        write_predictions(*adapter.test(model, data, data.labels), tmp_path / "out.json")
        return json.loads((tmp_path / "out.json").read_bytes()), model.method

    return run


@pytest.mark.parametrize("name", ["tabletop", "orbit-simple"])
def test_batches_threads_and_shares_change_no_prediction(name, predict, monkeypatch):
    data = dataset(name)
    expected, alone = predict(Net, data, batch_size=1, workers=0)
    found, together = predict(Net, data, batch_size=12, workers=3)
    assert found == expected and len({each["segmentation"]["counts"] for each in found}) > 10
    assert {clips for clips, _ in alone.passes} == {1}
    assert max(clips for clips, _ in together.passes) > 1
    assert max(clips * length for clips, length in together.passes) <= 12
    monkeypatch.setattr("amodalbench.tasks.completion.model.PIXELS_PER_ITEM", 1)
    assert predict(Net, data, workers=2)[0] == expected


def test_inputs_are_prepared_while_the_network_runs(predict):
    class Watched(Net):
        prepared = threading.Semaphore(0)

        def windows(self, track):
            if track.number == 0:
                self.prepared.release()
            return super().windows(track)

        def forward(self, clip):
            if not self.passes:  # the second scene must be begun before the first is through the network
                assert self.prepared.acquire(timeout=30) and self.prepared.acquire(timeout=30)
            return super().forward(clip)

    assert predict(Watched, dataset("tabletop"))[0] == predict(Net, dataset("tabletop"))[0]


def test_a_network_that_mixes_its_batch_gets_one_clip_a_pass(predict, capsys):
    class Mixing(Net):
        def forward(self, clip):
            return super().forward({**clip, "rgb": clip["rgb"] / clip["rgb"].std()})

    assert predict(Mixing, dataset())[0] == predict(Mixing, dataset(), batch_size=1)[0]
    assert capsys.readouterr().err.count("each clip is run alone") == 1


def test_unmarked_steps_get_one_track_at_a_time(predict):
    class Remembering(Net):
        def prepare(self, track, windows, crop):
            self.masks = iter(track.visible_mask)
            return super().prepare(track, windows, crop)

        def infer(self, clip, wanted):
            assert len(clip["rgb"]) == 1
            return self(clip)

        def paste(self, probabilities, window, height, width):
            return next(self.masks)

    assert predict(Remembering, dataset(), workers=2)[0] == predict(get_method("vm"), dataset())[0]


def test_a_video_that_memory_cannot_hold_is_decoded_once(predict, monkeypatch):
    data, reads, read = dataset(), Counter(), pixels.read_rgb
    expected = predict(Net, data)[0]
    monkeypatch.setattr(caches, "MEMORY_BYTES", 1)
    monkeypatch.setattr(pixels, "read_rgb", lambda data, frame: reads.update([frame.id]) or read(data, frame))
    assert predict(Net, data)[0] == expected
    assert len(reads) == len(data.frames) and set(reads.values()) == {1}


def test_a_batch_size_is_refused_where_the_harness_makes_no_batches(cli, monkeypatch):
    monkeypatch.setitem(METHODS.module_dict, "net", Net)
    command = [
        "tabletop",
        "--task",
        "completion",
        "--tier",
        "smoke",
        "--dry-run",
        "--set",
        "test.batch_size=4",
    ]
    statuses = [cli("run", name, *command)[0] for name in ("net", "aisformer", "pcnet", "vm")]
    assert statuses == [0, 0, 2, 2]


def test_a_large_training_set_is_decoded_and_its_flow_estimated_once(work, monkeypatch, tmp_path):
    monkeypatch.setattr(caches, "SPARE_BYTES", 0)
    frames_ = [structs.replace(frame, flow=None) for frame in dataset().frames]
    data = replace(dataset(), root=shutil.copytree(dataset().root, tmp_path / "set"), frames=frames_)

    def clips():
        samples = TrainingClips(TrackReader(data, INPUTS, data.labels), Net(), Crop(size=16, frames=3))
        return [samples.draw(index, np.random.default_rng(0))[0] for index in range(len(samples))]

    in_memory = clips()
    assert not work.exists() and any(clip["flow"].any() for clip in in_memory)
    monkeypatch.setattr(caches, "MEMORY_BYTES", 1)
    np.testing.assert_equal(clips(), in_memory)
    with monkeypatch.context() as patch:
        patch.setattr(cv2, "DISOpticalFlow", None)
        patch.setattr(pixels, "read_rgb", None)
        np.testing.assert_equal(clips(), in_memory)
    for file in sorted(work.rglob("*.raw"))[::2]:
        file.write_bytes(file.read_bytes()[:100])
    np.testing.assert_equal(clips(), in_memory)
    for frame in data.frames:
        cv2.imwrite(str(data.root / frame.path), np.zeros((frame.height, frame.width, 3), np.uint8))
    assert not any(clip["rgb"].any() or clip["flow"].any() for clip in clips())


class AddsArrays(Net):
    """Arrays that no flip of a last axis would mirror."""

    def prepare(self, track, windows, crop):
        clip = super().prepare(track, windows, crop)
        channels_last = crop_frames(track.rgb, windows, (crop.size, crop.size)).transpose(0, 2, 3, 1)
        return {**clip, "x": clip["visible_box"][:, ::2] / crop.size, "channels_last": channels_last}


class Marked(Net):
    @flippable
    def prepare(self, track, windows, crop):
        return {
            **super().prepare(track, windows, crop),
            "again": crop_masks(track.visible_mask, windows, (64, 64)),
        }


class InheritsNoMark(Marked):
    def prepare(self, track, windows, crop):
        return AddsArrays().prepare(track, windows, crop)


def columns(mask):
    seen = np.flatnonzero(mask.any(axis=0))
    return seen[0], seen[-1] + 1


@pytest.mark.parametrize("network", [Net, Marked, AddsArrays, InheritsNoMark])
def test_all_of_a_clip_is_mirrored_together(network):
    class Whole(network):
        def windows(self, track):
            return [(0, 0, track.width, track.height)] * len(track)

    data = dataset()
    side = data.frames[0].width
    reader = TrackReader(data, INPUTS, data.labels)
    plain, augmented = (
        TrainingClips(reader, Whole(), Crop(size=side, mask_size=side, augment=on)) for on in (False, True)
    )
    mirrored = 0
    for index in range(20):
        (before, labels), (clip, targets) = (
            it.draw(index, np.random.default_rng(index)) for it in (plain, augmented)
        )
        step = -1 if (clip["visible_mask"] != before["visible_mask"]).any() else 1
        mirrored += step < 0
        assert tuple(clip["visible_box"][0, ::2]) == columns(clip["visible_mask"][0, 0])
        np.testing.assert_equal(targets["amodal"], labels["amodal"][..., ::step])
        np.testing.assert_equal(clip["neighbours"], before["neighbours"][..., ::step])
        np.testing.assert_equal(np.sort(clip["rgb"], 1), np.sort(before["rgb"], 1)[..., ::step])
        np.testing.assert_equal(clip["flow"], before["flow"][..., ::step] * [[[step]], [[1]]])
        assert clip["intrinsics"][0, 0, 2] - side / 2 == step * (before["intrinsics"][0, 0, 2] - side / 2)
        if "x" in clip:
            assert tuple(clip["x"][0] * side) == pytest.approx(columns(clip["visible_mask"][0, 0]))
            np.testing.assert_allclose(clip["channels_last"].transpose(0, 3, 1, 2) / 255, clip["rgb"])
        if "again" in clip:
            np.testing.assert_equal(clip["again"], before["again"][..., ::step])
    assert 4 < mirrored < 16
