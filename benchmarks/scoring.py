"""Time the evaluator against pycocotools, hotcoco and dense NumPy. Exits 1 if a target is missed.

python benchmarks/scoring.py [--folder FOLDER] [--only detection|completion|small]

FOLDER holds gt_kins.json, gt_coco.json and results.json; by default scoring_workload.py writes them.
Each contestant is a whole process, held to two cores on Linux. The targets are in elapsed seconds, so run
this on a quiet machine. Memory is the peak of the largest process.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
DIAGNOSE = ["-m", "amodalbench", "evaluate", "--json"]
EVALUATE = [*DIAGNOSE, "--no-diagnosis"]

COCO_AP = """
import contextlib, json, sys
{imports}
with contextlib.redirect_stdout(sys.stderr):
    truth = COCO(sys.argv[1])
    evaluator = COCOeval(truth, truth.loadRes(sys.argv[2]), "segm")
    evaluator.evaluate(), evaluator.accumulate(), evaluator.summarize()
print(json.dumps({{"metrics": {{"AP": 100 * float(evaluator.stats[0])}}}}))
"""
PYCOCOTOOLS = COCO_AP.format(
    imports="from pycocotools.coco import COCO; from pycocotools.cocoeval import COCOeval"
)
HOTCOCO = COCO_AP.format(imports="from hotcoco import COCO, COCOeval")

DENSE_MIOU = """
import json, sys
import numpy as np
from pycocotools import mask as coco
truth, completions = (json.load(open(path)) for path in sys.argv[1:])
sizes = {image["id"]: (image["height"], image["width"]) for image in truth["images"]}
full, occluded = [], []
for each, completion in zip(truth["annotations"], completions):
    size = sizes[each["image_id"]]
    codes = [coco.merge(coco.frPyObjects(each[key], *size)) for key in ("a_segm", "i_segm")]
    a, v, q = (coco.decode(code).view(bool) for code in (*codes, completion["segmentation"]))
    if a.any() and v.any():
        full.append(np.count_nonzero(q & a) / np.count_nonzero(q | a))
        a, q = a & ~v, q & ~v
        if a.any():
            occluded.append(np.count_nonzero(q & a) / np.count_nonzero(q | a))
print(json.dumps({"metrics": {"mIoU_full": 100 * np.mean(full), "mIoU_occ": 100 * np.mean(occluded)}}))
"""

# In a process of its own: on Linux a child's peak memory starts from its parent's.
WRITE_COMPLETIONS = """
import sys
from pathlib import Path
import msgspec
from pycocotools import mask as coco
truth, folder = msgspec.json.decode(Path(sys.argv[1]).read_bytes()), Path(sys.argv[2])
sizes = {image["id"]: (image["height"], image["width"]) for image in truth["images"]}
objects, completions = truth["annotations"][:90_000], []
for each in objects:
    code = coco.frPyObjects([[x + 2 for x in each["a_segm"][0]]], *sizes[each["image_id"]])[0]
    code["counts"] = code["counts"].decode()
    completions.append({"annotation_id": each["id"], "segmentation": code})
