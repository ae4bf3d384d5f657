"""Silhouette against EoRaS at the paper's size: CPU time from a video's files to its encoded masks.

python benchmarks/silhouette_speed.py

Exits with 1 if the target is missed. EoRaS has untrained weights, which take as long as trained ones.
"""

import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch

from amodalbench.data.schema import Dataset, Frame, Instance
from amodalbench.masks import rle
from amodalbench.plugins.registry import get_method
from amodalbench.runs.resolve import resolve
from amodalbench.runs.weights import load_model
from amodalbench.scenes.drawn import draw_shapes

FRAMES, OBJECTS, HEIGHT, WIDTH = 4, 3, 480, 640
TARGET = 20


def make_video(folder: Path) -> Dataset:
    """One drawn scene, enlarged, that slides over noise."""
    drawn = draw_shapes("val", 20)
    objects = next(drawn.by_frame[at] for at in range(20) if len(drawn.by_frame[at]) == OBJECTS)
    rng, frames, instances = np.random.default_rng(0), [], []
    for index in range(FRAMES):
        cv2.imwrite(str(folder / f"{index}.jpg"), rng.integers(256, size=(HEIGHT, WIDTH, 3), dtype=np.uint8))
        frames.append(Frame(index, f"{index}.jpg", HEIGHT, WIDTH, video_id=0, index=index))
        for track, each in enumerate(objects):
            assert each.visible
            mask = cv2.resize(rle.decode(each.visible).view(np.uint8), (WIDTH, HEIGHT))
            visible = rle.encode(np.roll(mask, 4 * index, axis=1))
            instances.append(Instance(index, 0, None, visible, id=len(instances), track_id=track))
    return Dataset("video", "amodalbench", folder, {0: "thing"}, frames, instances)


@torch.no_grad()
def seconds(name: str, video: Dataset, repeats: int) -> float:
    """For each object in each frame, in the fastest of the passes."""
    adapter = resolve(get_method(name), "completion", "paper", "", {})
    model = adapter.build(video.category_ids) if adapter.trained else load_model(adapter, None, video)[0]
    model.eval()
    times = []
    for _ in range(repeats):
        tested, items = adapter.test(model, video, video.labels)
        started = time.process_time()
        count = sum(len(tested.predict(items[index])) for index in range(len(items)))
        times.append((time.process_time() - started) / count)
    return min(times)


def main() -> int:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder:
        video = make_video(Path(folder))
        ours, theirs = (seconds(name, video, repeats=2) for name in ("silhouette", "eoras"))
    met = theirs / ours >= TARGET
    print(
        f"{'ok    ' if met else 'MISSED'} an object takes Silhouette {1000 * ours:.1f} ms and EoRaS "
        f"{1000 * theirs:.0f} ms: {theirs / ours:.0f}× as long (target {TARGET})"
    )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
