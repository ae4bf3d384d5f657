"""Scoring the model on held-out items as it trains, in MMEngine's validation loop."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from mmengine import dist
from mmengine.evaluator import BaseMetric, Evaluator

from amodalbench.engine.curve import Row, curve_of
from amodalbench.engine.processes import on_first_rank
from amodalbench.engine.runner import loader

Predictions = list[dict[str, Any]]


@dataclass(frozen=True)
class Validation:
    predictor: Any  # the model in training, or a view of it
    items: Any  # a sequence of what its `predict` takes
    score: Callable[[Predictions], Mapping[str, float | None]]  # from all items' predictions, in order
    metric: str  # the one whose highest value marks the best weights

    def parts(self) -> dict[str, Any]:
        """A Runner's arguments."""
        mine = range(dist.get_rank(), len(self.items), dist.get_world_size())
        evaluator = Evaluator(_Scorer(self.score))
        parts = {"val_dataloader": loader(self.items, mine), "val_cfg": {}, "val_evaluator": evaluator}
        return {**parts, "predict": self.predictor.predict}

    def best_step(self, rows: list[Row]) -> int | None:
        """The earliest of equals."""
        series = curve_of(rows).validation.get(self.metric)
        return max(series, key=lambda point: point[1])[0] if series else None


def validation_steps(steps: int, validations: int) -> set[int]:
    """Evenly spaced, and the last step among them."""
    count = min(validations, steps)
    return {steps * number // count for number in range(1, count + 1)}


class _Scorer(BaseMetric):
    def __init__(self, score: Callable[[Predictions], Mapping[str, float | None]]) -> None:
        super().__init__(prefix="val")
        self.score = score

    def process(self, data_batch: Any, data_samples: Sequence[Predictions]) -> None:
        self.results.extend(data_samples)

    def evaluate(self, size: int) -> dict[str, float]:
        # MMEngine's own gathering expects ranks padded to equal lengths, and leaves a folder behind.
        shares = dist.all_gather_object(self.results)
        in_order = [shares[number % len(shares)][number // len(shares)] for number in range(size)]
        self.results.clear()
        return on_first_rank(lambda: self.compute_metrics(in_order))

    def compute_metrics(self, results: list[Predictions]) -> dict[str, float]:
        scores = self.score(list(chain.from_iterable(results)))
        return {name: value for name, value in scores.items() if value is not None}
