"""Score a model on held-out items as it trains."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from mmengine import dist

from amodalbench.engine.curve import Row, curve_of
from amodalbench.engine.infer import Items, Predictions, predict_items
from amodalbench.engine.processes import on_first_rank


@dataclass(frozen=True)
class Validation:
    predictor: Any  # the model in training, or a view of it
    items: Items
    score: Callable[[Predictions], Mapping[str, float | None]]  # from all items' predictions, in order
    metric: str  # the one whose highest value marks the best weights

    def run(self) -> dict[str, float]:
        """Share the items among the ranks, and give every rank the metrics that are defined."""
        rank, ranks = dist.get_dist_info()
        mine = list(predict_items(self.predictor, self.items, range(rank, len(self.items), ranks)))
        shares = dist.all_gather_object(mine)
        found = [each for at in range(len(self.items)) for each in shares[at % ranks][at // ranks]]
        scores = on_first_rank(lambda: self.score(found))
        return {name: value for name, value in scores.items() if value is not None}

    def best_step(self, rows: list[Row]) -> int | None:
        """Return the step that scored highest, or the earliest of equals."""
        series = curve_of(rows).validation.get(self.metric)
        return max(series, key=lambda point: point[1])[0] if series else None


def validation_steps(steps: int, validations: int) -> set[int]:
    """Space the validations evenly, with one at the last step."""
    count = min(validations, steps)
    return {steps * number // count for number in range(1, count + 1)}
