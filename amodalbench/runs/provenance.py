"""What the weights behind a run were trained on, in words and as digests of the scenes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from amodalbench.nn.pretrained import local_file
from amodalbench.runs import leaks
from amodalbench.runs.splits import Split, split_of
from amodalbench.runs.steps import GivenFile, Keyed, Prediction, Step, Training
from amodalbench.runs.weights import Header, read_header


def trained_on(product: Keyed) -> str:
    """Name all that the weights behind it have seen, earliest first."""
    parts = []
    for step in product.steps():
        if pretrained := step.adapter.pretrained:
            parts.append(pretrained.trained_on)
        stated = [header.trained_on for header in _given_weights(step) if header.trained_on]
        if isinstance(step, Training):
            if step.adapter.start:
                parts.append(f"the weights {Path(step.adapter.start).name}")
            if start := step.adapter.settings.train.start:
                parts += stated or [f"the weights {Path(start).name}"]
            parts.append(split_of(step).name.removesuffix(":train"))
        elif isinstance(step, Prediction) and isinstance(step.weights, GivenFile):
            parts += stated or ["not stated"]
    return " + ".join(dict.fromkeys(name for part in parts for name in part.split(" + ")))


def scenes_seen(step: Training) -> str:
    """Return the digests of its training scenes, and of those behind the weights that it starts from."""
    split = split_of(step)
    # A set that is made here always has its masks, which spares every training decoding all its photos.
    frames, digests = leaks.scene_digests(split.source, photos=not leaks.is_made_here(split.source))
    inherited = [leaks.unpack(it.scenes) for each in step.steps() for it in _given_weights(each)]
    return leaks.pack(np.concatenate([digests[~np.isin(frames, list(split.left_out))], *inherited]))


def seen_test_frames(product: Keyed, test: Split) -> int:
    """Count the test frames that weights from `--weights` or `train.start` were trained on."""
    seen: set[int] = set()
    for header in (header for step in product.steps() for header in _given_weights(step)):
        if header.scenes:
            seen |= leaks.scene_digests(test.source).frames_among(leaks.unpack(header.scenes))
        elif test.name.removesuffix(":train") in header.trained_on.split(" + "):  # an earlier release's file
            return len(test.load().frames)
    return len(seen)


def _given_weights(step: Step) -> Iterator[Header]:
    """Yield the header of the user's weights file, if the step has one. A record may outlive the file."""
    path = None
    if isinstance(step, Training) and step.adapter.settings.train.start:
        path = local_file(step.adapter.settings.train.start)
    elif isinstance(step, Prediction) and isinstance(step.weights, GivenFile):
        path = step.weights.path
    if path and (header := read_header(path)):
        yield header
