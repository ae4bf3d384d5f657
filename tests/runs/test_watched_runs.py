"""Validation, best weights, checkpoints and warm starts, as a user meets them."""

import dataclasses
import math
import shutil
from pathlib import Path

import pytest
import torch
from msgspec.structs import replace
from PIL import Image, ImageOps

from amodalbench import catalog, scoring
from amodalbench.catalog import Source
from amodalbench.data.formats.native import write_native
from amodalbench.engine import fit
from amodalbench.engine.curve import read_curve
from amodalbench.engine.fit import ResumableLoop
from amodalbench.errors import BadInput
from amodalbench.runs.measure import run
from amodalbench.runs.plan import make_plan
from amodalbench.runs.training import _tested_frames, val_source
from amodalbench.runs.weights import BEST, read_header, read_state
from amodalbench.store.request import Request

WATCHED = {"train.steps": 4, "train.validations": 2, "train.log_every": 1}


def request(method="pcnet", test="tabletop", settings=WATCHED, **rest):
    return Request(method=method, test=str(test), tier="smoke", overrides=settings, **rest)


def weights_of(request):
    return make_plan(request).trainings[0].path


def same(first, second):
    torch.testing.assert_close(read_state(first), read_state(second), rtol=0, atol=0)


def kill_at(step, request):
    def run_iter(self, batch, whole=ResumableLoop.run_iter):
        if self.iter == step:
            raise KeyboardInterrupt
        whole(self, batch)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ResumableLoop, "run_iter", run_iter)
        patch.setattr(fit, "CHECKPOINT_SECONDS", 0)
        patch.setattr(fit, "CHECKPOINT_SHARE", math.inf)
        run(request)
    return weights_of(request).with_name("unfinished") / "checkpoint.pt"


@pytest.mark.parametrize("method", ["pcnet", pytest.param("aisformer", marks=pytest.mark.slow)])
def test_killed_unbroken_and_unvalidated_runs_agree(tmp_path, monkeypatch, method):
    paths, keys = [], set()
    for name, settings in {"unbroken": WATCHED, "killed": WATCHED, "plain": {"train.steps": 4}}.items():
        monkeypatch.setenv("AMODALBENCH_WORK", str(tmp_path / name))
        asked = request(method, settings=settings)
        if name == "killed":
            kill_at(3, asked)
        keys.add(run(asked).steps[-1].key)
        paths.append(weights_of(asked))
    unbroken, killed, plain = paths
    same(unbroken, killed)
    same(unbroken, plain)
    same(unbroken.with_name(BEST), killed.with_name(BEST))
    one, other = read_curve(unbroken), read_curve(killed)
    assert (one.losses, one.validation) == (other.losses, other.validation)
    assert len(one.loss) == 4 and {step for each in one.validation.values() for step, _ in each} == {2, 4}
    assert len(keys) == 1 and not plain.with_name(BEST).exists()


def test_the_best_weights_score_on_val_what_the_curve_says_and_the_record_has_the_last(work):
    record, last = run(request()), weights_of(request())
    step, value = max(read_curve(last).validation["mIoU_full"], key=lambda point: point[1])
    best = run(request(test="tabletop:val", settings={}, weights=str(last.with_name(BEST))))
    assert best.scores.metrics["mIoU_full"] == value and read_header(last.with_name(BEST)).stats.steps == step
    assert best.trained_on == "tabletop + chosen on tabletop:val"
    assert (record.trained_on, record.stages[0].steps) == ("tabletop", 4)


def test_a_run_that_is_scored_on_val_chooses_nothing_there(work):
    asked = request(test="tabletop:val")
    run(asked)
    assert read_curve(weights_of(asked)).validation and not weights_of(asked).with_name(BEST).exists()


def own_folder(folder, **splits):
    """A user's folder, whose each split is a copy of the named one of `tabletop`."""
    made = {}
    for name, split in splits.items():
        dataset = catalog.load(Source("tabletop", split, "smoke"))
        shutil.copytree(dataset.root, folder / name)
        frames = [replace(frame, path=f"{name}/{frame.path}") for frame in dataset.frames]
        made[name] = dataclasses.replace(dataset, root=folder, frames=frames)
        write_native(made[name], folder / f"{name}.json")
    return made


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_val_image_that_copies_a_test_image_is_passed_over(work, tmp_path, monkeypatch, elsewhere):
    made = own_folder(tmp_path / "own", train="train", val="val", **{} if elsewhere else {"test": "test"})
    val, test = made["val"], catalog.load(Source("tabletop", "test", "smoke"))
    with Image.open(test.root / test.frames[0].path) as image:
        image.save(val.root / val.frames[1].path, compress_level=0)
    seen = []

    def evaluate(truth, *args, whole=scoring.evaluate, **more):
        seen.append([frame.id for frame in truth.frames])
        return whole(truth, *args, **more)

    monkeypatch.setattr(scoring, "evaluate", evaluate)
    run(request(test="tabletop" if elsewhere else tmp_path / "own", train=str(tmp_path / "own")))
    assert seen[0] == [frame.id for frame in val.frames if frame is not val.frames[1]]


