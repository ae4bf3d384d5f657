"""`amodalbench predict` on 1080p video, against the first release (commit bbd2923) on the same files.

python benchmarks/predict_speed.py [--frames 20]

Times are CPU time from the files to the finished folder, without imports. Exits 1 if a target is missed.
"""

import argparse
import io
import json
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import cv2
import numpy as np
import torch
from tabulate import tabulate

from amodalbench.cli import main as cli
from amodalbench.data.pixels import read_image
from amodalbench.runs.resolve import resolve
from amodalbench_methods.eoras import EoRaS

OBJECTS = 8
LEAST_SPEED_UP = 3
MOST_SLOW_DOWN = 2  # of one more object, in a frame of four times the pixels

TIMED = """
import json, sys, time
import amodalbench.cli.predict, amodalbench_methods.convex, amodalbench_methods.eoras
from amodalbench.cli.main import main
seconds = []
for words in json.loads(sys.argv[1]):
    started = time.process_time()
    assert main(words) == 0
    seconds.append(time.process_time() - started)
print(json.dumps(seconds))
"""


def write_video(folder: Path, frames: int) -> None:
    """Pairs of overlapping ellipses, about 200 pixels across, drift over a textured ground."""
    rng = np.random.default_rng(0)
    ground = cv2.resize(rng.integers(0, 255, (135, 240, 3), np.uint8), (1920, 1080))
    for name in ("frames", "masks"):
        (folder / name).mkdir()
    for step in range(frames):
        rgb, numbers = ground.copy(), np.zeros((1080, 1920), np.uint8)
        for at in range(OBJECTS):
            centre = 200 + at // 2 * 400 + at % 2 * 120 + 2 * step, 200 + at // 2 * 200 + at % 2 * step
            for canvas, value in ((rgb, (30 * at, 200, 90)), (numbers, at + 1)):
                cv2.ellipse(canvas, centre, (110, 80), 20 * at, 0, 360, value, -1)
        cv2.imwrite(str(folder / f"frames/{step}.jpg"), rgb)
        cv2.imwrite(str(folder / f"masks/{step}.png"), numbers)


def first_release(folder: Path) -> Path:
    """Laid out so that Python, started there, imports it."""
    folder.mkdir()
    command = ["git", "archive", "bbd2923", "amodalbench", "configs", "methods", "results"]
    archive = subprocess.check_output(command, cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    (folder / "methods").rename(folder / "amodalbench_methods")
    for name in ("configs", "results"):
        (folder / name).rename(folder / "amodalbench" / name)
    return folder


def timed(folder: Path, release: str, models: dict[str, list[str]]) -> list[float]:
    given = [str(folder / "frames"), "--masks", str(folder / "masks"), "--out"]
    calls = [
        ["predict", name, *given, str(folder / f"{release}-{name}"), *more] for name, more in models.items()
    ]
    where = first_release(folder / "first") if release == "first" else folder
    printed = subprocess.check_output([sys.executable, "-c", TIMED, json.dumps(calls)], cwd=where)
    return json.loads(printed.splitlines()[-1])


def differing_share(first: Path, second: Path) -> float:
    """Of the masks' pixels, in a sample of the files."""
    names = sorted(path.relative_to(first) for path in first.glob("masks/*/*"))[::7]
    pairs = ([read_image(each / name)[..., 0] > 0 for each in (first, second)] for name in names)
    differing, either = np.sum([[(a ^ b).sum(), (a | b).sum()] for a, b in pairs], axis=0)
    return differing / either


def seconds_for_an_object(folder: Path, height: int, width: int) -> float:
    """A picture with 64 objects, less the same with one: reading and writing a picture follow its size."""
    numbers, seconds = np.zeros((height, width), np.uint8), []
    cv2.imwrite(str(photo := folder / "photo.jpg"), numbers)
    for count in (1, 64):
        for at in range(count):
            cv2.circle(numbers, (110 + at % 11 * 170, 110 + at // 11 * 170), 100, at + 1, -1)
        cv2.imwrite(str(masks := folder / "masks.png"), numbers)
        tries = []
        for again in range(3):
            out, started = folder / f"{height}-{count}-{again}", time.process_time()
            with redirect_stdout(io.StringIO()):
                assert (
                    cli.main(["predict", "convex", str(photo), "--masks", str(masks), "--out", str(out)]) == 0
                )
            tries.append(time.process_time() - started)
        seconds.append(min(tries))
    return (seconds[1] - seconds[0]) / 63


def main(frames: int) -> int:
    with tempfile.TemporaryDirectory() as name:
        write_video(folder := Path(name), frames)
        torch.manual_seed(0)
        network = resolve(EoRaS, "completion", "mini", "orbit-simple", {}).build_method(1)
        torch.save(network.state_dict(), folder / "eoras.pt")
        models = {"convex": [], "eoras": ["--weights", str(folder / "eoras.pt")]}
        before, now = (timed(folder, release, models) for release in ("first", "this"))
        shares = [differing_share(folder / f"first-{name}", folder / f"this-{name}") for name in models]
        small, large = (seconds_for_an_object(folder, 1080 * zoom, 1920 * zoom) for zoom in (1, 2))
    rows = [
        (name, frames / old, frames / new, old / new, 100 * share)
        for name, old, new, share in zip(models, before, now, shares, strict=True)
    ]
    header = (
        "method",
        "frames/s before",
        "frames/s now",
        f"speed-up (at least {LEAST_SPEED_UP})",
        "% differing",
    )
    print(f"{OBJECTS} objects in {frames} frames\n{tabulate(rows, header, floatfmt='.2f')}")
    print(f"one more object: {1000 * small:.1f} ms at 1080p, {1000 * large:.1f} ms at 2160p")
    return int(
        large > MOST_SLOW_DOWN * small or any(row[3] < LEAST_SPEED_UP or not row[4] < 0.1 for row in rows)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=20)
    sys.exit(main(parser.parse_args().frames))
