"""A key covers what can change its step's output, and nothing else."""

from typing import Annotated

import pytest
import torch
from official_layouts import write_official
from planning import plan, request
from safetensors import safe_open
from torch import nn

from amodalbench import catalog
from amodalbench.errors import BadInput
from amodalbench.plugins import Added, CompletionNetwork, MethodInfo, Pretrained, Shapes
from amodalbench.plugins.registry import METHODS
from amodalbench.runs.cache import why_stale
from amodalbench.runs.measure import run
from amodalbench.runs.weights import load_model, read_header
from amodalbench.testing import CHECKS, conform


class First(CompletionNetwork):
    def __init__(self, table: str = ""):
        super().__init__()
        self.body, self.last = nn.Sequential(nn.Conv2d(1, 2, 1), nn.BatchNorm2d(2)), nn.Conv2d(2, 1, 1)

    def forward(self, clip):
        masks = clip["visible_mask"]
        return {"amodal": self.last(self.body(masks.flatten(0, 1))).view_as(masks)[:, :, 0]}

    def load_pretrained(self):
        if self.info.pretrained:
            self.load_state_dict(torch.load(self.info.pretrained.source))


class Later(First):
    def __init__(
        self,
        table: str = "",
        deep: Annotated[bool, Added(False)] = False,
        verbose: Annotated[bool, Shapes.NOTHING] = False,
    ):
        super().__init__()


class LaterWithNewDefault(First):
    def __init__(self, table: str = "", deep: Annotated[bool, Added(False)] = True):
        super().__init__()


@pytest.fixture
def install(monkeypatch):
    def register(base, frozen=(), **fields):
        inputs = {"visible_mask", "visible_box"}
        info = MethodInfo(name="mine", title="Mine", version=1, citation="None", inputs=inputs, **fields)
        members = {"info": info, "frozen": frozen, "__module__": __name__}
        monkeypatch.setitem(METHODS.module_dict, "mine", type("Mine", (base,), members))
        return "mine"

    return register


@pytest.mark.parametrize(
    ("method", "setting"),
    [("pcnet", {"model.amodal_threshold": 0.4}), ("mask-rcnn", {"detector.min_score": 0.3})],
)
def test_a_test_time_setting_never_retrains(method, setting):
    usual, changed = plan(method), plan(method, overrides=setting)
    assert usual.trainings[0].key == changed.trainings[0].key and usual.key != changed.key
    # Or the weights file would carry the threshold of whichever run came first.
    assert usual.trainings[0].adapter.settings == changed.trainings[0].adapter.settings


def test_a_later_setting_stays_out_of_the_key_while_it_has_its_earlier_value(install):
    def keyed(method, **overrides):
        return plan(install(method), overrides=overrides).trainings[0].settings

    assert keyed(Later, **{"model.verbose": True}) == keyed(First)
    assert keyed(LaterWithNewDefault) == keyed(First) | {"model.deep": True}


@pytest.mark.parametrize(
    ("method", "settings", "small"),
    [("pcnet", {}, True), ("mask-rcnn", {}, True), ("silhouette", {"model.weights": "tuned"}, False)],
)
def test_small_means_smaller_than_at_paper(method, settings, small):
    assert plan(method, overrides=settings).about.small == small


def test_a_light_plugin_at_its_full_size_is_not_small(install):
    assert not plan(install(First)).about.small and not plan("convex").about.small


def test_a_file_named_in_an_option_is_known_by_content(install, tmp_path):
    keys = []
    for name, content in (("a.bin", "one"), ("b.bin", "one"), ("a.bin", "two!")):
        (tmp_path / name).write_text(content)
        keys.append(plan(install(First), overrides={"model.table": str(tmp_path / name)}).key)
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize(
    ("pattern", "noticed"), [("rgba_*.png", {"eoras", "savos-sup"}), ("forward_flow_*", {"savos-sup"})]
)
def test_replaced_official_files_are_noticed_by_the_methods_that_read_them(
    tmp_path, monkeypatch, work, pattern, noticed
):
    monkeypatch.setenv("AMODALBENCH_DATA", str(tmp_path))
    write_official("movi-b", tmp_path)

    def keys():
        return {method: plan(method, "movi-b").key for method in ("pcnet", "eoras", "savos-sup")}

    before, test = keys(), catalog.load(catalog.Source("movi-b"))
    frames = [each for each in test.frames if each.flow][:2]
    one, other = (test.root / (it.flow.path if "flow" in pattern else it.path) for it in frames)
    one.write_bytes(other.read_bytes() + b"\0")
    assert {method for method, key in keys().items() if key != before[method]} == noticed


