"""`train.scenes`."""

import pytest

from amodalbench import catalog
from amodalbench.runs.measure import run
from amodalbench.store.request import Request
from amodalbench.tasks.completion.adapters import NetworkAdapter


def training_set(name):
    return catalog.load(catalog.Source.parse(name, "train", "smoke"))


@pytest.mark.parametrize(
    ("name", "positions"), [("tabletop", [0, 4]), ("orbit-simple", [0, 1, 2, 3, 8, 9, 10, 11])]
)
def test_scenes_are_whole_and_spread_out(name, positions):
    whole = training_set(name)
    part = whole.some_scenes(2)
    assert part.frames == [whole.frames[at] for at in positions]
    for new, old in enumerate(positions):
        assert [each.amodal for each in part.by_frame[new]] == [each.amodal for each in whole.by_frame[old]]
    assert whole.some_scenes(1000) is whole


def test_a_run_trains_on_them_alone(monkeypatch):
    seen, samples = [], NetworkAdapter.samples

    def watched(self, model, dataset):
        seen.append(len(dataset.frames))
        return samples(self, model, dataset)

    monkeypatch.setattr(NetworkAdapter, "samples", watched)
    for settings in ({"train.scenes": 3}, {"train.scenes": 5}):
        run(Request(method="pcnet", test="tabletop", tier="smoke", overrides=settings))
    assert seen == [3, 5]
