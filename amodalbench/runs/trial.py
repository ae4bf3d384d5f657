"""Time a few steps of a training, to tell how long it will take and whether it fits. Nothing is kept."""

import gc
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from amodalbench.data.schema import Dataset
from amodalbench.data.subset import some_scenes
from amodalbench.engine import devices
from amodalbench.engine.batches import Samples
from amodalbench.engine.curve import read_curve
from amodalbench.engine.fit import fit
from amodalbench.engine.optimizer import total_steps
from amodalbench.engine.state import freeze
from amodalbench.plugins import ShapePrior
from amodalbench.settings import Schedule
from amodalbench.tasks.adapter import Adapter


class Trial(Struct):
    steps: int  # of the whole training
    step_seconds: float
    data_share: float  # of that, spent waiting for a batch
    peak_bytes: int  # see `devices.peak_memory`
    hours: float


def untrained_model(adapter: Adapter, dataset: Dataset) -> tuple[Any, Samples, Schedule]:
    """What a training would train, with random weights throughout, which cost the same."""
    model = adapter.build(dataset.category_ids)
    samples, schedule = adapter.samples(model, some_scenes(dataset, adapter.settings.train.scenes))
    freeze(model)
    if isinstance(prior := getattr(adapter.plugin(model), "prior", None), ShapePrior):
        prior.freeze()
    return model, samples, schedule


def time_steps(model: Any, samples: Samples, schedule: Schedule, steps: int, warm_up: int = 2) -> Trial:
    """The first `warm_up` steps are not timed: they start the workers and fill the device's caches."""
    # At the real rate, weights that should have been pretrained could diverge.
    short = replace(schedule, steps=warm_up + steps, epochs=None, lr=0, log_every=1, log_to=())
    gc.collect()  # an earlier Runner is a cycle that holds its model
    devices.forget_peak_memory()
    with tempfile.TemporaryDirectory() as folder:
        fit(model, samples, short, Path(folder), seed=0, title="timing")
        curve = read_curve(Path(folder) / "weights")
    assert curve
    step, data = (fmean(it for _, it in each[-steps:]) for each in (curve.step_seconds, curve.data_seconds))
    whole = total_steps(schedule, len(samples))
    return Trial(whole, step, data / step, devices.peak_memory(), whole * step / 3600)
