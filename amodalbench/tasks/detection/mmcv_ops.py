"""Let mmdet run on mmcv-lite, which has no compiled ops: NMS and RoIAlign come from torchvision.

Importing this module installs them. That must happen before mmdet's models or structures are imported.
"""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

from torch import Tensor
from torchvision import ops


class _Extension(ModuleType):
    """Stands in for `mmcv._ext`, in which mmcv looks up every op as it loads."""

    @staticmethod
    def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        boxes = boxes.float() + boxes.new_tensor([0, 0, offset, offset])
        return ops.nms(boxes, scores.float(), iou_threshold)

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("__"):  # inspect and torch probe every module for these
            raise AttributeError(name)

        def unavailable(*args: Any, **kwargs: Any) -> NoReturn:
            raise NotImplementedError(f"the op {name!r} needs a compiled mmcv")

        return unavailable


def _roi_align(
    features: Tensor,
    rois: Tensor,
    size: tuple[int, int],
    scale: float = 1.0,
    sampling_ratio: int = 0,
    pool_mode: str = "avg",
    aligned: bool = True,
) -> Tensor:
    if pool_mode != "avg":
        raise NotImplementedError("RoIAlign with max pooling needs a compiled mmcv")
    return ops.roi_align(features, rois.to(features.dtype), size, scale, sampling_ratio, aligned)


if "mmcv._ext" not in sys.modules and not importlib.util.find_spec("mmcv._ext"):
    extension = sys.modules["mmcv._ext"] = _Extension("mmcv._ext")
    extension.__spec__ = importlib.machinery.ModuleSpec("mmcv._ext", None)
    # The package's function `roi_align` hides its submodule of that name, and both are called.
    for name in ("mmcv.ops", "mmcv.ops.roi_align"):
        vars(importlib.import_module(name))["roi_align"] = _roi_align
