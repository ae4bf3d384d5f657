"""What the weights behind a run were trained on."""

from pathlib import Path
from typing import Any

from amodalbench.nn.pretrained import local_file
from amodalbench.runs.splits import Split
from amodalbench.runs.steps import GivenFile, Keyed, Prediction, Training
from amodalbench.runs.weights import read_header


def split_of(step: Training) -> Split:
    """Whose images it trains on, whatever made the labels."""
    split: Any = getattr(step.data, "images", step.data)
    return split


def trained_on(product: Keyed) -> str:
    """In words: all that the weights behind it have seen, earliest first."""
    parts = []
    for step in product.steps():
        if pretrained := step.adapter.pretrained:
            parts.append(pretrained.trained_on)
        if isinstance(step, Training):
            parts += [f"the weights {Path(step.adapter.start).name}"] if step.adapter.start else []
            parts += seen_by(start).split(" + ") if (start := step.adapter.settings.train.start) else []
            parts.append(split_of(step).name.removesuffix(":train"))
        elif isinstance(step, Prediction) and isinstance(step.weights, GivenFile):
            header = read_header(step.weights.path)
            parts += ((header and header.trained_on) or "not stated").split(" + ")
    return " + ".join(dict.fromkeys(parts))


def seen_by(start: str) -> str:
    """What those weights were trained on. A record may outlive the file."""
    header = read_header(path) if (path := local_file(start)) else None
    return (header and header.trained_on) or f"the weights {Path(start).name}"
