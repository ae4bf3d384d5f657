"""Predict in the one loop that `run`, `predict` and `load` share, and write the file of a `run`."""

import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import torch
from mmengine import dist
from mmengine.runner import set_random_seed
from torch import nn

from amodalbench.engine import Items, devices
from amodalbench.engine.processes import on_first_rank, progress
from amodalbench.files import atomic

Predictions = list[dict[str, Any]]
_Result = TypeVar("_Result")


def _worked_ahead(jobs: Iterable[Callable[[], _Result]], pool: Executor, most: int) -> Iterator[_Result]:
    """Yield the jobs' results in order. At most `most` jobs are ahead in the pool, so memory stays flat."""
    if not most:
        yield from (job() for job in jobs)
        return
    started: deque[Any] = deque()
    for job in jobs:
        started.append(pool.submit(torch.no_grad()(job)))  # each thread has its own gradient mode
        if len(started) > most:
            yield started.popleft().result()
    while started:
        yield started.popleft().result()


@torch.no_grad()
def predict_items(model: Any, items: Items, indices: Sequence[int] | None = None) -> Iterator[Predictions]:
    """Yield `model.predict(item)` for each item, or for those at `indices`. The model must be in eval mode.

    In its place a model may have `start(item)`, which runs the network and returns the rest as a function.
    That rest needs no device, so other threads do it.
    """

    def run_network(item: Any) -> Callable[[], Predictions]:
        return model.start(item) if hasattr(model, "start") else model.predict(item).copy

    indices = range(len(items)) if indices is None else indices
    workers = getattr(items, "workers", 0)
    with ThreadPoolExecutor(max(workers, 1)) as pool:  # it starts no thread before its first job
        inputs = _worked_ahead((partial(items.__getitem__, index) for index in indices), pool, workers)
        yield from _worked_ahead(map(run_network, inputs), pool, workers)


def write_predictions(model: nn.Module, items: Items, path: Path, title: str = "predicting") -> None:
    """Write all predictions as one JSON list, in the items' order whatever the number of ranks."""
    set_random_seed(0)  # a method that draws random numbers must give the same file each time
    devices.place(model).eval()
    folder = path.with_name(f".{path.name}.parts")
    folder.mkdir(parents=True, exist_ok=True)
    parts = [folder / f"{rank}.lines" for rank in range(dist.get_world_size())]
    # MMEngine's sampler would pad the ranks to equal lengths, and so predict some items twice.
    mine = range(dist.get_rank(), len(items), dist.get_world_size())
    with parts[dist.get_rank()].open("wb") as part:
        for predictions in progress(title, len(mine), unit="item", items=predict_items(model, items, mine)):
            part.write(msgspec.json.encode(predictions)[1:-1] + b"\n")
    dist.barrier()
    on_first_rank(lambda: _merge(parts, path))
    on_first_rank(lambda: shutil.rmtree(folder))


def _merge(parts: list[Path], path: Path) -> None:
    """Interleave the ranks' files, each of which has one line for each of its items."""
    with ExitStack() as stack:
        files = [stack.enter_context(part.open("rb")) for part in parts]
        merged = stack.enter_context(stack.enter_context(atomic(path)).open("wb"))
        lines = (line.rstrip() for line in chain.from_iterable(zip_longest(*files, fillvalue=b"")))
        merged.write(b"[")
        for number, line in enumerate(filter(None, lines)):
            merged.write(b",\n" + line if number else line)
        merged.write(b"]\n")
