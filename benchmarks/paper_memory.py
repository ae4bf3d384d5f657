"""The activations that each `paper` row keeps for the backward pass, in fp32, in one pass.

python benchmarks/paper_memory.py [--only TEXT]

Exits with 1 if a row keeps 16 GiB or more. It needs no GPU: a small forward pass runs on the CPU and is
scaled. That is one clip of up to three frames, or one image with a sixteenth of the pixels and of the
regions. Padding and whatever does not grow are scaled too, so the figure errs high.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace
from paper_rows import Case, cases, memory_cost, stand_in
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef

from amodalbench.engine import processes
from amodalbench.engine.schedule import passes_per_step
from amodalbench.runs.dry_run import untrained_model

LIMIT_GIB = 16
SIDE = 4  # a detector's images shrink by this
FRAMES = 3


def saved_bytes(model: nn.Module, batch: object) -> int:
    """Each storage counts once, and the model's own tensors not at all."""
    own = {StorageWeakRef(each.untyped_storage()) for each in model.state_dict().values()}
    sizes: dict[StorageWeakRef, int] = {}

    def count(tensor: torch.Tensor) -> None:  # keeps nothing, since no backward pass follows
        storage = tensor.untyped_storage()
        sizes[StorageWeakRef(storage)] = storage.nbytes()

    with torch.autograd.graph.saved_tensors_hooks(count, lambda _: None):
        model.train()(batch)
    return sum(size for storage, size in sizes.items() if storage not in own)


def activations(case: Case, folder: Path) -> tuple[float, int]:
    """GiB, and the samples in a pass."""
    adapter, settings = case.adapter, case.adapter.settings
    dataset = stand_in(case.look, folder, objects=12)
    if adapter.task == "detection":
        whole = settings.detector
        part = replace(
            whole,
            short_sides=(max(whole.short_sides) // SIDE,),
            max_long_side=whole.max_long_side // SIDE,
            rois=whole.rois // SIDE**2,
            mask_rois=whole.mask_rois and -(-whole.mask_rois // SIDE**2),
        )
        small, scale = replace(settings, detector=part), float(SIDE**2)
    else:
        frames = min(settings.crop.frames, case.look.frames)
        small = replace(settings, crop=replace(settings.crop, frames=FRAMES)) if frames > FRAMES else settings
        scale = max(1, frames / FRAMES)
    model, samples, schedule = untrained_model(type(adapter)(adapter.method, small), dataset)
    pass_size = schedule.batch_size // passes_per_step(schedule)
    batch = samples.collate([samples.draw(0, np.random.default_rng(0))])
    return saved_bytes(model, batch) * scale * pass_size / 2**30, pass_size


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="TEXT", help="rows whose TABLE/DATASET/ROW holds this")
    only = parser.parse_args().only
    processes.start()
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for case in (case for case in cases(memory_cost) if any(only in row for row in case.rows)):
            gib, pass_size = activations(case, Path(folder))
            results.append(gib < LIMIT_GIB)
            print(
                f"{'ok    ' if results[-1] else 'MISSED'} {gib:5.1f} GiB at {pass_size:2} a pass: {case}",
                flush=True,
            )
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
