"""What a method's `encode_frame` gives for each frame of a dataset, computed once."""

from collections import OrderedDict
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from amodalbench.errors import RunFailed
from amodalbench.plugins.completion import Completer, Tensors
from amodalbench.tasks.completion import frames
from amodalbench.tasks.completion.shelf import Shelf


class FeatureCache:
    """The latest frames are in memory, and the others on a shelf. Call it from the network's thread only.

    With a `shelf`, all are kept there. Without, only those of the present video are, until the next begins.
    """

    def __init__(self, method: Completer, reader: frames.FrameReader, shelf: Shelf | None = None) -> None:
        self.method, self.reader, self.shelf = method, reader, shelf
        self._held: OrderedDict[str, tuple[str | None, Tensors]] = OrderedDict()  # with the frame's video
        self._bytes = 0
        self._video: str | None = None
        self._spill: Shelf | None = None

    def __call__(self, position: int, mirrored: bool = False) -> Tensors:
        """Copies on the method's device, which it may change."""
        video, key = self.reader.dataset.frames[position].video_id, self.reader.digest(position)
        key += "-mirrored" * mirrored
        if video != self._video:
            self._video, self._spill = video, None
        if key not in self._held:
            shelf = self.shelf or self._spill
            self._hold(key, (shelf and shelf.get_tensors(key)) or self._encode(key, position, mirrored))
        self._held.move_to_end(key)
        device = next((each.device for each in self.method.parameters()), None)
        return {name: each.to(device=device, copy=True) for name, each in self._held[key][1].items()}

    def _hold(self, key: str, features: Tensors) -> None:
        self._held[key] = (self._video, features)
        self._bytes += _bytes(features)
        while self._bytes > frames.CACHE_BYTES and len(self._held) > 1:
            oldest, (video, dropped) = self._held.popitem(last=False)
            self._bytes -= _bytes(dropped)
            if not self.shelf and video is not None and video == self._video:
                self._spill = self._spill or Shelf.temporary()
                if not self._spill.has_tensors(oldest):
                    self._spill.put_tensors(oldest, dropped)

    def _encode(self, key: str, position: int, mirrored: bool) -> Tensors:
        method, rgb = self.method, self.reader.decoded(position)
        device = next((each.device for each in method.parameters()), torch.device("cpu"))
        # Nothing may depend on whether a frame was cached: not its precision, nor the next random number.
        with torch.autocast(device.type, enabled=False), torch.random.fork_rng([]):
            features = method.encode_frame(np.array(rgb[:, ::-1] if mirrored else rgb, order="C"))
        name = method.info.name
        if not (features := _named_tensors(features)):
            raise RunFailed(f"{name}'s `encode_frame` must return a dict of tensors")
        if any(each.requires_grad for each in features.values()):
            raise RunFailed(
                f"{name}'s `encode_frame` uses a parameter that is trained, so its output can't be kept. "
                "Name that part in `frozen`, or use it in `forward`."
            )
        features = {
            key: each.cpu().clone(memory_format=torch.contiguous_format) for key, each in features.items()
        }
        if self.shelf:
            self.shelf.put_tensors(key, features)
        return features


def _named_tensors(value: object) -> Tensors:
    fits = isinstance(value, Mapping) and all(isinstance(each, Tensor) for each in value.values())
    return dict(value) if fits else {}  # type: ignore[call-overload]


def _bytes(features: Tensors) -> int:
    return sum(each.nbytes for each in features.values())
