"""Sequences that read each item when asked, so that a long video never sits in memory whole."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from amodalbench.masks.patch import Patch
from amodalbench.masks.rle import Mask

Item = TypeVar("Item")


class Lazy(Sequence[Item]):
    def __init__(self, read: Callable[[Any], Item], keys: Sequence[Any]) -> None:
        self.read, self.sources = read, keys

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            part = copy(self)
            part.sources = self.sources[index]
            return part
        return self.read(self.sources[index])


class Frames(Lazy[NDArray[Any]]):
    """Images or flow. `crops` holds those that were cut in advance, while their frame was in memory."""

    def __init__(self, read: Callable[[Any], NDArray[Any]], keys: Sequence[Any]) -> None:
        super().__init__(read, keys)
        self.crops: dict[Any, NDArray[Any]] = {}


class Masks(Lazy[Any]):
    """Full-frame masks, or None, that are made from patches."""

    def __init__(self, patches: Sequence[Patch | None]) -> None:
        super().__init__(lambda patch: None if patch is None else patch.mask(), patches)


def patches_of(masks: Sequence[Mask | Patch | None]) -> Sequence[Any]:
    """The same masks as patches. Those of a `Track` or an `Example` are never made full-frame on the way."""
    if isinstance(masks, Masks):
        return masks.sources
    return Lazy(lambda mask: mask if mask is None or isinstance(mask, Patch) else _patch(mask), masks)


def _patch(mask: NDArray[Any]) -> Patch:
    return Patch.of(np.asarray(mask, np.bool_))