@pytest.mark.parametrize(
    ("method", "fields", "setting"),
    [
        ("pcnet", {}, {"backbone.width": 4}),
        ("pcnet", {}, {"backbone": {"width": 4}}),
        ("convex", {}, {"train.steps": 4}),
        ("eoras", {}, {"prior.steps": 4}),
        ("eoras", {}, {"train.momentum": 0.5}),
        ("mask-rcnn", {}, {"prior.steps": 4}),
        ("mask-rcnn", {}, {"base.train.steps": 4}),
        ("eoras", {}, {"route": "pseudo-labels"}),
        ("vm", {"task": "detection"}, {"base.detector.labels": "amodal"}),
        ("eoras", {"weights": __file__}, {"train.lr": 0.1}),
        ("eoras", {"weights": __file__}, {"crop.augment": True}),
        ("mask-rcnn", {}, {"detector.classes": "kins"}),
    ],
)
def test_a_setting_that_the_run_never_reads_is_refused(method, fields, setting):
    with pytest.raises(BadInput, match="never reads"):
        plan(method, overrides=setting, **fields)
    shared = plan(method, shared=setting, **fields)
    assert len(shared.unread) == 1 and shared.key == plan(method, **fields).key


@pytest.mark.parametrize(
    ("method", "task", "setting"),
    [
        ("eoras", None, {"backbone.width": 4}),
        ("vrsp-net", "completion", {"prior.steps": 4}),
        ("mask-rcnn", "completion", {"backbone.width": 4}),
        ("vm", "detection", {"base.train.steps": 4}),
    ],
)
def test_a_tables_setting_applies_where_it_is_read(method, task, setting):
    shared = plan(method, task=task, shared=setting)
    assert shared.key == plan(method, task=task, overrides=setting).key != plan(method, task=task).key
    assert not shared.unread and shared.applied_request.overrides == setting


def test_planning_builds_no_network(monkeypatch):
    plan("vrsp-net")
    monkeypatch.setattr(nn.Module, "__init__", None)
    assert "prior.steps" in plan("vrsp-net", overrides={"model.width": 3}).trainings[0].settings


def test_a_head_with_an_occluder_target_reads_the_occluder_rule():
    assert plan("bcnet", overrides={"detector.occluder_boxes": "amodal"}).key != plan("bcnet").key


def test_a_record_holds_every_stages_settings_and_says_when_it_is_cached(work):
    asked = request("pcnet", task="detection", overrides={"base.train.steps": 2, "train.steps": 1})
    record = run(asked)
    steps = {step.name: step.settings["train"]["steps"] for step in record.steps if "train " in step.name}
    assert steps == {"train mask-rcnn on tabletop:train": 2, "train pcnet on tabletop:train": 1}
    assert (record.cached, run(asked).cached, record.trained_on) == (False, True, "tabletop")


@pytest.fixture
def pretrained(tmp_path):
    torch.save(First().state_dict(), tmp_path / "released.pt")
    return Pretrained(source=tmp_path / "released.pt", trained_on="a billion masks")


def test_pretrained_weights_are_used_as_they_are_and_known_by_content(install, pretrained, work):
    record = run(request(install(First, pretrained=pretrained, trained=False)))
    assert (record.keys.train, record.trained_on) == ([], "a billion masks")
    model = load_model(plan("mine").prediction.adapter, None, plan("mine").truth.load())[0]
    assert torch.equal(model.method.last.weight, torch.load(pretrained.source)["last.weight"])
    with pytest.raises(BadInput, match="never reads --train"):
        plan("mine", train="street")
    torch.save(First().state_dict(), pretrained.source)
    assert "pretrained weights changed" in why_stale(record, plan("mine"))


def test_frozen_parts_stay_as_pretrained_and_out_of_the_weights_file(install, pretrained, work, monkeypatch):
    trained = []
    monkeypatch.setattr(
        First, "train", lambda self, mode=True: trained.append(self) or nn.Module.train(self, mode)
    )
    record = run(request(install(First, ("body",), pretrained=pretrained)))
    weights, released = plan("mine").trainings[0].path, torch.load(pretrained.source)
    assert record.trained_on == read_header(weights).trained_on == "a billion masks + tabletop"
    with safe_open(weights, "pt") as file:
        assert set(file.keys()) == {"method.last.weight", "method.last.bias"}
    for model in (trained[0], trained[-1]):  # the one that was trained, and the one that predicted
        same = {key for key, value in model.state_dict().items() if torch.equal(value, released[key])}
        assert same == {key for key in released if key.startswith("body.")}


@pytest.mark.parametrize("fields", [{"trained": False}, {"frozen": ("body",)}])
def test_a_pretrained_plugin_conforms(install, pretrained, tmp_path, fields):
    install(First, pretrained=pretrained, **fields)
    for check in CHECKS:
        conform("mine", check, "completion", tmp_path / "scratch")
