"""An outside plugin never gets an old score, whatever way it has of reading what changed."""

import importlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import amodalbench
from amodalbench.plugins.registry import METHODS
from amodalbench.runs.plan import make_plan
from amodalbench.store.request import Request

NETWORK = """
import sys
from pathlib import Path
import cv2, safetensors.torch, torch
from amodalbench.plugins import CompletionNetwork, MethodInfo
HERE = Path(__file__).parent
{top}

class Net(CompletionNetwork):
    info = MethodInfo(name="mine", title="Mine", version=1, citation="",
                      inputs={{"visible_mask", "visible_box"}})

    def __init__(self, folder: str = "tables"):
        super().__init__()
        self.gain, self.folder = torch.nn.Parameter(torch.tensor(20.0)), folder
        {build}

    def forward(self, clip):
        {forward}
        return {{"amodal": (self.gain * clip["visible_mask"] + self.offset)[:, :, 0]}}
"""
WAYS = {
    "a checkpoint above": {"build": "self.offset = torch.load(HERE.parent / 'checkpoints' / 'best.pt')"},
    "the working folder": {"forward": "self.offset = float(open('offset.txt').read())"},
    "a folder in an option": {
        "build": "self.offset = sum(float(it.read_text()) for it in Path(folder).glob('*.txt'))"
    },
    "sys.path.insert": {
        "forward": "sys.path.insert(0, 'vendor'); import vendored; self.offset = vendored.OFFSET"
    },
    "at import": {"top": "OFFSET = float(open('offset.txt').read())", "build": "self.offset = OFFSET"},
    "OpenCV": {"forward": "self.offset = cv2.imread('offset.png').mean() - 100"},
    "compiled code": {"build": "self.offset = safetensors.torch.load_file('best.safetensors')['offset']"},
}
SMOKE = {"tier": "smoke"}


@pytest.fixture
def project(tmp_path, monkeypatch, work):
    """Return a function that writes an offset to every file, and loads the plugin as a new process would."""
    for name in ("code", "checkpoints", "tables", "vendor"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "code")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def unload():
        sys.modules.pop("mine", None), sys.modules.pop("vendored", None)

    def write(way, offset):
        torch.save(torch.tensor(offset), "checkpoints/best.pt")
        save_file({"offset": torch.tensor(offset)}, "best.safetensors")
        cv2.imwrite("offset.png", np.full((2, 2), offset + 100, np.uint8))
        Path("offset.txt").write_text(str(offset))
        Path("vendor/vendored.py").write_text(f"OFFSET = {offset}")
        Path(f"tables/{offset}.txt").write_text(str(offset if offset < 0 else 2 * offset))
        Path("code/mine.py").write_text(NETWORK.format(**{"top": "", "build": "", "forward": "", **way}))
        unload()
        importlib.invalidate_caches()
        monkeypatch.setitem(METHODS.module_dict, "mine", importlib.import_module("mine").Net)

    yield write
    unload()


def run():
    return amodalbench.run("mine", "orbit-simple", **SMOKE)


def in_table():
    cells = amodalbench.table("demo", rows="Mine", add="mine", metrics="mIoU_full", **SMOKE)
    return cells.measured[0]


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_a_change_to_what_it_reads_trains_again_and_no_change_does_not(project, way):
    project(way, -10.0)
    first = run()
    again = run()
    assert again.stages == first.stages and not again.cached
    assert in_table() == first.scores.metrics["mIoU_full"]
    project(way, 10.0)
    with pytest.warns(UserWarning, match="changed"):
        assert in_table() != first.scores.metrics["mIoU_full"]
    second = run()
    assert second.stages != first.stages and second.scores.metrics != first.scores.metrics
    assert in_table() == second.scores.metrics["mIoU_full"]


def test_a_detector_that_was_trained_on_its_old_output_is_set_aside_and_not_deleted(project, work, capsys):
    project(WAYS["the working folder"], -10.0)
    amodalbench.run("mine", "tabletop", task="detection", set={"route": "pseudo-labels"}, **SMOKE)
    project(WAYS["the working folder"], 10.0)
    amodalbench.run("mine", "tabletop", **SMOKE)
    (detector,) = work.glob("training/mask-rcnn-*/weights.safetensors")
    assert detector.parent.name.endswith("-outdated") and str(detector.parent) in capsys.readouterr().err


