"""Make the shipped weights again: `python -m amodalbench_methods.silhouette.remake`. It downloads nothing."""

import argparse
import shutil
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save

from amodalbench.engine.fit import fit
from amodalbench.files import key_of, work_dir, write_atomic
from amodalbench.runs.code import code_digest
from amodalbench.runs.resolve import resolve

from .drawn import draw_shapes
from .network import Silhouette

SEED, SCENES, STEPS = 0, 16_000, 7_000
SETTINGS = {
    "model.weights": "scratch",
    "train": {
        "batch_size": 32,
        "lr": 4e-3,
        "weight_decay": 0.05,
        "warmup_steps": 200,
        "decay_norm_layers": False,
    },
}


def remake(out: Path, scenes: int = SCENES, steps: int = STEPS) -> None:
    """Train from nothing on drawn shapes. Called again after an interruption, it resumes."""
    settings = {**SETTINGS, "train.steps": steps}
    adapter = resolve(Silhouette, "completion", "mini", "", settings)
    dataset = draw_shapes("train", scenes)
    torch.manual_seed(SEED)
    model: Any = adapter.build(dataset.category_ids)
    folder = work_dir() / "silhouette" / key_of(settings, scenes, code_digest(Silhouette))
    stats = fit(model, *adapter.samples(model, dataset), folder, SEED, "train silhouette on drawn shapes")
    state = adapter.plugin(model).state_dict()
    halved = {
        key: (it.half() if it.is_floating_point() else it).cpu().contiguous() for key, it in state.items()
    }
    write_atomic(out, save(halved))
    shutil.rmtree(folder)
    print(f"Wrote {out} after {stats.steps} steps and {stats.cpu_seconds / 60:.0f} CPU-minutes.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the .safetensors file to write")
    parser.add_argument("--scenes", type=int, default=SCENES)
    parser.add_argument("--steps", type=int, default=STEPS)
    remake(**vars(parser.parse_args()))
