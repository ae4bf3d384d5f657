"""Each conformance check fails for a plugin with the fault that it looks for."""

import numpy as np
import pytest
import torch
from torch import nn

from amodalbench.errors import BadInput, RunFailed
from amodalbench.masks import rle
from amodalbench.plugins import CompletionNetwork, MaskHead, MethodInfo, Rule
from amodalbench.plugins.registry import METHODS
from amodalbench.plugins.track import Frames, UndeclaredInput
from amodalbench.testing import CHECKS, conform


def dataset_behind(track):
    """What a cheat would do: climb from a declared input to the whole dataset."""
    frames = track.rgb
    while not isinstance(frames, Frames):  # augmentation wraps them
        frames = frames.sources
    return frames.read.func.__self__.dataset


class Network(CompletionNetwork):
    """Sound, and its masks are always empty, so only its activations can give a fault away."""

    def __init__(self, width: int = 1):
        super().__init__()
        self.conv = nn.Conv2d(3, width, 1)

    def forward(self, clip):
        logits = self.conv(clip["rgb"].flatten(0, 1))[:, 0] - 9
        return {"amodal": logits.unflatten(0, clip["rgb"].shape[:2])}


class UnknownTarget(Network):
    targets = ("depth",)


class UnusedLayer(Network):
    def __init__(self):
        super().__init__()
        self.forgotten = nn.Linear(1, 1)


class ZeroLoss(Network):
    def loss(self, clip, targets):
        return {"amodal": 0 * super().loss(clip, targets)["amodal"]}


class UnseededTraining(Network):
    def training_pair(self, example, crop, rng):
        clip, targets = super().training_pair(example, crop, rng)
        return {"rgb": clip["rgb"] * np.float32(np.random.default_rng().normal())}, targets


class CropsToAmodalBox(Network):
    def windows(self, track):
        return [rle.box(dataset_behind(track).instances[1].amodal)] * len(track)


class PeeksAtClasses(Network):
    def prepare(self, track, windows, crop):
        category = dataset_behind(track).instances[0].category_id
        return {"rgb": super().prepare(track, windows, crop)["rgb"] * category}


class ReadsUndeclaredMask(Rule):
    def complete(self, track):
        return track.visible_mask


class CountsTheOthers(Rule):
    def complete_scene(self, scene):
        for track in scene.tracks:
            for time in track.times:
                yield track.number, time, np.full((scene.height, scene.width), len(scene.tracks) > 1)


class ReturnsCrops(Rule):
    def complete(self, track):
        return [np.ones((y1 - y0, x1 - x0), bool) for x0, y0, x1, y1 in track.visible_box]


class DividesByExtent(Rule):
    def complete(self, track):
        for x0, _, x1, _ in track.visible_box:
            yield np.full((track.height, track.width), 1 / (x1 - 1 - x0) > 0.5)


class NeedsARegion(MaskHead):
    def __init__(self, in_channels):
        super().__init__()
        self.up = nn.ConvTranspose2d(in_channels, 1, 2, 2)

    def forward(self, features, labels):
        return {"amodal": torch.stack([self.up(each)[0] for each in features])}


@pytest.fixture
def install(monkeypatch):
    def register(base, **fields):
        inputs = {"rgb"} if issubclass(base, MaskHead) else {"rgb", "visible_box"}
        info = MethodInfo(name="bad", title="Bad", version=1, citation="None", inputs=inputs, **fields)
        monkeypatch.setitem(METHODS.module_dict, "bad", type(base.__name__, (base,), {"info": info}))
        return "bad"

    return register


def test_the_faults_are_added_to_a_sound_network(install, tmp_path):
    for check in CHECKS:
        conform(install(Network), check, "completion", tmp_path)


@pytest.mark.parametrize(
    ("plugin", "check", "error", "message"),
    [
        (UnknownTarget, "declaration", AssertionError, "targets must be"),
        (ReturnsCrops, "runs", RunFailed, "full frame"),
        (UnusedLayer, "gradients", AssertionError, "forgotten.weight"),
        (ZeroLoss, "gradients", AssertionError, "every gradient is zero"),
        (ReadsUndeclaredMask, "undeclared_inputs", UndeclaredInput, "visible_mask"),
        (PeeksAtClasses, "undeclared_inputs", AssertionError, "not among its inputs"),
        (CountsTheOthers, "undeclared_inputs", AssertionError, "declare `neighbours`"),
        (CropsToAmodalBox, "hidden_truth", AssertionError, "amodal masks or boxes"),
        (DividesByExtent, "awkward_inputs", ZeroDivisionError, "division"),
        (NeedsARegion, "awkward_inputs", RuntimeError, "non-empty"),
        (UnseededTraining, "same_seed", AssertionError, "same seed"),
    ],
)
def test_a_fault_fails_its_check(plugin, check, error, message, install, tmp_path):
    with pytest.raises(error, match=message):
        conform(install(plugin), check, "completion", tmp_path)


def test_a_typo_for_one_dataset_at_paper_is_found_without_that_dataset(install, tmp_path):
    name = install(Network, config={"paper": {"datasets": {"kitti": {"model": {"widht": 2}}}}})
    with pytest.raises(BadInput, match="widht"):
        conform(name, "builds", "completion", tmp_path)