def test_reproduce_gives_the_new_score(project, cli):
    scores = []
    for offset in (-10.0, 10.0):
        project(WAYS["the working folder"], offset)
        out = cli(
            "reproduce", "demo", "--tier", "smoke", "--row", "Mine", "--add", "mine", "--format", "json"
        )
        scores.append(json.loads(out[1])[0]["measured"])
    assert None not in scores and scores[0] != scores[1]


def test_neither_a_comment_nor_a_move_of_the_project_trains_again(project, tmp_path, monkeypatch):
    way = {**WAYS["sys.path.insert"], **WAYS["a checkpoint above"]}
    project(way, -10.0)
    first = run()
    Path("vendor/vendored.py").write_text("OFFSET = -10.0  # chosen on validation data")
    assert run().stages == first.stages
    Path("moved").mkdir()
    for name in ("code", "checkpoints", "vendor"):
        shutil.move(name, f"moved/{name}")
    monkeypatch.chdir("moved")
    monkeypatch.syspath_prepend(tmp_path / "moved/code")
    del sys.modules["mine"]
    monkeypatch.setitem(METHODS.module_dict, "mine", importlib.import_module("mine").Net)
    assert run().stages == first.stages


CELL = """
import torch
from amodalbench.plugins import CompletionNetwork, MethodInfo

def shifted(logits, *, by=-4):
    return logits + by

class Cell(CompletionNetwork):
    info = MethodInfo(name="cell", title="", version=1, citation="", inputs={"visible_mask", "visible_box"})

    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(20.0))

    @property
    def offset(self):
        return -5

    def forward(self, clip):
        return {"amodal": shifted(self.gain * clip["visible_mask"] + self.offset)[:, :, 0]}
"""


@pytest.mark.parametrize("old", ["-4", "-5"], ids=["keyword-only default", "property"])
def test_a_notebooks_class_is_never_cached(monkeypatch, work, old):
    records = []
    for text in (CELL, CELL.replace(old, "10")):
        exec(text, names := {"__name__": "notebook"})
        monkeypatch.setitem(METHODS.module_dict, "cell", names["Cell"])
        records.append(amodalbench.run("cell", "tabletop", **SMOKE))
    assert records[0].stages != records[1].stages
    assert records[0].scores.metrics != records[1].scores.metrics


def test_a_library_in_a_target_folder_is_no_part_of_a_plugin(project, monkeypatch):
    (info := Path("deps/library-1.0.dist-info")).mkdir(parents=True)
    (info / "RECORD").write_text("library.py,,\n")
    Path("deps/library.py").write_text("OFFSET = -10.0")
    monkeypatch.syspath_prepend("deps")
    project({"top": "import library", "build": "self.offset = library.OFFSET"}, 0.0)
    first = run()
    Path("deps/library.py").write_text("OFFSET = -10.0\nVERSION = 2")
    project({"top": "import library", "build": "self.offset = library.OFFSET"}, 0.0)
    assert run().stages == first.stages
    del sys.modules["library"]


@pytest.mark.slow
def test_built_in_keys_are_the_same_with_libraries_on_pythonpath(tmp_path, monkeypatch):
    for name in ("numpy", "cv2", "torch"):
        installed = Path(importlib.import_module(name).__file__).parent
        for folder in (installed, *installed.parent.glob("*.libs")):
            if not (tmp_path / folder.name).exists():
                (tmp_path / folder.name).symlink_to(folder)
    asked = {"method": "pcnet", "test": "tabletop", "tier": "smoke"}
    script = (
        "import numpy; from amodalbench.runs.plan import make_plan, Request; "
        f"print(numpy.__file__, make_plan(Request(**{asked})).key)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    file, key = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert Path(file).is_relative_to(tmp_path) and key == make_plan(Request(**asked)).key
