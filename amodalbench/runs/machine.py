"""What a result was measured on and with."""

import platform
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path

import torch
from mmengine import dist

from amodalbench.engine import devices

PACKAGES = ("amodalbench", "torch", "torchvision", "mmengine", "mmdet", "numpy", "hotcoco")


def hardware() -> str:
    processes = f"{dist.get_world_size()} × " if dist.is_distributed() else ""
    if devices.on_cuda():
        return processes + torch.cuda.get_device_name(devices.device())
    if devices.on_gpu():
        return f"{processes}Apple GPU (MPS)"
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return f"{processes}{named[1] if named else platform.machine()}, {torch.get_num_threads()} thread(s)"


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{package: version(package) for package in PACKAGES}}
