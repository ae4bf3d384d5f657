"""Run a model over a test set on an MMEngine Runner, streaming its output to a predictions file."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, Protocol

import msgspec
from mmengine import dist
from mmengine.evaluator import BaseMetric, Evaluator
from torch import nn

from amodalbench.engine.processes import on_first_rank
from amodalbench.engine.runner import QuietRunner, loader, progress
from amodalbench.files import atomic


class Items(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Any: ...


class PredictionsWriter(BaseMetric):
    """MMEngine's metric interface over a file: scoring reads files, and memory stays flat.

    Each rank writes a line per item, and the first rank deals the lines back into the items' order.
    """

    def __init__(self, path: Path, folder: Path, items: int, title: str) -> None:
        super().__init__(prefix="predictions")
        self.path = path
        self.parts = [folder / f"{rank}.lines" for rank in range(dist.get_world_size())]
        self.part = self.parts[dist.get_rank()].open("wb")
        self.bar = progress(title, items, unit="item")

    def process(self, data_batch: Any, data_samples: Sequence[list[dict[str, Any]]]) -> None:
        for predictions in data_samples:
            self.part.write(msgspec.json.encode(predictions)[1:-1] + b"\n")
            self.bar.update()

    def evaluate(self, size: int) -> dict[str, Any]:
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
    writer = PredictionsWriter(path, folder, len(mine), title)
    with writer.part, writer.bar:
        runner = QuietRunner(
            model, folder, test_dataloader=loader(items, mine), test_cfg={}, test_evaluator=Evaluator(writer)
        )
        runner.test()
    on_first_rank(lambda: shutil.rmtree(folder))
