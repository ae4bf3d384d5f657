"""Hold lists so that forked processes can read without copying them.

Reading a Python object changes its reference count, so the system copies its page of memory for each loader
worker. Bytes and arrays have one count, however long they are.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from amodalbench.data.formats.coco import visible_field
from amodalbench.data.formats.jsonfile import paused_collector
from amodalbench.data.schema import Dataset, Instance
from amodalbench.errors import BadInput
from amodalbench.masks import rle
from amodalbench.masks.rle import Ints

PASTE_ADVICE = "`amodalbench data paste` makes an amodal set of them"

T = TypeVar("T")


class Ragged:
    """It holds lists of numbers in one array."""

    def __init__(self, flat: NDArray[Any], lengths: Ints) -> None:
        self.flat, self._ends = flat, np.r_[0, np.cumsum(lengths)]

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> NDArray[Any]:
        return self.flat[self._ends[index] : self._ends[index + 1]]


class Packed(Generic[T]):
    """It holds items of a msgspec type, as `lines` wrote them. Each read makes a new copy of the item."""

    def __init__(self, text: NDArray[np.uint8], lengths: Ints, type_: Any) -> None:
        self._decoder, self._lines = msgspec.json.Decoder(type_), Ragged(text, lengths)

    def __len__(self) -> int:
        return len(self._lines)

    def __getitem__(self, index: int) -> T:
        return self._decoder.decode(self._lines[index].data)


def lines(items: Sequence[Any]) -> tuple[NDArray[np.uint8], Ints]:
    """Return a line of JSON for each item, and each line's length."""
    text = np.frombuffer(msgspec.json.Encoder().encode_lines(items), np.uint8)
    return text, np.diff(np.flatnonzero(text == ord("\n")), prepend=-1)


def seen(instances: list[Instance]) -> list[Instance]:
    """Return the objects that have a visible pixel."""
    # An empty mask is one run, which takes few characters, so most masks need not be measured.
    return [
        each
        for each in instances
        if not each.crowd and (mask := each.visible) and (len(mask["counts"]) > 16 or rle.area(mask))
    ]


def seen_tracks(dataset: Dataset) -> list[list[Instance]]:
    """Return each object's instances in which it shows."""
    for instance in dataset.instances:
        if instance.visible is None and not instance.crowd:
            advice = f". If its masks are the visible parts, {PASTE_ADVICE}" if dataset.modal else ""
            raise BadInput(
                f"{dataset.name}: completion starts from visible masks, and "
                f"{dataset.describe(instance)} has none ({visible_field(dataset.format)}){advice}"
            )
    return list(filter(None, map(seen, dataset.tracks)))


class Labels(NamedTuple):
    """It holds a dataset's N instances as arrays."""

    text: NDArray[np.uint8]  # their `lines`
    lengths: Ints  # (N,)
    frames: Ints  # (N,)
    labelled: NDArray[np.bool_]  # (N,): whether it has an amodal mask
    tracked: Ints  # `seen_tracks`, end to end, as positions in N
    track_lengths: Ints

    @classmethod
    def of(cls, dataset: Dataset) -> "Labels":
        if isinstance(dataset, Stored) and dataset.packed:
            return dataset.packed
        with paused_collector():
            instances, tracks = dataset.instances, seen_tracks(dataset)
            position = {id(each): at for at, each in enumerate(instances)}
            return cls(
                *lines(instances),
                np.array([each.frame for each in instances], np.int64),
                np.array([each.amodal is not None for each in instances], np.bool_),
                np.array([position[id(each)] for each in chain(*tracks)], np.int64),
                np.array([len(track) for track in tracks], np.int64),
            )


class Stored(Dataset):
    """This dataset's instances become Python objects only if they are asked for. Training never asks."""

    packed: Labels | None = None  # a copy made by `dataclasses.replace` has instances of its own instead

    @cached_property
    def instances(self) -> list[Instance]:  # type: ignore[override]
        assert self.packed
        with paused_collector():
            return msgspec.json.Decoder(Instance).decode_lines(self.packed.text.data)

    @property
    def instance_count(self) -> int:
        return len(self.packed.lengths if self.packed else self.instances)
