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


class PickledArray(list[Any]):
    """This stand-in holds an array in `values`. As a list, it stays empty."""

    values: NDArray[Any] = np.empty(0)

    def __init__(self, *buffer: Any) -> None:
        if len(buffer) == 4:  # protocol 5 gives the content at once, and the others as a state
            self.fill(*buffer)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, fortran, content = state
        self.fill(content, dtype, shape, "F" if fortran else "C")

    def fill(self, content: bytes | str, dtype: _Dtype, shape: tuple[int, ...], order: Any) -> None:
        raw = content.encode("latin-1") if isinstance(content, str) else content  # Python 2's bytes
        self.values = np.frombuffer(raw, dtype.dtype).reshape(shape, order=order)


class _Listed(PickledArray):
    def fill(self, *buffer: Any) -> None:
        super().fill(*buffer)
        self[:] = np.atleast_1d(self.values).tolist() if self.values.size else []


_NUMPY = {
    "multiarray._reconstruct": _Listed,
    "multiarray.scalar": lambda dtype, content: _Listed(content, dtype, (), "C")[0],
    "numeric._frombuffer": _Listed,
}
_ADMITTED: dict[str, Any] = {
    "numpy.ndarray": _Listed,
    "numpy.dtype": _Dtype,
    **{f"numpy.{core}.{name}": maker for core in ("core", "_core") for name, maker in _NUMPY.items()},
    "collections.OrderedDict": OrderedDict,
    "collections.defaultdict": lambda *_: {},
    **{f"{home}.{it.__name__}": it for home in ("builtins", "__builtin__") for it in (dict, list, set)},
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
        return PickledArray if self.whole_arrays and maker is _Listed else maker


def read_plain_pickle(path: Path, whole_arrays: bool = False) -> Any:
    """Read the file. Arrays come back as lists, or each as a `PickledArray`, and scalars as Python's."""
    with path.open("rb") as file:
        unpickler = _Unpickler(file, encoding="latin-1")
        unpickler.whole_arrays = whole_arrays
        try:
            return unpickler.load()
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise BadInput(f"{path}: not a pickle of plain containers and arrays: {error}") from None
