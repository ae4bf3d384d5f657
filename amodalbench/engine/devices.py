"""Decide which device networks run on.

The choice lives in an environment variable, so that the processes of a sweep inherit it.
"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from amodalbench.errors import BadInput

VARIABLE = "AMODALBENCH_DEVICE"


def asked() -> str:
    """Return `auto`, `cpu`, `cuda`, `cuda:N` or `mps`, whether or not this machine has it."""
    name = os.environ.get(VARIABLE) or "auto"
    if not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9][0-9]?))?", name):
        raise BadInput(
            f"{name!r} is not a device; --device and {VARIABLE} take auto, cpu, cuda, cuda:N or mps"
        )
    return name


@contextmanager
def using(name: str | None) -> Iterator[None]:
    """Ask for a device, in this process and those that it starts. None keeps the present choice."""
    before = os.environ.get(VARIABLE)
    try:
        if name:
            os.environ[VARIABLE] = name
        asked()
        yield
    finally:
        os.environ.pop(VARIABLE, None)
        if before is not None:
            os.environ[VARIABLE] = before


def device() -> torch.device:
    """`auto` is CUDA where torch sees it, else the CPU: never MPS, on which nothing is tested."""
    name = asked()
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if name == "mps":
        if not torch.backends.mps.is_available():
            raise BadInput("the device mps was asked for, and torch sees no Apple GPU")
        return torch.device("mps")
    number = name.partition(":")[2]
    if under_torchrun():
        if number:
            raise BadInput(f"torchrun gives each process its own GPU; use CUDA_VISIBLE_DEVICES, not {name}")
        number = os.environ["LOCAL_RANK"]
    index, count = int(number or 0), torch.cuda.device_count()
    if index >= count:
        raise BadInput(f"the device cuda:{index} was asked for, and torch sees {count} CUDA GPU(s)")
    return torch.device("cuda", index)


def place(model: torch.nn.Module) -> torch.nn.Module:
    """Move the model to the device, which also becomes the one that a plain `cuda` means."""
    if on_cuda():
        torch.cuda.set_device(device())
    return model.to(device())


def on_gpu() -> bool:
    return device().type != "cpu"


def on_cuda() -> bool:
    return device().type == "cuda"


def cuda_names() -> list[str]:
    """List the GPUs that runs may be spread over, as CUDA_VISIBLE_DEVICES names them."""
    if not on_cuda():
        return []
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",")[:count] if visible else list(map(str, range(count)))
    return [names[device().index]] if ":" in asked() else names


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def refuse_unasked_cpu(tier: str) -> None:
    """Call before a network is trained or run. A broken driver would otherwise cost weeks in silence."""
    if tier == "paper" and not on_gpu() and asked() != "cpu":
        raise BadInput(
            "the paper tier needs a GPU, and torch sees no CUDA device. To use the CPU all the same, "
            "where a training can take months, pass --device cpu."
        )


def seed_gpu(seed: int) -> None:
    if on_cuda():
        torch.cuda.manual_seed_all(seed)
    elif on_gpu():
        torch.mps.manual_seed(seed)


def peak_memory() -> int:
    """Return the most bytes that this process has held on the device. MPS knows only those held now."""
    if on_cuda():
        return torch.cuda.max_memory_reserved(device())
    if on_gpu():
        return torch.mps.driver_allocated_memory()
    import resource  # Windows has none

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def forget_peak_memory() -> None:
    """Start `peak_memory` afresh, which only CUDA can do."""
    if on_cuda():
        torch.cuda.init()  # until then it knows no device whose peak it could reset
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device())
