"""Mirror a training example and shuffle its colours, before or after the method cuts its clip."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from amodalbench.plugins.completion import Arrays
from amodalbench.plugins.sequences import Lazy, Masks, patches_of
from amodalbench.plugins.track import Example, Neighbours, Track

_FLOW_SIGNS = np.array([-1, 1], np.float32)


def mirrored_example(example: Example) -> Example:
    """The example that a mirrored video would give, so that whatever a method makes of it is mirrored too."""
    width = example.track.width
    mirrors: dict[str, Callable[[Any], Any]] = {
        "rgb": lambda frames: Lazy(lambda rgb: rgb[:, ::-1].copy(), frames),
        "visible_box": lambda boxes: [(width - x1, y0, width - x0, y1) for x0, y0, x1, y1 in boxes],
        "visible_mask": _mirrored_masks,
        "category": lambda label: label,
        "neighbours": lambda near: Neighbours(
            Lazy(lambda pairs: [(patch.mirrored(), label) for patch, label in pairs], near.sources)
        ),
        "flow": lambda frames: Lazy(lambda flow: flow[:, ::-1] * _FLOW_SIGNS, frames),
        "intrinsics": lambda matrices: _mirrored_cameras(matrices, width),
    }
    track = example.track
    track = _replaced(track, {name: mirrors[name](getattr(track, name)) for name in track.inputs})
    labels = (_mirrored_masks(masks) for masks in (example.visible, example.amodal, example.occluder))
    return Example(track, *labels, example.other_patch)  # type: ignore[call-arg,arg-type]


def recoloured_example(example: Example, channels: NDArray[np.int64]) -> Example:
    track = _replaced(example.track, {"rgb": Lazy(lambda rgb: rgb.take(channels, axis=2), example.track.rgb)})
    return Example(track, example.visible, example.amodal, example.occluder, example.other_patch)


def mirrored_arrays(arrays: Arrays, width: int) -> Arrays:
    """Of a clip, or its targets, that only `flippable` steps have made. `width` is the crop's."""
    mirrored = {name: array[..., ::-1] if array.ndim >= 3 else array for name, array in arrays.items()}
    if "flow" in arrays:
        mirrored["flow"] = mirrored["flow"] * _FLOW_SIGNS[:, None, None]
    if "intrinsics" in arrays:
        mirrored["intrinsics"] = _mirrored_cameras(arrays["intrinsics"], width)
    if "visible_box" in arrays:
        x0, y0, x1, y1 = arrays["visible_box"].T
        mirrored["visible_box"] = np.stack([width - x1, y0, width - x0, y1], axis=1)
    return mirrored


def _replaced(track: Track, inputs: dict[str, Any]) -> Track:
    changed = track.part(0, len(track))
    vars(changed).update(inputs)
    return changed


def _mirrored_masks(masks: Sequence[Any]) -> Masks:
    return Masks(Lazy(lambda patch: patch and patch.mirrored(), patches_of(masks)))


def _mirrored_cameras(matrices: NDArray[np.float32], width: int) -> NDArray[np.float32]:
    mirrored = matrices.copy()
    mirrored[:, 0, 2] = width - matrices[:, 0, 2]
    return mirrored
