"""Run a model over a test set on an MMEngine Runner, streaming its output to a predictions file."""

import shutil
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, Protocol

import msgspec
import torch
from mmengine import dist
from mmengine.evaluator import BaseMetric, Evaluator
from torch import nn

from amodalbench.engine.processes import on_first_rank
from amodalbench.engine.runner import QuietRunner, loader, progress
from amodalbench.files import atomic

Predictions = list[dict[str, Any]]


class Items(Protocol):
    """If it has `workers`, that many threads read items before their turn."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Any: ...


class _Beside:
    """Does work in other threads while the network runs, or, without any, when its result is asked for."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._pool = ThreadPoolExecutor(workers) if workers else None

    def start(self, work: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
        if not self._pool:
            return partial(work, *arguments)
        return self._pool.submit(torch.no_grad()(work), *arguments).result  # each thread has its own mode

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)


class _ReadAhead:
    """Must be read in the order of `indices`."""

    def __init__(self, items: Items, indices: range, beside: _Beside) -> None:
        self.items, self.upcoming, self.beside = items, iter(indices), beside
        self.started: dict[int, Callable[[], Any]] = {}

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Any:
        for each in islice(self.upcoming, self.beside.workers + 1 - len(self.started)):
            self.started[each] = self.beside.start(self.items.__getitem__, each)
        return self.started.pop(index)()


class _Starter(nn.Module):
    """A model may have `start(item)`, which returns the part of `predict` that needs no device."""

    def __init__(self, model: Any, beside: _Beside) -> None:
        super().__init__()
        self.model, self.beside = model, beside

    def predict(self, item: Any) -> Callable[[], Predictions]:
        if hasattr(self.model, "start"):
            return self.beside.start(self.model.start(item))
        return self.model.predict(item).copy


class PredictionsWriter(BaseMetric):
    """MMEngine's metric interface over a file: scoring reads files, and memory stays flat.

    Each rank writes a line per item, and the first rank deals the lines back into the items' order.
    """

    def __init__(self, path: Path, folder: Path, items: int, title: str, lag: int) -> None:
        super().__init__(prefix="predictions")
        self.path, self.lag = path, lag
        self.unfinished: deque[Callable[[], Predictions]] = deque()
        self.parts = [folder / f"{rank}.lines" for rank in range(dist.get_world_size())]
        self.part = self.parts[dist.get_rank()].open("wb")
        self.bar = progress(title, items, unit="item")

    def process(self, data_batch: Any, data_samples: Sequence[Any]) -> None:
        self.unfinished.extend(data_samples)
        self._write_all_but(self.lag)

    def _write_all_but(self, latest: int) -> None:
        while len(self.unfinished) > latest:
            self.part.write(msgspec.json.encode(self.unfinished.popleft()())[1:-1] + b"\n")
            self.bar.update()

    def evaluate(self, size: int) -> dict[str, Any]:
        self._write_all_but(0)
        self.part.close()
        self.bar.close()
        dist.barrier()
        return on_first_rank(lambda: self.compute_metrics([]))

    def compute_metrics(self, results: list[Any]) -> dict[str, Any]:
        with ExitStack() as stack:
            parts = [stack.enter_context(part.open("rb")) for part in self.parts]
            merged = stack.enter_context(stack.enter_context(atomic(self.path)).open("wb"))
            lines = (line.rstrip() for line in chain.from_iterable(zip_longest(*parts, fillvalue=b"")))
            merged.write(b"[")
            for number, line in enumerate(filter(None, lines)):
                merged.write(b",\n" + line if number else line)
            merged.write(b"]\n")
        return {}


def write_predictions(model: nn.Module, items: Items, path: Path, title: str = "predicting") -> None:
    """Write the lists that `model.predict(item)` returns as one JSON list, whatever the number of ranks."""
    folder = path.with_name(f".{path.name}.parts")
    folder.mkdir(parents=True, exist_ok=True)
    # No padding to equal lengths, unlike MMEngine's sampler: no item is predicted twice.
    mine = range(dist.get_rank(), len(items), dist.get_world_size())
    beside = _Beside(getattr(items, "workers", 0))
    writer = PredictionsWriter(path, folder, len(mine), title, lag=beside.workers)
    with writer.part, writer.bar, closing(beside):
        runner = QuietRunner(
            _Starter(model, beside),
            folder,
            test_dataloader=loader(_ReadAhead(items, mine, beside), mine),
            test_cfg={},
            test_evaluator=Evaluator(writer),
        )
        runner.test()
    on_first_rank(lambda: shutil.rmtree(folder))
