"""A second device made of CPU memory, which refuses what CUDA refuses: mixing devices, and `.numpy()`.

The meta device would do the same, but it holds no values, and detectors branch on theirs.
"""

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("cpu", 1)  # torch takes it, and gives tensors no index
# These take tensors of two devices on CUDA too.
CROSSING = {"copy_", "to", "type_as", "__set__", "_has_compatible_shallow_copy_type", "_parse_to"}
SHAPED_BY = {"expand_as", "view_as", "reshape_as", "new_tensor"}
INDEXING = {"__getitem__", "__setitem__"}


def _tensors(values):
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


class PretendGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.storages = set()

    def holds(self, tensor):
        return StorageWeakRef(tensor.untyped_storage()) in self.storages

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        given = _tensors((args, kwargs))
        there = any(map(self.holds, given))
        if there and name == "__get__" and function.__self__ is torch.Tensor.device:
            return DEVICE
        if there and name in ("numpy", "__array__"):
            raise TypeError("can't convert a GPU's tensor to numpy")
        if there and name not in CROSSING | SHAPED_BY:
            self._refuse_mixing(name, args, given)
        target = self._target(name, args, kwargs)
        result = function(*args, **kwargs)
        if target is not None and isinstance(result, torch.Tensor) and self.holds(result) != target:
            result = result.clone()
        if name in CROSSING | SHAPED_BY:
            there = bool(given) and self.holds(given[0])
        if there if target is None else target:
            self.storages.update(StorageWeakRef(each.untyped_storage()) for each in _tensors(result))
        return result

    def _target(self, name, args, kwargs):
        """Whether the call asks for this device or for the CPU; None if for neither."""
        if name == "cpu":
            return False
        for each in (kwargs.get("device"), *(args[1:] if name in ("to", "type_as") else ())):
            if isinstance(each, torch.Tensor):
                return self.holds(each)
            if isinstance(each, torch.device | str):
                return torch.device(each) == DEVICE
        return None

    def _refuse_mixing(self, name, args, given):
        if name in INDEXING:  # a GPU's tensor takes the CPU's indices, and a slice of it the CPU's values
            indices = _tensors(args[1])
            if self.holds(args[0]):
                given = _tensors(args[2:]) if indices else []
            else:
                given = [args[0]] if any(self.holds(each) and each.dim() for each in indices) else []
        if any(each.dim() and not self.holds(each) for each in given):
            raise RuntimeError(f"{name} got tensors on two devices")
