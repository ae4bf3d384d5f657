"""Start-up time and a loader worker's memory on MOVi-sized data, against the first release (bbd2923).

Usage, on Linux and in a git checkout: python benchmarks/movi_loading.py [VIDEOS]

Every video's folder links to one of 24 frames and 15 objects. Each release runs `amodalbench run eoras
movi-b` in a process of its own, once to fill its caches and once to be measured, up to its first sample.
"""

import copy
import json
import os
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).parents[1]
FRAMES, OBJECTS, SIDE = 24, 15, 256
CLIPS_CUT = 40  # whole samples, images included, after an epoch that only gathers each sample's labels
MOST_WORKER_MB, LEAST_SPEED_UP = 50, 5


def write_sets(data: Path, videos: int) -> None:
    (video := data / "video").mkdir(parents=True)
    rng, (rows, columns) = np.random.default_rng(0), np.mgrid[:SIDE, :SIDE]
    for t in range(FRAMES):
        ids = np.zeros((SIDE, SIDE), np.uint8)
        for k in range(OBJECTS):
            x, y, radius = *rng.uniform(30, SIDE - 30, 2), rng.uniform(12, 35)
            mask = (columns - x) ** 2 + (rows - y) ** 2 < radius**2
            ids[mask] = k + 1
            Image.fromarray(mask * np.uint8(k + 1)).save(video / f"segmentation_{k}_{t:05d}.png")
            (video / f"segmentation_bev_{k}_{t:05d}.png").touch()
        Image.fromarray(ids).save(video / f"segmentation_full_{t:05d}.png")
        Image.fromarray(ids * 16).convert("RGB").save(video / f"rgba_full_{t:05d}.png")
    (video / "metadata.json").write_text(json.dumps({"metadata": {"num_frames": FRAMES}}))
    for split, count in (("train", videos), ("test", 20)):
        (folder := data / "movib_bev" / split).mkdir(parents=True)
        for number in range(count):
            (folder / str(number)).symlink_to(video)
        np.save(folder / "instance_list.npy", [f"{n}-{k}" for n in range(count) for k in range(OBJECTS)])


def first_release(folder: Path) -> Path:
    command = ["git", "archive", "bbd2923", "amodalbench", "configs", "methods", "results"]
    folder.mkdir()
    subprocess.run(["tar", "-x"], input=subprocess.check_output(command, cwd=ROOT), cwd=folder, check=True)
    (folder / "methods").rename(folder / "amodalbench_methods")
    for name in ("configs", "results"):
        (folder / name).rename(folder / "amodalbench" / name)
    return folder


def private_mb() -> float:
    lines = Path("/proc/self/smaps").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Private_Dirty")) / 1000


class Epoch:
    """A loader's one item: what its worker holds alone after going through the samples."""

    def __init__(self, samples) -> None:
        self.samples = samples

    def __getitem__(self, _: int) -> dict[str, float]:
        samples, rng, cut = self.samples, np.random.default_rng(0), self.samples.network.training_pair
        samples.network.training_pair = lambda *_: ({}, {})
        for index in range(len(samples)):
            samples.draw(index, rng)
        labels = private_mb()
        samples.network.training_pair = cut
        for index in rng.permutation(len(samples))[:CLIPS_CUT]:
            samples.draw(index, rng)
        return {"labels": labels, "all": private_mb()}


def fill_quickly(release: str) -> None:
    """The videos are all one, so it is parsed once; and its copies must not count as leaks."""
    movi = import_module("amodalbench.data.movi" if release == "first" else "amodalbench.data.formats.movi")
    read, first = movi.read_video, []

    def read_video(folder: Path, objects: dict):
        first[:] = first or [read(folder, objects)]
        result = copy.copy(first[0])
        frames, instances = result if isinstance(result, tuple) else (result.frames, result.instances)
        frames, instances = list(map(copy.copy, frames)), list(map(copy.copy, instances))
        for frame in frames:
            frame.id, frame.video_id = f"{folder.name}/{frame.index}", folder.name
            frame.path = f"{folder.name}/{Path(frame.path).name}"
        return (
            (frames, instances)
            if isinstance(result, tuple)
            else type(result)(frames=frames, instances=instances)
        )

    movi.read_video = read_video
    if digests := sys.modules.get("amodalbench.data.digests"):
        digests._pixel_digest = digests.file_digest = str


def one_run(release: str, fill: bool) -> None:
    from amodalbench.cli.main import main
    from amodalbench.engine.runner import loader

    for name in ("amodalbench.cli.run", "amodalbench_methods.eoras"):
        import_module(name)

    def fit(model, samples, *_, **__):
        samples.draw(0, np.random.default_rng(0))
        found = {"seconds": time.process_time() - start}
        if not fill:
            found |= next(iter(loader(Epoch(samples), range(1), 1)))["batch"]
        print(json.dumps(found), file=sys.__stdout__, flush=True)
        os._exit(0)

    import_module(f"amodalbench.{'experiments' if release == 'first' else 'runs'}.training").fit = fit
    if fill:
        fill_quickly(release)
    start = time.process_time()
    sets = ["--set", f"crop.frames={FRAMES}", "--set", "crop.augment=false"]
    sys.exit(main(["run", "eoras", "movi-b", "--tier", "smoke", *sets]))


def main(videos: int) -> int:
    found = {}
    with tempfile.TemporaryDirectory() as name:
        write_sets(Path(name, "data"), videos)
        for release, code in (("first", first_release(Path(name, "first"))), ("now", ROOT)):
            folders = {"AMODALBENCH_DATA": f"{name}/data", "AMODALBENCH_WORK": f"{name}/work-{release}"}
            one_core = {"OMP_NUM_THREADS": "1", "LOKY_MAX_CPU_COUNT": "1", "AMODALBENCH_DEVICE": "cpu"}
            environment = os.environ | folders | one_core | {"PYTHONPATH": str(code)}
            for stage in ("fill", "measure"):
                out = subprocess.check_output([sys.executable, __file__, release, stage], env=environment)
            found[release] = figures = json.loads(out.splitlines()[-1])
            print(
                f"{release}: {figures['seconds']:.1f} CPU-seconds from imports to the first sample; a worker "
                f"adds {figures['labels']:.0f} MB in an epoch, {figures['all']:.0f} MB with images"
            )
    ratio = found["first"]["seconds"] / found["now"]["seconds"]
    print(f"{videos:,} videos start {ratio:.1f} times sooner")
    return int(ratio < LEAST_SPEED_UP or found["now"]["all"] >= MOST_WORKER_MB)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        one_run(sys.argv[1], sys.argv[2] == "fill")
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 1000))
