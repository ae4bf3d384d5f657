"""The training loop with its validations, and hooks that make a step depend on the seed and its number."""

import math
import random
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import torch
from mmengine import dist
from mmengine.hooks import Hook
from mmengine.runner import IterBasedTrainLoop
from torch import Tensor, nn
from tqdm import tqdm

from amodalbench.engine import devices
from amodalbench.engine.curve import Row, curve_of
from amodalbench.engine.infer import Items, Predictions, predict_items
from amodalbench.engine.processes import on_first_rank
from amodalbench.engine.schedule import learning_rate
from amodalbench.errors import BadInput, RunFailed
from amodalbench.settings import Schedule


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


class TrainStats(msgspec.Struct):
    """Validation counts in none of the times."""

    steps: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    data_seconds: float = 0.0  # the part of `seconds` spent waiting for a batch
    loss: float = 0.0  # a running mean over about the last 50 steps


class ResumableLoop(IterBasedTrainLoop):
    """Starts at `stats.steps` directly, where MMEngine's loop would load every skipped batch.

    An iteration is a whole optimiser step, however many passes it accumulates. So rates, logs and
    checkpoints count the same steps with accumulation as without, and none falls between two passes.
    """

    def __init__(
        self, runner: Any, max_iters: int, stats: TrainStats, validation: Validation | None, validations: int
    ) -> None:
        super().__init__(runner, runner._train_dataloader, max_iters)
        self.stats, self._iter, self.validation = stats, stats.steps, validation
        self.val_steps = validation_steps(max_iters, validations) if validation else set()

    def run(self) -> nn.Module:
        runner, passes = self.runner, self.dataloader.dataset.passes
        runner.optim_wrapper.initialize_count_status(
            runner.model, self.iter * passes, self.max_iters * passes
        )
        runner.call_hook("before_train")
        for end in sorted(step for step in {*self.val_steps, self.max_iters} if step > self.iter):
            runner.call_hook("before_train_epoch")  # restarts the timer
            runner.model.train()
            while self.iter < end:
                self._timed_step()
            if self.validation and end in self.val_steps:
                self._validate(self.validation)
        runner.call_hook("after_train")
        return runner.model

    def run_iter(self, data_batch: list[Any]) -> None:
        runner = self.runner
        runner.call_hook("before_train_iter", batch_idx=self.iter, data_batch=data_batch)
        totals: dict[str, Tensor] = {}
        for batch in data_batch:
            for name, loss in runner.model.train_step({"batch": batch}, runner.optim_wrapper).items():
                totals[name] = totals.get(name, 0) + loss.detach().float()
        outputs = {name: total / len(data_batch) for name, total in totals.items()}
        runner.call_hook("after_train_iter", batch_idx=self.iter, data_batch=data_batch, outputs=outputs)
        self._iter += 1

    def _timed_step(self) -> None:
        started, cpu_started = time.perf_counter(), time.process_time()
        batches = next(self.dataloader_iterator)["batch"]
        if isinstance(batches, BadInput):
            raise batches
        self.stats.data_seconds += time.perf_counter() - started
        self.run_iter(batches)
        self.stats.seconds += time.perf_counter() - started
        self.stats.cpu_seconds += time.process_time() - cpu_started

    def _validate(self, validation: Validation) -> None:
        self.runner.model.eval()
        try:
            metrics = validation.run()
        except BadInput as error:
            raise BadInput(f"validation: {error} (--set train.validations=0 goes on without it)") from error
        self.runner.visualizer.add_scalars({f"val/{name}": it for name, it in metrics.items()}, self.iter)
        self.runner.call_hook("after_validation", score=metrics.get(validation.metric))


class StepHook(Hook):
    """Sets each step's rate and random state, and stops at a loss that is not a number."""

    priority = "HIGHEST"  # the rate is logged after it is set

    def __init__(self, schedule: Schedule, samples: int, stats: TrainStats, title: str) -> None:
        self.schedule, self.samples, self.stats, self.title = schedule, samples, stats, title

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        rate = learning_rate(self.schedule, batch_idx, self.samples)
        for group in runner.optim_wrapper.param_groups:
            group["lr"] = rate * group.get("lr_mult", 1)
        seed = int(np.random.SeedSequence([runner.seed, 2, batch_idx, runner.rank]).generate_state(1)[0])
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)  # `torch.manual_seed` visits every backend, slowly
        devices.seed_gpu(seed)

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any, outputs: dict[str, Tensor]
    ) -> None:
        loss = outputs["loss"].item()
        if not math.isfinite(loss):
            bad = [name.removeprefix("loss/") for name, value in outputs.items() if not value.isfinite()]
            raise RunFailed(
                f"{self.title}: the loss is {loss} at step {batch_idx + 1} ({', '.join(bad[1:])}). "
                "No record was written. A lower train.lr may help."
            )
        self.stats.steps = batch_idx + 1
        self.stats.loss += (loss - self.stats.loss) / min(self.stats.steps, 50)


class ProgressHook(Hook):
    def __init__(self, bar: tqdm, stats: TrainStats) -> None:
        self.bar, self.stats, self.validated = bar, stats, ""

    def after_train_iter(self, runner: Any, **step: Any) -> None:
        self._describe()
        self.bar.update()

    def after_validation(self, runner: Any, score: float | None) -> None:
        if score is not None:
            self.validated = f", val {runner.train_loop.validation.metric} {score:.1f} at step {runner.iter}"
            self._describe()

    def _describe(self) -> None:
        self.bar.set_postfix_str(f"loss {self.stats.loss:.4f}{self.validated}", refresh=False)
