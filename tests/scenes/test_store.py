"""The cache: its keys, its errors, and runs that are killed or that race."""

import copy
import os
import signal
import subprocess
import sys

import pytest

from amodalbench import scenes
from amodalbench.errors import BadInput
from amodalbench.scenes import config, export

SPLIT = ("orbit-simple", "smoke", "train")


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("AMODALBENCH_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture(scope="module")
def expected():
    return contents(scenes.generate(*SPLIT, jobs=1))


@pytest.fixture
def sets(monkeypatch):
    """scenes.yaml, to edit."""
    edited = copy.deepcopy(config._sets())
    monkeypatch.setattr(config, "_sets", lambda: edited)
    return edited


def contents(annotations):
    root = annotations.parent
    return {file.relative_to(root): file.read_bytes() for file in root.rglob("*") if file.is_file()}


def start(tmp_path, code, **options):
    script = tmp_path / "script.py"
    script.write_text(f"from amodalbench import scenes\nSPLIT = {SPLIT}\n{code}")
    return subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True, **options)


def test_identity_follows_content_only(sets, monkeypatch):
    tiers = ("smoke", "mini", "paper")
    keys = {
        scenes.identity(n, tier, split) for n in scenes.NAMES for tier in tiers for split in scenes.SPLITS
    }
    assert len(keys) == 36
    before = scenes.identity(*SPLIT)
    sets["orbit-simple"]["smoke"]["scenes"]["test"] += 1
    assert scenes.identity(*SPLIT) == before
    sets["orbit-simple"]["all"]["seed"] = 1
    reseeded = scenes.identity(*SPLIT)
    monkeypatch.setattr(config, "VERSION", config.VERSION + 1)
    assert len({before, reseeded, scenes.identity(*SPLIT)}) == 3


def test_identity_generates_nothing_and_loads_no_ray_caster(data, tmp_path):
    code = "import sys\nscenes.identity(*SPLIT)\nprint({'trimesh', 'embreex', 'joblib'} & set(sys.modules))"
    assert start(tmp_path, code).communicate()[0] == "set()\n"
    assert not data.exists()


def test_without_the_ray_caster_only_generating_fails(tmp_path, monkeypatch, cli):
    made = scenes.generate(*SPLIT)
    for name in ("embreex", "embreex.rtcore_scene"):
        monkeypatch.setitem(sys.modules, name, None)
    assert scenes.generate(*SPLIT) == made
    monkeypatch.setenv("AMODALBENCH_DATA", str(tmp_path / "data"))
    status, _, error = cli("data", "generate", "street", "--tier", "smoke")
    assert status == 2 and "no build for Linux on Arm" in error
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("movi-b", "mini", "test"), "no generated set 'movi-b'"),
        (("street", "all", "test"), "no tier 'all'"),
        (("street", "smoke", "dev"), "no split 'dev'"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(BadInput, match=message):
        scenes.generate(*arguments)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"hieght": 64}, "hieght"),
        ({"width": 100_000}, "width"),
        ({"objects": [5, 2]}, "objects"),
        ({"scenes": 3}, "scenes"),
        ({"scenes": {"test": 3}}, "scenes"),
        ({"min_visible": 1}, "no usable scene"),
    ],
)
def test_bad_settings(expected, data, sets, monkeypatch, edit, message):
    monkeypatch.setattr(export, "ATTEMPTS", 2)
    sets["orbit-simple"]["smoke"] |= edit
    with pytest.raises(BadInput, match=f"scenes.yaml: orbit-simple.*{message}"):
        scenes.generate(*SPLIT)


def test_a_data_folder_that_cant_be_made(data):
    data.write_text("a file")
    with pytest.raises(BadInput, match="AMODALBENCH_DATA"):
        scenes.generate(*SPLIT)


KILLED_IN_THE_THIRD_SCENE = """
import os, signal
sync = os.fsync
def sync_or_die(descriptor):
    if any(scenes.annotation_path(*SPLIT).parent.glob("train-00002/001.png")):
        os.kill(os.getpid(), signal.SIGKILL)
    sync(descriptor)
os.fsync = sync_or_die
scenes.generate(*SPLIT)
"""


def test_a_killed_run_resumes_to_the_same_bytes(expected, data, tmp_path, monkeypatch):
    process = start(tmp_path, KILLED_IN_THE_THIRD_SCENE)
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    assert not scenes.annotation_path(*SPLIT).exists()
    assert any(data.rglob(f".{process.pid}.*"))

    written = []
    write_scene = export.write_scene
    monkeypatch.setattr(export, "write_scene", lambda *args: (written.append(args[1]), write_scene(*args)))
    assert contents(scenes.generate(*SPLIT)) == expected
    scenes.generate(*SPLIT)
    assert written == [2, 3]


@pytest.mark.slow
def test_workers_give_the_same_bytes_from_an_unguarded_script_with_torch(expected, data, tmp_path):
    code = """
import multiprocessing, torch
torch.ones(64, 64) @ torch.ones(64, 64)
from amodalbench.scenes import export
export.PIXELS_WORTH_WORKERS = 0
scenes.generate(*SPLIT, jobs=2)
print("workers:", len(multiprocessing.active_children()))
"""
    process = start(tmp_path, code, env=os.environ | {"OMP_NUM_THREADS": "2"})
    assert process.communicate()[0] == "workers: 2\n"
    assert contents(scenes.annotation_path(*SPLIT)) == expected


@pytest.mark.slow
def test_two_processes_at_once_draw_each_scene_once(expected, data, tmp_path):
    code = """
from amodalbench.scenes import export
write_scene = export.write_scene
export.write_scene = lambda *args: (print(args[1]), write_scene(*args))
print("ready", flush=True)
input()
scenes.generate(*SPLIT)
"""
    processes = []
    for _ in range(2):
        processes.append(start(tmp_path, code, stdin=subprocess.PIPE))
        assert processes[-1].stdout.readline() == "ready\n"
    for process in processes:
        print(file=process.stdin, flush=True)
    drawn = "".join(process.communicate()[0] for process in processes)
    assert [process.returncode for process in processes] == [0, 0]
    assert sorted(drawn.split()) == ["0", "1", "2", "3"]
    assert contents(scenes.annotation_path(*SPLIT)) == expected
