"""Which trainings may share the features that a method's `encode_frame` gives."""

from hashlib import sha256
from typing import Any

import msgspec
import torch

from amodalbench.engine import devices
from amodalbench.engine.state import frozen_parts
from amodalbench.files import key_of
from amodalbench.runs.steps import Training
from amodalbench.tasks.completion.caches import DiskCache


def keep_features(step: Training, model: Any) -> None:
    """For resuming, and for other seeds, schedules and datasets. The frozen parts must be loaded."""
    if not (cache := getattr(model, "training_features", None)):
        return
    weights = sha256()
    for part in frozen_parts(model).values():
        for tensor in part.state_dict().values():
            weights.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    settings = msgspec.to_builtins(step.adapter.settings)
    given = [settings[name] for name in ("crop", "backbone") if step.adapter.asks_for(name)]
    machine = (devices.device().type, torch.__version__)
    key = key_of(step.method, settings["model"], given, weights.hexdigest(), machine)
    cache.disk = DiskCache(f"{step.adapter.name}-{key}")
