"""PCNet on one 1080p image of 300 objects, against completing each object in a call of its own.

That was the first release's way: every call decoded and hashed all the frame's masks at full size, to find
the order that an earlier call had recovered. It takes minutes, so a few calls are timed and scaled up, and
its ordering is counted as free. Times are CPU time.
"""

import sys
import time
from hashlib import blake2b
from pathlib import Path

import cv2
import numpy as np
import torch

from amodalbench.data.schema import Dataset, Frame, Instance
from amodalbench.masks import rle
from amodalbench.masks.patch import paste
from amodalbench.plugins import Patch
from amodalbench.runs.resolve import resolve
from amodalbench_methods.pcnet import PCNet
from amodalbench_methods.pcnet.ordering import ancestors

OBJECTS, SAMPLED = 300, 3
LEAST_SPEED_UP = 10
MOST_SLOW_DOWN = 1.5  # for the same objects in a frame of four times the pixels


def crowd(height: int, width: int) -> Dataset:
    """Overlapping ellipses in the top left 1920 × 1080 pixels."""
    rng, owners = np.random.default_rng(0), np.zeros((1080, 1920), np.uint16)
    for number in range(OBJECTS):
        centre = np.array([number % 20 * 92 + 80, number // 20 * 66 + 70]) + rng.integers(-15, 16, 2)
        cv2.ellipse(owners, centre.tolist(), rng.integers(35, 65, 2).tolist(), 0, 0, 360, number + 1, -1)
    patches = (Patch.of(owners == number + 1) for number in range(OBJECTS))
    masks = [Patch(each.pixels, each.box, height, width).rle() for each in patches]
    instances = [Instance(0, 1, None, mask, id=number) for number, mask in enumerate(masks)]
    return Dataset("crowd", "coco", Path(), {1: "object"}, [Frame(0, "", height, width)], instances)


def one_call(method: PCNet, dataset: Dataset, number: int, seen, occluders: list[int]) -> rle.Rle:
    masks = [rle.decode(each.visible) for each in dataset.instances]
    sorted(blake2b(np.packbits(mask).tobytes(), digest_size=16).digest() for mask in masks)
    eraser = np.zeros_like(masks[number])
    for other in occluders:
        eraser |= masks[other]
    (probabilities,) = method._probabilities(method._input([seen], [[Patch.of(eraser)]], "complete"))
    amodal = paste(probabilities, seen.window, *eraser.shape, method.amodal_threshold)
    return rle.encode(masks[number] | (amodal & eraser))


def main() -> int:
    torch.manual_seed(0)
    adapter = resolve(PCNet, "completion", "mini", "", {})
    model, seconds = adapter.build([1]).eval(), {}
    for height, width in ((2160, 3840), (1080, 1920)):
        dataset = crowd(height, width)
        started = time.process_time()
        _, items = adapter.test(model, dataset, dataset.labels)
        predictions = model.start(items[0])()
        seconds[height] = time.process_time() - started
    objects = [model.method.seen(track) for track in items[0].scene.at(0)]
    order = model.method.order(objects)
    sample = np.flatnonzero(order.any(axis=1))[:: OBJECTS // SAMPLED // 2][:SAMPLED].tolist()
    started = time.process_time()
    masks = [one_call(model.method, dataset, it, objects[it], ancestors(order, it)) for it in sample]
    by_object = (time.process_time() - started) / len(sample) * OBJECTS
    same = masks == [predictions[number]["segmentation"] for number in sample]
    speed_up, slow_down = by_object / seconds[1080], seconds[2160] / seconds[1080]
    print(f"by scene: {seconds[1080]:.2f} s; by object: {by_object:.0f} s, from {len(sample)} of {OBJECTS}")
    print(f"{speed_up:.0f} times faster (at least {LEAST_SPEED_UP}); the same masks: {same}")
    print(f"the same objects at 2160p take {slow_down:.2f} times as long (at most {MOST_SLOW_DOWN})")
    return int(not same or speed_up < LEAST_SPEED_UP or slow_down > MOST_SLOW_DOWN)


if __name__ == "__main__":
    sys.exit(main())