for name, count in (("all", len(objects)), ("tenth", len(objects) // 10)):
    used = {each["image_id"] for each in objects[:count]}
    part = {"annotations": objects[:count], "images": [i for i in truth["images"] if i["id"] in used]}
    (folder / f"{name}-truth.json").write_bytes(msgspec.json.encode(truth | part))
    (folder / f"{name}.json").write_bytes(msgspec.json.encode(completions[:count]))
"""


class Run(NamedTuple):
    seconds: float  # elapsed
    cpu_seconds: float
    gigabytes: float
    metrics: dict[str, float]


def timed(label: str, *arguments: str | Path, repeats: int = 3) -> Run:
    run = min(_run_once(label, arguments) for _ in range(repeats))
    print(f"{label:<48}{run.seconds:7.2f} s {run.cpu_seconds:7.2f} CPU s {run.gigabytes:6.2f} GB", flush=True)
    return run


def _run_once(label: str, arguments: tuple[str | Path, ...]) -> Run:
    with tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, stderr=errors)
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            errors.seek(0)
            sys.exit(f"{label} failed:\n{errors.read().decode()}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    metrics = json.loads(output.splitlines()[-1])["metrics"]
    return Run(seconds, usage.ru_utime + usage.ru_stime, peak / 1e9, metrics)


def diagnosis_targets(plain: Run, diagnosed: Run) -> dict[str, bool]:
    cost = diagnosed.seconds / plain.seconds
    return {
        f"the diagnosis takes the time to {cost:.2f} times (at most 2)": cost <= 2,
        f"{diagnosed.gigabytes:.2f} GB with it (under 1)": diagnosed.gigabytes < 1,
    }


def agree(ours: Run, theirs: Run) -> bool:
    return all(abs(ours.metrics[name] - value) < 1e-4 for name, value in theirs.metrics.items())


def detection(folder: Path, scratch: Path) -> dict[str, bool]:
    kins, plain, results = (folder / f"{name}.json" for name in ("gt_kins", "gt_coco", "results"))
    ours = timed("evaluate: AP, AP_occ and breakdowns", *EVALUATE, kins, results)
    diagnosed = timed("evaluate: the same with the diagnosis", *DIAGNOSE, kins, results)
    timed("evaluate: with --intervals instead", *EVALUATE, "--intervals", kins, results, repeats=1)
    alike = timed("evaluate: plain COCO truth", *EVALUATE, plain, results)
    hot = timed("hotcoco: plain COCO truth, AP alone", "-c", HOTCOCO, plain, results)
    slow = timed("pycocotools: the same", "-c", PYCOCOTOOLS, plain, results, repeats=1)
    targets = {"AP equals pycocotools' and hotcoco's": agree(ours, slow) and agree(ours, hot)}
    # KINS truth adds visible masks and AP_occ, for which hotcoco is not asked, so it has a looser limit.
    for run, truth, most in ((alike, "the same files", 1.3), (ours, "KINS truth", 1.6)):
        share = run.seconds / hot.seconds
        targets[f"{share:.2f} times hotcoco's time (at most {most}), on {truth}"] = share <= most
    speed = slow.seconds / ours.seconds
    targets[f"{speed:.1f} times faster than pycocotools (4)"] = speed >= 4
    return targets | {f"detection: {name}": met for name, met in diagnosis_targets(ours, diagnosed).items()}


def completion(folder: Path, scratch: Path) -> dict[str, bool]:
    subprocess.run([sys.executable, "-c", WRITE_COMPLETIONS, folder / "gt_kins.json", scratch], check=True)
    whole, part = ([scratch / f"{name}-truth.json", scratch / f"{name}.json"] for name in ("all", "tenth"))
    ours = timed("evaluate: completions", *EVALUATE, *whole)
    diagnosed = timed("evaluate: the same with the diagnosis", *DIAGNOSE, *whole)
    tenth = timed("evaluate: a tenth of them", *EVALUATE, *part)
    dense = timed("pycocotools and NumPy: that tenth", "-c", DENSE_MIOU, *part, repeats=1)
    # Decoding costs the same for each mask, and all of them would take minutes.
    speed = 10 * dense.seconds / ours.seconds
    return {
        **{f"completion: {name}": met for name, met in diagnosis_targets(ours, diagnosed).items()},
        "mIoU equals the dense result": agree(tenth, dense),
        f"{speed:.1f} times faster than dense (10)": speed >= 10,
        f"ten times the input takes {ours.seconds / tenth.seconds:.1f} times as long (at most 12)": (
            ours.seconds <= 12 * tenth.seconds
        ),
    }


def small(folder: Path, scratch: Path) -> dict[str, bool]:
    files = HERE.parent / "tests/reference/scoring"
    run = timed("evaluate: 60 images", *DIAGNOSE, files / "truth.json", files / "detections.json")
    return {f"a small file takes {run.seconds:.2f} s (under 1)": run.seconds < 1}


def main() -> int:
    parts = {part.__name__: part for part in (small, detection, completion)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--only", choices=list(parts))
    args = parser.parse_args()
    if sys.platform == "linux":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    targets: dict[str, bool] = {}
    with tempfile.TemporaryDirectory() as scratch:
        if args.folder is None and args.only != "small":
            subprocess.run([sys.executable, HERE / "scoring_workload.py", scratch], check=True)
        for name in [args.only] if args.only else parts:
            targets |= parts[name](args.folder or Path(scratch), Path(scratch))
    for target, met in targets.items():
        print("met   " if met else "MISSED", target)
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
