"""Share a long loop between processor cores.

Rasterising holds Python's lock, so threads gain nothing there. A forked child inherits the inputs, but each
page of memory that either process then touches is copied, so only slow loops repay it.
"""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from typing import BinaryIO, TypeVar

_Result = TypeVar("_Result")
MOST_CORES = 8  # past that, receiving the results takes longer than computing them
FEWEST_MASKS = 10_000  # for each core; less work doesn't repay a fork


def in_parallel(work: Callable[[slice], _Result], count: int, masks: int | None = None) -> list[_Result]:
    """Split `count` items into consecutive slices, and return what `work` gives for each, in order.

    `masks` is how many masks the items hold, if not one each. What `work` changes in a child is lost. If a
    child fails, its slice is done again here, so that errors are those of a plain loop.
    """
    # Forking is unsafe on macOS, and wherever another thread may hold a lock.
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" and threading.active_count() == 1 else 1
    cores = max(1, min(cores, MOST_CORES, count, (count if masks is None else masks) // FEWEST_MASKS))
    first, *others = (slice(count * at // cores, count * (at + 1) // cores) for at in range(cores))
    children: list[tuple[int, BinaryIO]] = []
    try:
        children.extend(_fork(work, part) for part in others)
        results = [work(first)]
        for part, (_, pipe) in zip(others, children, strict=True):
            try:
                results.append(pickle.load(pipe))
            except (EOFError, pickle.UnpicklingError):
                results.append(work(part))
        return results
    finally:
        for child, pipe in children:
            pipe.close()
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _fork(work: Callable[[slice], object], part: slice) -> tuple[int, BinaryIO]:
    reading, writing = os.pipe()
    if child := os.fork():
        os.close(writing)
        return child, os.fdopen(reading, "rb")
    try:
        os.close(reading)
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(pickle.dumps(work(part), pickle.HIGHEST_PROTOCOL))
    finally:
        os._exit(0)
