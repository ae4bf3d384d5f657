"""Silhouette's CPU time: against EoRaS at the paper's size, with and without its memory, and in a crowd.

python benchmarks/silhouette_speed.py

Exits with 1 if a target is missed. EoRaS has untrained weights, which take as long as trained ones.
"""

import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch

import amodalbench
from amodalbench.data.schema import Dataset, Frame, Instance
from amodalbench.masks import rle
from amodalbench.plugins.registry import get_method
from amodalbench.runs.resolve import resolve
from amodalbench.runs.weights import load_model
from amodalbench_methods.silhouette.drawn import draw_shapes

OBJECTS, HEIGHT, WIDTH = 3, 480, 640
LEAST_SPEED_UP, MOST_MEMORY_COST, MOST_CROWD_COST = 20, 3, 1.5


def make_video(folder: Path, length: int) -> Dataset:
    """Enlarge one drawn scene, and slide it over noise."""
    drawn = draw_shapes("val", 20)
    objects = next(drawn.by_frame[at] for at in range(20) if len(drawn.by_frame[at]) == OBJECTS)
    rng, frames, instances = np.random.default_rng(0), [], []
    for index in range(length):
        cv2.imwrite(str(folder / f"{index}.jpg"), rng.integers(256, size=(HEIGHT, WIDTH, 3), dtype=np.uint8))
        frames.append(Frame(index, f"{index}.jpg", HEIGHT, WIDTH, video_id=0, index=index))
        for track, each in enumerate(objects):
            assert each.visible
            mask = cv2.resize(rle.decode(each.visible).view(np.uint8), (WIDTH, HEIGHT))
            visible = rle.encode(np.roll(mask, index, axis=1))
            instances.append(Instance(index, 0, None, visible, id=len(instances), track_id=track))
    return Dataset("video", "amodalbench", folder, {0: "thing"}, frames, instances)


@torch.no_grad()
def seconds(name: str, video: Dataset, repeats: int = 2, **options: bool) -> float:
    """Return the time for each object in each frame, in the fastest of the passes."""
    adapter = resolve(get_method(name), "completion", "paper", "", {"model": options})
    model = adapter.build(video.category_ids) if adapter.trained else load_model(adapter, None, video)[0]
    model.eval()
    times = []
    for _ in range(repeats):
        tested, items = adapter.test(model, video, video.labels)
        started = time.process_time()
        count = sum(len(tested.start(items[index])()) for index in range(len(items)))
        times.append((time.process_time() - started) / count)
    return min(times)


def seconds_in_a_crowd(count: int) -> float:
    """Return the time that `complete` takes for each of this many overlapping discs."""
    columns = round(count**0.5)
    owners = np.zeros((560, 560), np.uint16)  # The frame has one size, since each mask is given in full.
    for number in range(count):
        cv2.circle(owners, (12 * (number % columns + 1), 12 * (number // columns + 1)), 8, number + 1, -1)
    masks = owners == np.arange(1, count + 1, dtype=np.uint16)[:, None, None]
    model = amodalbench.load("silhouette")
    model.complete(masks[:2])
    started = time.process_time()
    model.complete(masks)
    return (time.process_time() - started) / count


def report(what: str, first: float, second: float, least: float = 0, most: float = np.inf) -> bool:
    met = least <= first / second <= most
    target = f"at least {least}" if least else f"at most {most}"
    print(
        f"{'ok    ' if met else 'MISSED'} {what}: {1000 * first:.1f} against {1000 * second:.1f} ms, "
        f"{first / second:.1f}× ({target})"
    )
    return met


def main() -> int:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder:
        eoras = seconds("eoras", make_video(Path(folder), 4))
        video = make_video(Path(folder), 100)
        remembering, forgetting = (seconds("silhouette", video, memory=on) for on in (True, False))
    met = [
        report("EoRaS against Silhouette", eoras, remembering, least=LEAST_SPEED_UP),
        report("with the memory against without", remembering, forgetting, most=MOST_MEMORY_COST),
        report("2,000 objects against 50", *map(seconds_in_a_crowd, (2000, 50)), most=MOST_CROWD_COST),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
