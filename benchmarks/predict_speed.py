"""Time `amodalbench predict` against commit 60db384 on the same files, and check that its memory stays flat.

python benchmarks/predict_speed.py [--real FOLDER]

FOLDER holds `davis/` and `coco128/`, as for the tests. A time is CPU time on one thread, for one more frame
or photo, so it leaves out loading. Exits with 1 if a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
from tabulate import tabulate

from amodalbench.predict.video import write_video

DOG = "--box", "292", "171", "568", "348"  # in the first frame of DAVIS's libby
MOST_GROWTH = 1.1  # of peak memory, for a video four times as long

MEASURED = """
import json, resource, sys, time
from amodalbench.cli.main import main
seconds = []
for words in json.loads(sys.argv[1]):
    started = time.process_time()
    assert main(["predict", *words]) == 0
    seconds.append(time.process_time() - started)
print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss]))
"""


def draw_video(folder: Path, frames: int, zoom: float = 1) -> None:
    """Draw four pairs of overlapping ellipses that drift over a textured ground, with their masks."""
    size = round(1920 * zoom), round(1080 * zoom)
    ground = cv2.resize(np.random.default_rng(0).integers(0, 255, (135, 240, 3), np.uint8), size)
    for name in ("frames", "masks"):
        (folder / name).mkdir(parents=True)
    for step in range(frames):
        rgb, numbers = ground.copy(), np.zeros(size[::-1], np.uint8)
        for at in range(8):
            centre = zoom * (200 + at // 2 * 400 + at % 2 * 120 + step % 50), zoom * (200 + at // 2 * 200)
            for canvas, value in ((rgb, (30 * at, 200, 90)), (numbers, at + 1)):
                cv2.ellipse(canvas, (centre, (220 * zoom, 160 * zoom), 20 * at), value, -1)
        cv2.imwrite(str(folder / f"frames/frame_{step:06d}.jpg"), rgb)
        cv2.imwrite(str(folder / f"masks/frame_{step:06d}.png"), numbers)


def earlier_release(folder: Path) -> Path:
    """Lay it out so that Python, started there, imports it."""
    folder.mkdir()
    command = ["git", "archive", "60db384", "amodalbench", "configs", "methods", "results"]
    archive = subprocess.check_output(command, cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    (folder / "methods").rename(folder / "amodalbench_methods")
    for name in ("configs", "results"):
        (folder / name).rename(folder / "amodalbench" / name)
    return folder


def measured(where: Path, calls: list[list[object]]) -> tuple[list[float], int]:
    """Return each call's seconds, and the peak memory of the process that made them all."""
    environment = os.environ | {"AMODALBENCH_WORK": str(where / "work"), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", MEASURED, json.dumps(calls, default=str)]
    printed = subprocess.check_output(command, cwd=where, env=environment | {"AMODALBENCH_DEVICE": "cpu"})
    return json.loads(printed.splitlines()[-1])


def linked(folder: Path, images: list[Path]) -> Path:
    folder.mkdir()
    for path in images:
        (folder / path.name).symlink_to(path.absolute())
    return folder


def time_ratios(folder: Path, real: Path) -> list[tuple[str, float, float, float, float]]:
    draw_video(folder / "drawn", 21)
    drawn = sorted((folder / "drawn/frames").iterdir())
    frames = sorted((real / "davis/JPEGImages/480p/libby").iterdir())[:13]
    photos = sorted((real / "coco128").rglob("*.jpg"))[:7]
    # With given masks most time goes into PNG files, for which 60db384 had a faster encoder of its own.
    cases = {
        "a 480p frame, one box": (0.5, frames, ["silhouette", *DOG]),
        "a photo, no prompts": (1.0, photos, ["silhouette", "--stills"]),
        "a 1080p frame, 8 given masks": (2.0, drawn, ["convex", "--masks", folder / "drawn/masks"]),
    }
    calls: list[list[object]] = []
    for at, (_, images, (model, *options)) in enumerate(cases.values()):
        one, every = linked(folder / f"one-{at}", images[:1]), linked(folder / f"all-{at}", images)
        calls += [[model, each, *options] for each in (one, one, every)]  # the first call imports
    before, now = (measured(where, calls)[0] for where in (earlier_release(folder / "earlier"), folder))
    rows = []
    for at, (name, (target, images, _)) in enumerate(cases.items()):
        old, new = ((each[3 * at + 2] - each[3 * at + 1]) / (len(images) - 1) for each in (before, now))
        rows.append((name, old, new, new / old, target))
    return rows


def memory_growth(folder: Path) -> float:
    draw_video(folder / "long", 600, zoom=0.25)
    write_video(video := folder / "long.mp4", sorted((folder / "long/frames").iterdir()), Fraction(25))
    call = ["silhouette", video, "--masks", folder / "long/masks", "--export", "cvat", "--frames"]
    # The short one fills the window of Silhouette's memory too.
    short, long = (measured(folder, [[*call, span]])[1] for span in (":150", ":600"))
    return long / short


def main(real: Path) -> int:
    with tempfile.TemporaryDirectory() as name:
        rows, growth = time_ratios(Path(name), real), memory_growth(Path(name))
    print(tabulate(rows, ("", "seconds before", "seconds now", "ratio", "at most"), floatfmt=".2f"))
    print(f"A video four times as long takes {growth:.2f} times the memory (at most {MOST_GROWTH}).")
    return int(growth > MOST_GROWTH or any(ratio > target for *_, ratio, target in rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--real", type=Path, default=Path(__file__).parents[2] / "shared/real", metavar="FOLDER"
    )
    sys.exit(main(parser.parse_args().real))
