"""Read a pickle of plain containers and arrays, and refuse any other.

No name in the file is ever imported. NumPy's are mapped to stand-ins, since its own constructors
can be made to treat a file's bytes as pointers.
"""

import pickle
import re
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from amodalbench.errors import BadInput


class _Dtype:
    def __init__(self, code: str, *_: Any) -> None:
        if not re.fullmatch(r"[biufSU]\d{1,4}", code):
            raise pickle.UnpicklingError(f"it holds an array of type {code!r}")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array(list[Any]):
    """A stand-in that becomes the array's values as nested lists."""

    def __init__(self, *_: Any) -> None:
        super().__init__()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, fortran, content = state
        self[:] = _values(content, dtype, shape, "F" if fortran else "C")


class PickledArray:
    """A stand-in that holds an array whole, in `values`, where lists would be too large."""

    def __init__(self, *buffer: Any) -> None:
        self.values = _array(*buffer) if len(buffer) == 4 else np.empty(0)  # protocol 5 gives it at once

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, fortran, content = state
        self.values = _array(content, dtype, shape, "F" if fortran else "C")


def _array(content: bytes | str, dtype: _Dtype, shape: tuple[int, ...], order: Any) -> NDArray[Any]:
    raw = content.encode("latin-1") if isinstance(content, str) else content  # Python 2's bytes
    return np.frombuffer(raw, dtype.dtype).reshape(shape, order=order)


def _values(content: bytes, dtype: _Dtype, shape: tuple[int, ...], order: Any = "C") -> list[Any]:
    values = _array(content, dtype, shape or (1,), order)
    return values.tolist() if values.size else []


_NUMPY = {
    "multiarray._reconstruct": _Array,
    "multiarray.scalar": lambda dtype, content: _values(content, dtype, ())[0],
    "numeric._frombuffer": _values,
}
_ADMITTED: dict[str, Any] = {
    "numpy.ndarray": _Array,
    "numpy.dtype": _Dtype,
    **{f"numpy.{core}.{name}": maker for core in ("core", "_core") for name, maker in _NUMPY.items()},
    "collections.OrderedDict": OrderedDict,
    "collections.defaultdict": lambda *_: {},
    **{
        f"{module}.{kind.__name__}": kind
        for module in ("builtins", "__builtin__")
        for kind in (dict, list, set)
    },
    # These two are how protocol 2 writes bytes.
    "_codecs.encode": lambda text, _: text.encode("latin-1"),
    "__builtin__.bytes": lambda: b"",
}


class _Unpickler(pickle.Unpickler):
    whole_arrays = False

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ADMITTED:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}")
        maker = _ADMITTED[f"{module}.{name}"]
        return PickledArray if self.whole_arrays and maker in (_Array, _values) else maker


def read_plain_pickle(path: Path, whole_arrays: bool = False) -> Any:
    """Read the file. Arrays come back as lists, or each as a `PickledArray`, and scalars as Python's."""
    with path.open("rb") as file:
        unpickler = _Unpickler(file, encoding="latin-1")
        unpickler.whole_arrays = whole_arrays
        try:
            return unpickler.load()
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise BadInput(f"{path}: not a pickle of plain containers and arrays: {error}") from None
