"""Lists that forked processes can read without copying them.

Reading a Python object changes its reference count, so the system copies its page of memory for each loader
worker. Bytes and arrays have one count, however long they are.
"""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from amodalbench.masks.runs import Ints

T = TypeVar("T")


class Packed(Generic[T]):
    """Items of a msgspec type, in one array of bytes. Each read makes a new copy of the item."""

    def __init__(self, items: Sequence[T], type_: Any) -> None:
        self._decoder, self._bytes = msgspec.json.Decoder(type_), msgspec.json.Encoder().encode_lines(items)
        self._ends = np.r_[0, 1 + np.flatnonzero(np.frombuffer(self._bytes, np.uint8) == ord("\n"))]

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> T:
        return self._decoder.decode(self._bytes[self._ends[index] : self._ends[index + 1]])


class Ragged:
    """Lists of whole numbers, in one array."""

    def __init__(self, flat: Sequence[int] | Ints, lengths: Sequence[int] | Ints) -> None:
        self.flat, self._ends = np.asarray(flat, np.int64), np.r_[0, np.cumsum(lengths, dtype=np.int64)]

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> Ints:
        return self.flat[self._ends[index] : self._ends[index + 1]]
