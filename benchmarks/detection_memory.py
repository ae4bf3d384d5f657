"""Show that prediction's memory grows with neither the test set nor the detections in a large frame.

python benchmarks/detection_memory.py [--images 7500]

Exits with 1 if a target is missed. An untrained `smoke` detector that keeps every candidate does the work.
"""

import argparse
import resource
import sys
import tempfile
from pathlib import Path

import msgspec
import numpy as np
import torch
from PIL import Image

from amodalbench.data.schema import Dataset, Frame
from amodalbench.engine import processes
from amodalbench.engine.infer import write_predictions
from amodalbench.runs.resolve import tier_config
from amodalbench.tasks.detection.detector import Detector
from amodalbench.tasks.detection.model import DetectionModel
from amodalbench.tasks.detection.samples import TestImages
from amodalbench_methods.aisformer import AISFormer

WARM_UP = 200
MAX_GROWTH = 1.02  # of the peak, from the warm-up to the whole set
MAX_SHARE_OF_DENSE = 0.25  # of a large frame's masks as bytes; decoding the frame itself takes about 0.1
LARGE, DETECTIONS = (1440, 1920), 100  # a D2SA frame


def peak_after(folder: Path, images: int, size: tuple[int, int], detections: int) -> tuple[float, int]:
    """Predict this many frames, and return the process's peak in MB and the number of results."""
    noise = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    Image.fromarray(noise).save(folder / "frame.jpg")
    frames = [Frame(number, "frame.jpg", *size) for number in range(images)]
    changes = {"max_detections": detections, "test_proposals": (2 * detections, 2 * detections)}
    settings = msgspec.convert(tier_config("smoke")["detection"]["detector"] | changes, Detector)
    torch.manual_seed(0)
    head = AISFormer(settings.channels, settings.roi_size, dim=8, hidden=8)
    items = TestImages(Dataset("noise", "none", folder, {}, frames, []), settings)
    write_predictions(DetectionModel(head, settings, [1, 2, 3]), items, folder / "predictions.json")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    with (folder / "predictions.json").open("rb") as lines:
        return peak, sum(line.count(b'"score"') for line in lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=7500)
    images = parser.parse_args().images
    processes.start()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        early, _ = peak_after(folder, WARM_UP, (64, 64), 10)
        late, written = peak_after(folder, images, (64, 64), 10)
        # The head's own memory for this many regions is no part of what the frame's size costs.
        small, _ = peak_after(folder, 2, (96, 128), DETECTIONS)
        large, in_large = peak_after(folder, 1, LARGE, DETECTIONS)
    dense = 2 * in_large * LARGE[0] * LARGE[1] / 2**20
    print(f"peak after {WARM_UP} images: {early:.0f} MB")
    print(f"peak after {images} more, with {written} detections: {late:.0f} MB ({late / early:.3f} times)")
    print(f"{in_large} detections in a large frame add {large - small:.0f} MB; dense masks: {dense:.0f} MB")
    flat = written > 0 and late / early <= MAX_GROWTH
    return 0 if flat and large - small < MAX_SHARE_OF_DENSE * dense else 1


if __name__ == "__main__":
    sys.exit(main())
