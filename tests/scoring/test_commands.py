import json
import subprocess
import sys

import msgspec
import numpy as np
import pytest
import scoring_files as make
from scoring_files import REFERENCE, rectangle, video_completion, video_set, write

import amodalbench
from amodalbench.api import load_truth
from amodalbench.scoring import Scores

TRUTH, DETECTIONS, COMPLETIONS = (
    REFERENCE / f"{name}.json" for name in ("truth", "detections", "completions")
)


def test_json_is_one_object_and_torch_stays_unloaded():
    program = (
        "import sys; from amodalbench.cli.main import main; main(sys.argv[1:]); "
        "assert not {'torch', 'mmengine', 'cv2', 'trimesh'} & sys.modules.keys()"
    )
    words = [sys.executable, "-c", program, "evaluate", TRUTH, DETECTIONS, "--json"]
    result = json.loads(subprocess.run(words, capture_output=True, check=True).stdout)
    assert (result["protocol"], result["counts"]["objects"], result["intervals"]) == ("standard", 657, {})
    assert result["metrics"]["AP"] == pytest.approx(41.105293, abs=1e-6)


def test_text_shows_protocol_intervals_and_breakdowns(cli):
    status, out, _ = cli("evaluate", TRUTH, COMPLETIONS)
    assert status == 0 and out.isascii()
    assert all(
        part in out for part in ("protocol standard", "57.42", "95% interval", "15-40%", "small", "tram")
    )


@pytest.mark.parametrize(
    ("path", "names"),
    [
        (DETECTIONS, ["standard", "aisformer"]),
        (COMPLETIONS, ["standard", "eoras", "c2f-seg", "savos", "pcnet", "diffusion-vas"]),
    ],
)
def test_all_protocols(cli, path, names):
    assert (
        list(json.loads(cli("evaluate", TRUTH, path, "--protocol", "all", "--json")[1])["protocols"]) == names
    )
    lines = cli("evaluate", TRUTH, path, "--protocol", "all")[1].splitlines()
    assert [line.split()[0] for line in lines[4 : 4 + len(names)]] == names


def test_bad_input_is_status_2_and_prints_no_result(cli, tmp_path):
    for truth, predictions in ((TRUTH, tmp_path / "absent.json"), (DETECTIONS, TRUTH), (TRUTH, TRUTH)):
        status, out, err = cli("evaluate", truth, predictions, "--json")
        assert (status, out, ".json: " in err) == (2, "", True)
    assert cli("compare", TRUTH, DETECTIONS, COMPLETIONS)[0] == 2


def test_a_generated_set_by_name(cli, tmp_path):
    truth = load_truth("orbit-simple:val", "smoke")
    path = write(
        tmp_path / "p.json", [truth.address(i) | {"segmentation": i.amodal} for i in truth.instances]
    )
    result = json.loads(cli("evaluate", "orbit-simple:val", path, "--tier", "smoke", "--json")[1])
    assert result["metrics"] == {"mIoU_full": 100, "mIoU_occ": 100}


@pytest.mark.parametrize("path", [DETECTIONS, COMPLETIONS])
def test_breakdowns_add_up_and_scores_survive_json(path):
    scores = amodalbench.evaluate(TRUTH, path, breakdown=True, intervals=True)
    for groups in scores.breakdown.values():
        assert sum(group.count for group in groups) == 657
        if scores.task == "completion":
            total = sum(group.count * group.metrics["mIoU_full"] for group in groups)
            assert total / 657 == pytest.approx(scores.metrics["mIoU_full"])
    assert scores.breakdown["occlusion"][0].count == 657 - 398
    assert all(low < scores.metrics[name] < high for name, (low, high) in scores.intervals.items())
    assert scores.intervals.keys() == scores.metrics.keys()
    assert msgspec.json.decode(msgspec.json.encode(scores), type=Scores) == scores


def widths_file(path, widths, frames):
    """Completions of a 20-wide object, for one video a width."""
    masks = [rectangle(0, 0, width, 10) for width in widths]
    return write(
        path, [video_completion(f"v{n}", 1, t, mask) for n, mask in enumerate(masks) for t in range(frames)]
    )


def widths_truth(videos, frames):
    masks = rectangle(0, 0, 20, 10), rectangle(0, 0, 1, 10)
    return video_set([(f"v{n}", 1, t, *masks) for n in range(videos) for t in range(frames)])


