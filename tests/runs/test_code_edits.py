"""An edit to a method's code never gives the old number."""

import importlib
import json
import sys

import pytest

from amodalbench import api
from amodalbench.plugins.registry import METHODS, get_method
from amodalbench.runs.code import code_digest

FILES = {
    "edited/__init__.py": """
from pathlib import Path
import torch
from amodalbench.plugins import CompletionNetwork, MethodInfo
from .parts.layers import layer

class Net(CompletionNetwork):
    info = MethodInfo(name="edited", title="Mine", version=1, citation="",
                      inputs={"visible_mask", "visible_box"})

    def __init__(self):
        super().__init__()
        self.layer = layer()
        self.gain = float(Path(__file__).with_name("gain.txt").read_text())

    def forward(self, clip):
        from beside import OFFSET

        masks = clip["visible_mask"]
        learnt = self.layer(masks.flatten(0, 1)).view_as(masks)
        return {"amodal": (self.gain * masks + OFFSET + learnt)[:, :, 0]}
""",
    "edited/parts/__init__.py": "",
    "edited/parts/layers.py": "from torch import nn\nimport math\n\n"
    "def layer():\n    return nn.Conv2d(1, 1, 1)\n",
    "edited/gain.txt": "20",
    "edited/unused.py": "x = 1",
    "beside.py": "OFFSET = -10",
}
RUN = ("run", "edited", "tabletop", "--tier", "smoke", "--json")


@pytest.fixture
def edit(tmp_path, monkeypatch, work):
    """Change a file, and load the plugin as a new process would."""
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def unload():
        for module in [each for each in sys.modules if each.split(".")[0] in ("edited", "beside")]:
            del sys.modules[module]

    def change(name="beside.py", old="", new="", load=True):
        text = (tmp_path / name).read_text()
        assert old in text
        (tmp_path / name).write_text(text.replace(old, new, 1))
        if load:
            unload()
            monkeypatch.setitem(METHODS.module_dict, "edited", importlib.import_module("edited").Net)
        return code_digest(get_method("edited"))

    change()
    yield change
    unload()


@pytest.mark.parametrize(
    ("file", "old", "new", "counts"),
    [
        ("edited/__init__.py", "+ OFFSET", "- OFFSET", True),
        ("edited/parts/layers.py", "1, 1, 1", "1, 1, 1, bias=False", True),
        ("edited/gain.txt", "20", "2", True),
        ("edited/unused.py", "1", "2", False),
        ("edited/__init__.py", '"Mine"', '"Mine (ours)"', False),
        ("edited/parts/layers.py", "nn.Conv2d(1, 1, 1)", "(nn.Conv2d(  # why\n1, 1,\n 1,))", False),
        ("edited/parts/layers.py", "layer():", 'layer():\n    """One layer."""', False),
        (
            "edited/parts/layers.py",
            "from torch import nn\nimport math",
            "import math\nfrom torch import nn",
            False,
        ),
    ],
)
def test_what_counts_as_an_edit(edit, file, old, new, counts):
    assert (edit() != edit(file, old, new)) == counts


def test_a_short_training_runs_again_and_undoing_the_edit_finds_the_first(cli, edit):
    first = cli(*RUN)[1]
    edit("edited/__init__.py", "+ OFFSET", "- OFFSET")
    second = cli(*RUN)[1]
    assert json.loads(second)["metrics"] != json.loads(first)["metrics"]
    edit("edited/__init__.py", "- OFFSET", "+ OFFSET")
    assert not api.dry_run("edited", "tabletop", tier="smoke").steps[0].to_do
    assert cli(*RUN)[1] == first


EDITS = [("beside.py", "-10", "10"), ("edited/__init__.py", "+ OFFSET", "- OFFSET")]


@pytest.mark.parametrize("change", EDITS, ids=["imported", "own"])
def test_a_long_training_stops_and_offers_both_ways(cli, edit, monkeypatch, change):
    monkeypatch.setattr("amodalbench.runs.cache.LONG_SECONDS", 0)
    first = json.loads(cli(*RUN)[1])
    edit(*change)
    status, out, err = cli(*RUN)
    assert (status, out) == (2, "") and "--fresh" in err and "--keep-weights" in err
    with monkeypatch.context() as patch:
        patch.setattr("amodalbench.runs.training.fit", None)
        kept = json.loads(cli(*RUN, "--keep-weights")[1])
    assert kept["metrics"] != first["metrics"] and "before an edit" in kept["notes"][-1]
    assert json.loads(cli(*RUN, "--fresh")[1])["notes"] == first["notes"]


@pytest.mark.parametrize("change", EDITS, ids=["imported", "own"])
def test_a_kept_training_that_is_interrupted_again_loses_no_steps(cli, edit, monkeypatch, change):
    monkeypatch.setattr("amodalbench.engine.fit.CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("amodalbench.engine.fit.CHECKPOINT_SHARE", 1e9)
    taken, stops = [], [2, 4]

    def rate(schedule, step, samples):
        if stops and step == stops[0]:
            raise KeyboardInterrupt(stops.pop(0))
        taken.append(step)
        return schedule.lr

    monkeypatch.setattr("amodalbench.engine.fit.learning_rate", rate)
    words = (*RUN, "--set", "train.steps=5")
    assert cli(*words)[0] == 130
    edit(*change)
    assert [cli(*words, "--keep-weights")[0] for _ in range(2)] == [130, 0]
    assert taken == [0, 1, 2, 3, 4]


def test_added_spares_weights_but_the_edit_that_adds_the_option_still_counts(cli, edit, work):
    first = json.loads(cli(*RUN)[1])
    edit("edited/__init__.py", "import torch", "import typing\nfrom amodalbench.plugins import Added")
    edit("edited/__init__.py", "(self):", "(self, deep: typing.Annotated[bool, Added(False)] = True):")
    assert api.records(shipped=False).stale[0].startswith("the code changed")
    (weights,) = work.glob("training/*/weights.safetensors")
    record = api.run("edited", "tabletop", tier="smoke", weights=weights)
    assert record.settings["model"] == {"deep": False} and record.scores.metrics == first["metrics"]


def test_an_edit_that_python_has_not_loaded_is_said_and_keeps_the_loaded_codes_key(edit, capsys):
    assert edit() == edit("edited/__init__.py", "+ OFFSET", "- OFFSET", load=False)
    assert "Restart Python" in capsys.readouterr().err


@pytest.mark.slow
def test_publish_carries_records_over_an_edit_only_if_smoke_is_unchanged(
    cli, edit, tmp_path, monkeypatch, work
):
    monkeypatch.setenv("AMODALBENCH_RESULTS", str(tmp_path / "results"))
    cli(*RUN)
    (tmp_path / "results").mkdir()
    (work / "records").rename(tmp_path / "results/records")
    assert cli("publish", "--same-output", "edited")[0] == 2  # with no summary, nothing would hold it
    cli("publish", "demo", "--smoke", "edited")
    edit("beside.py", "-10", "-5 - 5")
    status, out, _ = cli("check", "--only", "records")
    assert status == 1 and "beside.py, which edited reads, has changed" in out
    assert cli("publish", "demo", "--same-output", "edited")[0] == 0
    assert cli("check", "--only", "records")[0] == 0
    edit("beside.py", "-5 - 5", "10")
    assert cli("publish", "demo", "--same-output", "edited")[0] == 2
    assert cli("check", "--only", "records")[0] == 1