def test_a_val_split_that_is_the_test_split_again_costs_only_the_validation(work, tmp_path, capsys):
    own_folder(tmp_path / "own", train="train", val="test", test="test")
    asked = request(test=tmp_path / "own")
    run(asked)
    assert "shows a test image" in capsys.readouterr().err
    assert not read_curve(weights_of(asked)).validation and not weights_of(asked).with_name(BEST).exists()


@pytest.mark.slow
def test_a_val_split_cut_from_the_test_split_is_barred_even_without_its_photos(real, monkeypatch):
    monkeypatch.setenv("AMODALBENCH_DATA", str(real))
    val = Source("osd-amodal-sada", "val")
    assert val_source(val) is None  # trained on, it validates nothing
    assert len(_tested_frames(val, None)) == len(catalog.load(val).frames) == 45


def test_an_unfinished_runs_checkpoint_can_be_scored_and_used(work, cli, tmp_path):
    checkpoint = kill_at(3, request())
    status, _, err = cli("run", "pcnet", "tabletop", "--tier", "smoke", "--weights", checkpoint)
    (copy,) = (work / "checkpoints").iterdir()
    assert status == 0 and "deleted" not in err and read_header(copy).stats.steps == 3
    same(copy, checkpoint)
    dataset = catalog.load(Source("tabletop", "test", "smoke"))
    frame, mask = dataset.frames[0], tmp_path / "mask.png"
    ImageOps.expand(Image.new("L", (frame.width - 20, frame.height - 20), 255), 10).save(mask)
    status, _, err = cli("predict", checkpoint, dataset.root / frame.path, "--masks", mask)
    assert status == 0, err


def test_a_checkpoint_of_version_1_asks_to_be_resumed(work):
    checkpoint = kill_at(1, request())
    state = torch.load(checkpoint)
    torch.save({"format_version": 1} | {it: state[it] for it in ("model", "optimizer", "stats")}, checkpoint)
    with pytest.raises(BadInput, match="Resume its training"):
        run(request(settings={}, weights=str(checkpoint)))
    assert read_header(kill_at(3, request())).stats.steps == 3


def test_a_warm_start_is_keyed_by_content_and_names_what_its_weights_saw(work, tmp_path):
    earlier = request(test="orbit-simple", settings={})
    run(earlier)
    start, twin = (shutil.copy(weights_of(earlier), tmp_path / f"{it}.safetensors") for it in "ab")

    def started(path):
        return request(settings={"train.start": str(path), "train.lr": 0})

    assert run(started(start)).trained_on == "orbit-simple + tabletop"
    tuned, stored = read_state(first := weights_of(started(start))), read_state(Path(start))
    assert all(tuned[name].equal(stored[name]) for name in stored if name.endswith("weight"))
    assert weights_of(started(twin)) == first
    shutil.copy(first, start)
    assert weights_of(started(start)) != first


@pytest.mark.slow
def test_a_head_starts_from_its_weights_for_the_other_task(work):
    earlier = request("orcnn", task="completion", settings={})
    run(earlier)
    later = request("orcnn", settings={"train.start": str(weights_of(earlier)), "train.lr": 0})
    run(later)
    stored, tuned = (read_state(weights_of(each)) for each in (earlier, later))
    name = next(key for key in tuned if ".mask_head." in key)
    assert tuned[name].equal(stored["method.head." + name.partition(".mask_head.")[2]])


@pytest.mark.parametrize(
    ("method", "setting", "message"),
    [
        ("pcnet", "train.start=absent.safetensors", "is not a file"),
        ("pcnet", f"train.start={__file__}", "takes weights that amodalbench trained"),
        ("vq-vae", "prior.start=weights.safetensors", "never reads prior.start"),
    ],
    ids=["absent", "foreign", "prior"],
)
def test_a_start_that_would_do_nothing_is_refused(cli, work, method, setting, message):
    status, _, err = cli("run", method, "tabletop", "--tier", "smoke", "--set", setting)
    assert status == 2 and message in err