def test_intervals_resample_whole_videos(tmp_path):
    widths = np.random.default_rng(0).integers(2, 19, 60)
    short, long = (
        amodalbench.evaluate(widths_truth(60, n), widths_file(tmp_path / "p.json", widths, n), intervals=True)
        for n in (1, 6)
    )
    assert long.intervals == short.intervals  # repeating a frame adds no evidence
    low, high = long.intervals["mIoU_full"]
    assert high - low == pytest.approx(2 * 1.96 * np.std(5 * widths) / np.sqrt(60), rel=0.15)


def test_pairing_finds_a_gain_that_the_separate_intervals_hide(tmp_path):
    widths, truth = np.random.default_rng(0).integers(2, 19, 20), widths_truth(20, 1)
    better, worse = (
        widths_file(tmp_path / "a.json", widths + 1, 1),
        widths_file(tmp_path / "b.json", widths, 1),
    )
    gain = amodalbench.compare(truth, better, worse).metrics["mIoU_full"]
    assert (gain.difference, *gain.interval) == pytest.approx((5, 5, 5), abs=0.002)
    assert amodalbench.evaluate(truth, worse, intervals=True).intervals["mIoU_full"][1] > gain.first


def test_a_few_videos_have_no_interval(tmp_path):
    path = widths_file(tmp_path / "p.json", [9, 12, 5, 7], 3)
    scores = amodalbench.evaluate(widths_truth(4, 3), path, intervals=True)
    assert (scores.intervals, "at least 5" in scores.notes[-1]) == ({}, True)


def test_the_intervals_of_five_videos_hold_the_true_mean_nine_times_in_ten():
    truth, rng, held = widths_truth(5, 1), np.random.default_rng(0), []
    for widths in rng.binomial(20, 0.5, (300, 5)):
        listed = [video_completion(f"v{n}", 1, 0, rectangle(0, 0, it, 10)) for n, it in enumerate(widths)]
        low, high = amodalbench.evaluate(truth, listed, intervals=True).intervals["mIoU_full"]
        held.append(low <= 50 <= high)
    assert 0.91 <= np.mean(held) <= 0.98  # the plain bootstrap holds it 83% of the time


def test_compare_from_the_command_line(cli, tmp_path):
    files = TRUTH, DETECTIONS, write(tmp_path / "none.json", [])
    low, high = amodalbench.evaluate(TRUTH, DETECTIONS, intervals=True).intervals["AP"]
    assert f"+{low:.2f} to +{high:.2f}" in cli("compare", *files)[1]
    ap = json.loads(cli("compare", *files, "--json")[1])["metrics"]["AP"]
    assert (ap["first"], ap["second"], ap["difference"]) == pytest.approx((41.105293, 0, 41.105293))


@pytest.mark.skipif(sys.platform != "linux", reason="data workers fork on Linux")
def test_a_forked_child_can_score_after_its_parent(tmp_path):
    truth = make.truth()
    truth["annotations"] = [
        each | {"area": 100} for each in truth["annotations"][:1] * 31 + truth["annotations"][1:] * 1100
    ]
    files = write(tmp_path / "t.json", truth), write(tmp_path / "p.json", make.detections() * 33)
    program = (
        "import os, signal, sys; from amodalbench import evaluate; evaluate(*sys.argv[1:])\n"
        "if os.fork(): sys.exit(os.wait()[1] != 0)\n"
        "signal.alarm(60); evaluate(*sys.argv[1:])"
    )
    assert subprocess.run([sys.executable, "-c", program, *files]).returncode == 0


def test_the_command_leaves_nothing_behind_in_a_program_that_calls_it():
    program = (
        "import atexit, gc, os, sys; from amodalbench.cli.main import main\n"
        "atexit.register(lambda: os._exit(gc.get_freeze_count() > 0 or not gc.isenabled()))\n"
        "main(sys.argv[1:]), main(sys.argv[1:])\n"
        "assert not any(type(each).__name__ == 'Evaluation' for each in gc.get_objects())"
    )
    result = subprocess.run(
        [sys.executable, "-c", program, "evaluate", TRUTH, DETECTIONS], capture_output=True
    )
    assert (result.returncode, result.stderr) == (0, b"")
