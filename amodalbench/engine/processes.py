"""Run as one process or as several under torchrun: who decides, who waits, and who prints."""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import cv2
import torch
from mmengine import dist
from tqdm import tqdm

from amodalbench.engine import devices
from amodalbench.errors import BadInput, RunFailed
from amodalbench.files import locking

Result = TypeVar("Result")

# The other ranks sit in a collective while the first one generates data or waits for a lock.
PATIENCE = timedelta(days=2)
MOST_WORKERS = 8


def start() -> None:
    """Prepare this process for training, and join torchrun's group if it was launched in one."""
    if "OMP_NUM_THREADS" not in os.environ:
        # Threads gain little on small networks, lose badly on busy cores, and change the rounding.
        torch.set_num_threads(1)
    cv2.setNumThreads(1)
    if devices.under_torchrun() and not dist.is_distributed():
        if devices.on_cuda():
            dist.init_dist("pytorch", timeout=int(PATIENCE.total_seconds()))
        else:  # MMEngine's launcher always selects a CUDA device
            torch.distributed.init_process_group("gloo", timeout=PATIENCE)
            atexit.register(_leave_group)


def _leave_group() -> None:
    """End gloo's threads while Python still runs. One that outlives it aborts the finished process."""
    gc.collect()  # A finished Runner is a cycle that still holds the group.
    torch.distributed.destroy_process_group()


def loader_workers() -> int:
    """Count the processes that prepare training batches by default. On a CPU they would slow the training."""
    if not devices.on_cuda() or sys.platform != "linux":
        return 0
    sharers = int(os.environ.get("LOCAL_WORLD_SIZE") or os.environ.get("AMODALBENCH_JOBS") or 1)
    return max(1, min(MOST_WORKERS, len(os.sched_getaffinity(0)) // sharers - 1))


def on_first_rank(action: Callable[[], Result]) -> Result:
    """Do something once, and give every rank its result or its failure."""
    if not dist.is_distributed():
        return action()
    outcome: list[Any] = [None, None]
    if dist.is_main_process():
        try:
            outcome[0] = action()
        except (BadInput, RunFailed, OSError) as error:
            outcome[1] = error
    dist.broadcast_object_list(outcome)
    if outcome[1] is not None:
        raise outcome[1]
    return outcome[0]


def say(message: str) -> None:
    if dist.is_main_process():
        print(message, file=sys.stderr, flush=True)


def progress(title: str, total: int, done: int = 0, unit: str = "step", items: Any = None) -> tqdm:
    """Make a bar with the time remaining. In a log, or beside other jobs, it is a line now and then."""
    live = sys.stderr.isatty() and "AMODALBENCH_JOBS" not in os.environ
    interval = 0.2 if live else 30.0
    return tqdm(
        items,
        desc=title,
        total=total,
        initial=done,
        unit=unit,
        disable=not dist.is_main_process(),
        file=sys.stderr if live else _Lines(),
        mininterval=interval,
        maxinterval=interval * 4,
        ncols=None if live else 0,
        smoothing=0.1,
    )


class _Lines:
    """Turns tqdm's redrawn line into whole lines."""

    def write(self, text: str) -> None:
        if text.strip():
            say(text.strip())


@contextmanager
def claim(product: Path, title: str) -> Iterator[bool]:
    """Yield whether `product` has yet to be made, while keeping other commands from making it too."""
    with ExitStack() as held:

        def acquire() -> bool:
            if not product.exists():
                held.enter_context(locking(product.with_name(f".{product.name}.lock"), title))
            return not product.exists()

        yield on_first_rank(acquire)
