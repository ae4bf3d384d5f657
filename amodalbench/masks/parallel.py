"""Share a long loop between processor cores.

Rasterising holds Python's lock, so threads gain nothing there. A forked child inherits the inputs, but each
page of memory that either process then touches is copied, so only slow loops repay it.
"""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any, BinaryIO, TypeVar

import numpy as np
from numpy.typing import ArrayLike

_Result = TypeVar("_Result")
MOST_CORES = 8  # past that, receiving the results takes longer than computing them
FEWEST_BYTES = 1 << 21  # for each core; less work doesn't repay a fork
BATCH_BYTES = 1 << 18  # of masks, as text; their arrays then stay in the processor's cache


def in_batches(work: Callable[[slice], _Result], sizes: ArrayLike) -> list[_Result]:
    """Cut items of these sizes in bytes into consecutive slices, and return what `work` gives for each.

    There is at least one slice. The processes take turns, and what `work` changes in a child is lost. If a
    child fails, its slices are done here, so that errors are those of a plain loop.
    """
    # Once a block this large has been freed, glibc stops handing each batch's memory back to the system.
    np.empty(1 << 24, np.uint8)
    batch = np.cumsum(sizes) // BATCH_BYTES
    cuts = (np.flatnonzero(np.diff(batch)) + 1).tolist()
    parts = list(map(slice, [0, *cuts], [*cuts, len(batch)]))
    # Forking is unsafe on macOS, and wherever another thread may hold a lock.
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" and threading.active_count() == 1 else 1
    cores = max(1, min(cores, MOST_CORES, len(parts), int(np.sum(sizes)) // FEWEST_BYTES))
    with ExitStack() as cleanup:
        pipes = {turn: _fork(work, parts[turn::cores], cleanup) for turn in range(1, cores)}

        def result(number: int) -> _Result:
            if pipe := pipes.get(number % cores):
                with suppress(EOFError, pickle.UnpicklingError):
                    return pickle.load(pipe)
            return work(parts[number])

        return [result(number) for number in range(len(parts))]


def _fork(work: Callable[[slice], Any], parts: Sequence[slice], cleanup: ExitStack) -> BinaryIO:
    import fcntl  # Windows lacks it

    reading, writing = os.pipe()
    with suppress(OSError):  # a longer pipe only spares the child some waiting
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 1 << 20)
    if child := os.fork():
        os.close(writing)
        cleanup.callback(os.waitpid, child, 0)
        cleanup.callback(os.kill, child, signal.SIGKILL)
        return cleanup.enter_context(os.fdopen(reading, "rb"))
    try:
        os.close(reading)
        pipe = os.fdopen(writing, "wb")
        for part in parts:
            pipe.write(pickle.dumps(work(part), pickle.HIGHEST_PROTOCOL))
            pipe.flush()
    finally:
        os._exit(0)
